"""From files, traces and replicate rows to tables, figures and reports."""
