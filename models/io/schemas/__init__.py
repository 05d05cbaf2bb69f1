"""Infer a `Schema` from headings, cells and options. Every heuristic is in this package."""
