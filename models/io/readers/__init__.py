"""Load the cells of each file format and in-memory table type into a DataFrame."""
