"""Priors from historical trials, and the exact operating characteristics of a new trial."""
