"""The information in a mixture prior, from which its effective sample size follows."""

import numpy as np

from ..numerics import logsumexp
from .families import BETA, Mixtures

_GRID = np.sinh(np.linspace(-7, 7, 2001))  # SDs of a component, on the link scale


def compute_moment_information(mixture: Mixtures) -> float:
    """Return the information of the single conjugate prior with the same mean and variance."""
    mean, variance = mixture.compute_moments()
    return float(mixture.family.compute_unit_variance(mean) / variance - (mixture.family is BETA))


def compute_elir_information(mixture: Mixtures) -> float:
    """Return the expected local-information ratio (ELIR), or -inf if its integral diverges.

    It is the prior mean of -(log density)'' over one unit's Fisher information. On the link scale
    that ratio is each component's own information, less the variance of the components' scores:

        sum_k w_k n_k - E[Var_k(n_k (mean_k - x)) / unit variance(x)]

    The outcome's scale gives the same value if all shapes exceed 1. At beta(1, 1) it would give 0
    instead of 2.
    """
    family, weights, a, b = mixture
    information = family.compute_information(a, b)
    shapes = [a, b] if family is BETA else [a] if family.is_discrete else []
    if any(len(np.unique(shape[shape <= 1])) > 1 for shape in shapes):
        return -np.inf
    if family is BETA and weights @ (a / information) > 0.5:  # x near 1 would lose precision
        a, b = b, a
    center, variance = family.compute_link_moments(a, b)
    eta = np.unique(center + np.sqrt(variance) * _GRID[:, None])[:, None]
    eta = eta[np.abs(eta[:, 0]) < 300] if family.is_discrete else eta
    log_joint = np.log(weights) + family.compute_link_log_density(eta, a, b)
    scores = information * (family.compute_moments(a, b)[0] - family.invert_link(eta))
    log_normalizer = logsumexp(log_joint, axis=1) + family.compute_log_unit_variance(eta[:, 0])
    integrand = np.zeros(len(eta))
    for k in range(1, len(weights)):  # the variance, as a sum over pairs of components
        log_pairs = log_joint[:, :k] + (log_joint[:, k] - log_normalizer)[:, None]
        integrand += (np.exp(log_pairs) * (scores[:, :k] - scores[:, k, None]) ** 2).sum(axis=1)
    return float(weights @ information - np.trapezoid(integrand, eta[:, 0]))
