"""Exact posteriors of one or several change points, after Petrone and Raftery (1997)."""
