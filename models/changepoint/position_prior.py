"""The prior of the position c of a single change."""

import numpy as np

from ..errors import InputError
from ..priors.base import Prior


def compute_position_prior(n: int, c_prior: Prior | None, no_change: Prior | None) -> np.ndarray:
    """Compute p(c) for c = 0..n. If given, `no_change` is the total probability of c = 0 and n."""
    weights = _compute_weights(n, c_prior)
    if no_change is None:
        return weights / weights.sum()
    p_no_change = no_change.args[0]
    if not 0 < p_no_change < 1:
        raise InputError(f"no_change must be a probability above 0 and below 1, not {no_change}")
    if not weights[1:-1].any():
        raise InputError(f"the prior of c excludes a change, but no_change={no_change} does not")
    end_weights = weights[[0, -1]] if weights[[0, -1]].any() else np.ones(2)
    weights[1:-1] *= (1 - p_no_change) / weights[1:-1].sum()
    weights[[0, -1]] = p_no_change * end_weights / end_weights.sum()
    return weights


def _compute_weights(n: int, c_prior: Prior | None) -> np.ndarray:
    if c_prior is None:
        return np.ones(n + 1)
    if c_prior.is_fixed:
        weights = np.array(c_prior.args[0])
        if weights.shape == (n + 1,) and weights.min() >= 0 and weights.any():
            return weights
    elif all(np.ndim(bound) == 0 and 0 <= bound <= n and bound % 1 == 0 for bound in c_prior.args):
        low, high = map(int, c_prior.args)
        return np.pad(np.ones(high + 1 - low), (low, n - high))
    raise InputError(
        f"the prior of c must be a list of {n + 1:,} weights for c = 0..{n}, none negative and not "
        f"all 0, or uniform(low, high) with integers from 0 to {n}"
    )
