"""Self-contained HTML pages, for reports and for display in notebooks."""
