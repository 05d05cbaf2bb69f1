"""Every outcome of a systematic review: its fits, the summary of findings, and one page."""
