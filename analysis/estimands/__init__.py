"""Estimands of a fit, and their posterior summaries."""
