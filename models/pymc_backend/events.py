"""Each distribution of events in PyMC, given the size and the log odds or log rate, `link`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..likelihoods.event_distributions import BINOMIAL, POISSON
from .reparameterization import Tensor


class EventFunctions(NamedTuple):
    """`compute_log_mass(events, size, link)` equals the log mass of `build_distribution`.

    It is for a `link` with an axis of atoms. Unlike `pm.logp`, it evaluates one transcendental
    function and no bounds for each atom, and is numerically stable without graph rewrites.
    """

    build_distribution: Callable[[Tensor, Tensor], Tensor]
    compute_log_mass: Callable[[Tensor, Tensor, Tensor], Tensor]


def _compute_binomial_log_mass(events: Tensor, size: Tensor, link: Tensor) -> Tensor:
    # gammaln is infinite at 0 and the negative integers, so events outside 0..size give -inf.
    constant = pt.gammaln(size + 1.0) - pt.gammaln(events + 1.0) - pt.gammaln(size - events + 1.0)
    return constant + events * link - size * pt.softplus(link)


def _compute_poisson_log_mass(events: Tensor, size: Tensor, link: Tensor) -> Tensor:
    constant = events * pt.log(size) - pt.gammaln(events + 1.0)
    return constant + events * link - size * pt.exp(link)


EVENT_FUNCTIONS = {
    BINOMIAL: EventFunctions(
        lambda size, link: pm.Binomial.dist(size, logit_p=link), _compute_binomial_log_mass
    ),
    POISSON: EventFunctions(
        lambda size, link: pm.Poisson.dist(np.exp(link + np.log(size))), _compute_poisson_log_mass
    ),
}
