"""Brute-force reference implementations of the partition models' definitions."""

import math
from collections import Counter

import numpy as np
from scipy import special, stats


def iter_set_partitions(n):
    """Yield every partition of 0..n - 1, as a list of blocks."""
    if n == 0:
        yield []
        return
    for blocks in iter_set_partitions(n - 1):
        for j in range(len(blocks)):
            yield [*blocks[:j], [*blocks[j], n - 1], *blocks[j + 1 :]]
        yield [*blocks, [n - 1]]


def compute_normal_evidence(x, mu, tau, sigma):
    """The joint normal density of section 3.3; sigma may be one for each value."""
    if not len(x):
        return 1.0
    cov = np.diag(np.broadcast_to(np.square(sigma), len(x))) + tau**2
    residual = np.asarray(x) - mu
    return math.exp(-0.5 * residual @ np.linalg.solve(cov, residual)) / math.sqrt(
        np.linalg.det(2 * math.pi * cov)
    )


def compute_dp_evidence(x, mu, tau, sigma, alpha, h=1.0):
    """(13) with theta integrated out, and each distinct value's density multiplied by h."""
    counts = Counter(x)
    urn_factor = (alpha * h) ** len(counts) / special.poch(alpha, len(x))
    repeat_factor = math.prod(math.factorial(count - 1) for count in counts.values())
    return urn_factor * repeat_factor * compute_normal_evidence(list(counts), mu, tau, sigma)


def compute_rounded_evidence(x, mu, tau, sigma, alpha, h, weight_function=None):
    """Integrate prod (alpha p_j)^[n_j] / alpha^[n], times `weight_function`, over theta."""
    z, step = np.linspace(-9, 9, 1201, retstep=True)
    theta, terms = mu + tau * z, stats.norm.pdf(z) * step
    for value, count in Counter(x).items():
        density = np.exp(-0.5 * ((value - theta) / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
        terms = terms * special.poch(alpha * h * density, count)
    return (terms * (weight_function(theta) if weight_function else 1)).sum() / special.poch(
        alpha, len(x)
    )


def integrate_against_prior(prior, integrand, low, high, node_count=60):
    """Integrate `integrand` against a SciPy prior, by Gauss-Legendre on the log scale."""
    points, weights = np.polynomial.legendre.leggauss(node_count)
    half_width = math.log(high / low) / 2
    values = low * np.exp(half_width * (points + 1))
    masses = half_width * weights * values * prior.pdf(values)
    return sum(
        mass * np.asarray(integrand(value)) for value, mass in zip(values, masses, strict=True)
    )


def normalize_weights(weights):
    return np.asarray(weights) / np.sum(weights)


def compute_group_evidence(model, x, mu, tau, sigma, alpha, h):
    """Compute the evidence of one group under `model`, as a density for values rounded to `h`."""
    if model == "dp":
        return compute_dp_evidence(x, mu, tau, sigma, alpha, h) / h ** len(x)
    return compute_normal_evidence(x, mu, tau, sigma)
