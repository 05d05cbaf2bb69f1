"""Simulation-based calibration of the compiled samplers (Talts et al. 2018).

Draw parameters from the prior and data from the model. If the sampler is correct, each true
value has a uniform rank among its posterior draws.
"""
