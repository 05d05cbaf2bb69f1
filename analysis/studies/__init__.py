"""The tables, text and files that present a simulation study."""
