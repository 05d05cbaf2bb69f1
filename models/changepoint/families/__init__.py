"""Conjugate likelihood families for the segments of a series."""
