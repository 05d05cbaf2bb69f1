"""Posteriors over partitions under Dirichlet-process priors, after Petrone and Raftery (1997)."""
