"""The configuration of a simulation study: its schema, scenarios, methods and validation."""
