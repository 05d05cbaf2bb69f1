"""Sensitivity of the conclusions to the priors and to each unit."""
