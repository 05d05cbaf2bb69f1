"""Priors on sigma for rounded data.

With clusters, tied values can share an atom and be fitted exactly, so the likelihood is unbounded
as sigma tends to 0, and a prior with mass near 0 makes the posterior improper.
"""

import math

import numpy as np

from ..errors import InputError
from ..priors.base import Prior
from ..priors.positive import HalfNormal
from ..priors.real import Uniform
from ..random_effects.base import RandomEffects

_MAX_DECIMAL_PLACES = 6


def compute_rounding_sd(step: float) -> float:
    """Return the SD of the error from rounding to multiples of `step`."""
    return step / math.sqrt(12)


def estimate_rounding_sd(y: np.ndarray, has_fixed_terms: bool = False) -> float:
    """Return the SD of the rounding error in `y` if its values can tie, and otherwise 0.

    With ties, the step is the smallest gap above floating-point noise. Fixed terms can create ties
    among any values on a decimal grid, and the step is then that grid's.
    """
    gaps, noise = np.diff(np.sort(y)), 1e-13 * np.abs(y).max() + 1e-11 * np.ptp(y)
    if not (gaps > noise).any():
        return 0.0
    if (gaps <= noise).any():
        return compute_rounding_sd(float(gaps[gaps > noise].min()))
    if has_fixed_terms:
        for step in 10.0 ** (math.floor(math.log10(gaps.max())) - np.arange(_MAX_DECIMAL_PLACES)):
            if np.allclose(gaps / step, np.round(gaps / step), rtol=0, atol=1e-6):
                return compute_rounding_sd(float(step))
    return 0.0


def resolve_sigma_prior(
    user_prior: Prior | None, max_sd: float, rounding_sd: float, effects: RandomEffects
) -> Prior:
    """Return `user_prior` if it is proper, or a default for residual SDs up to about `max_sd`."""
    if not rounding_sd:
        return user_prior or HalfNormal(1.5 * max_sd)
    default = Uniform(min(rounding_sd, max_sd / 2), 5 * max_sd)
    if user_prior is None:
        return default
    if effects.is_clustered and not user_prior.vanishes_near_zero:
        raise InputError(
            f"y is rounded, so under {effects.title} sigma ~ {user_prior} gives a degenerate "
            "posterior, in which sigma falls to 0. Use a prior that does not, such "
            "as the default, "
            f"{default}.",
            code="improper_posterior",
        )
    return user_prior
