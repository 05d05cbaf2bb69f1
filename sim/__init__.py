"""The simulation harness: study files in, one row per replicate out."""
