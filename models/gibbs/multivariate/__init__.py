"""Gibbs samplers for repeated measures, where each subject has a vector of p random effects.

`normal_sweep` is the sampler for normal outcomes, and `glmm_sweep` the one for binary and count
outcomes. Both are built on the Gaussian message passing in `hierarchy`.
"""
