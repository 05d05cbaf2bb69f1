"""Univariate priors as plain records, and their log densities in compiled code."""

import math
from typing import NamedTuple

from ..jit.decorators import jit_inline
from ..priors.base import Prior

FAMILIES = (
    *("fixed", "normal", "halfnormal", "halfstudent", "uniform", "gamma", "gamma_precision"),
    *("lognormal", "beta"),
)
FIXED, NORMAL, HALFNORMAL, HALFSTUDENT, UNIFORM, GAMMA, GAMMA_PRECISION, LOGNORMAL, BETA = range(
    len(FAMILIES)
)

# Scales are bounded by exp(±120), so that their squares times any precision are finite.
LOG_SCALE_LIMIT = 120.0


class PriorRecord(NamedTuple):
    """A family's index in FAMILIES, and its parameters. With one parameter, `a` equals `b`."""

    family: int
    a: float
    b: float


def create_prior_record(prior: Prior) -> PriorRecord:
    """Convert `prior` to the record that compiled code reads."""
    density, first, second = prior.kernel_record
    return PriorRecord(FAMILIES.index(density), first, second)


def clip_to_support(prior: PriorRecord, value: float) -> float:
    """Clip the initial `value` to the interior of the support of a fixed or uniform `prior`."""
    if prior.family == FIXED:
        return prior.a
    if prior.family == UNIFORM:
        margin = 0.01 * min(prior.b - prior.a, abs(value) or 1.0)
        return min(max(value, prior.a + margin), prior.b - margin)
    return value


@jit_inline
def compute_log_prior(prior: PriorRecord, x: float) -> float:
    """Return log p(x), up to a constant. For a beta prior, see `compute_log_share_prior`."""
    family, a, b = prior
    if family == HALFNORMAL:
        return -0.5 * (x / a) ** 2
    if family == NORMAL:
        return -0.5 * ((x - a) / b) ** 2
    if family == HALFSTUDENT:
        return -0.5 * (a + 1) * math.log(1 + (x / b) ** 2 / a)
    if family == GAMMA:
        return (a - 1) * math.log(x) - b * x
    if family == GAMMA_PRECISION:
        return -(2 * a + 1) * math.log(x) - b / (x * x)
    if family == LOGNORMAL:
        return -math.log(x) - 0.5 * ((math.log(x) - a) / b) ** 2
    return 0.0 if a <= x <= b else -math.inf


@jit_inline
def compute_log_scale_prior(prior: PriorRecord, x: float, log_x: float) -> float:
    """Return the log density of log x, which is log p(x) + log x, up to a constant."""
    if abs(log_x) > LOG_SCALE_LIMIT:
        return -math.inf
    if prior.family == GAMMA_PRECISION:  # reuses log_x, to save a logarithm
        return -2 * prior.a * log_x - prior.b / (x * x)
    return compute_log_prior(prior, x) + log_x


@jit_inline
def compute_log_share_prior(prior: PriorRecord, share: float, complement: float) -> float:
    """Return the log density of logit `share`, up to a constant; `complement` is 1 - `share`."""
    if prior.family == BETA:
        return prior.a * math.log(share) + prior.b * math.log(complement)
    if prior.family == FIXED:
        return 0.0
    return math.log(share * complement) if prior.a <= share <= prior.b else -math.inf
