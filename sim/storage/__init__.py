"""A study's results directory: writing its rows, and reading them back."""
