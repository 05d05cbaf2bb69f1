"""Convergence diagnostics: R-hat, effective sample sizes, and the criteria that fits must meet."""
