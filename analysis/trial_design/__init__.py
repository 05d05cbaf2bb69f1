"""A trial design's report, its file format, and the bundled study of borrowing."""
