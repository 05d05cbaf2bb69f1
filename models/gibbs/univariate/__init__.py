"""The Gibbs samplers for univariate random effects, which every meta-analysis model uses."""
