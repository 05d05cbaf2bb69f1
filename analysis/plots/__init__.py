"""Plotting functions, which return Matplotlib figures."""
