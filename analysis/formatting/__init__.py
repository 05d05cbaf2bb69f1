"""Formatting of results as sentences, numbers and tables."""
