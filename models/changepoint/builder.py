"""The change-point models in PyMC, with c marginalized.

`y` is one observed vector. `p_c` is P(c | y, the parameters), so its posterior mean is P(c | y).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..partition_posteriors.series import get_mean_and_sd
from ..priors.base import Prior
from .dp_splits import DPSplits
from .families.base import SegmentFamily
from .families.counts import CountFamily
from .families.normal import NormalFamily, SpreadFamily

type Tensor = Any
SIDES = ("before", "after")


class _ObservationModel(NamedTuple):
    """Each side's mean and scale, and an observation's distribution in PyMC and in NumPy."""

    means: list[Tensor]
    scales: list[Tensor]
    dist: Callable[[Tensor, Tensor], Tensor] = pm.Normal.dist
    draw: Callable[..., np.ndarray] = np.random.Generator.normal


def build_pymc_model(
    family: SegmentFamily, log_prior: np.ndarray, dp_splits: DPSplits | None
) -> pm.Model:
    """Build the model with the prior `log_prior` on c, and a DP on the data if `dp_splits` is set.

    Predictive draws under the DP come from its Pólya urns, and are not rounded.
    """
    y, n = family.series.y, family.series.n
    with pm.Model(coords={"observation": np.arange(1, n + 1), "c": np.arange(n + 1)}) as model:
        observation_model = _OBSERVATION_BUILDERS[type(family)](family)
        alphas = pt.ones(2)
        if dp_splits is not None:
            alpha = _add_positive_variable("alpha", family.priors["alpha"])
            alphas = pt.stack(list(dp_splits.get_side_alphas(alpha)))
        parameters = (
            pt.as_tensor(log_prior),
            pt.stack(observation_model.means),
            pt.stack(observation_model.scales),
            alphas,
        )
        log_joint = partial(_compute_log_joint, dp_splits, observation_model.dist)
        pm.CustomDist(
            "y",
            pt.zeros(n),  # determines the length of the draws
            *parameters,
            logp=lambda value, _, *arguments: pt.logsumexp(log_joint(value, *arguments)),
            random=partial(_draw_series, dp_splits is not None, observation_model.draw),
            signature="(n),(c),(s),(s),(s)->(n)",
            support_point=lambda *_: pt.as_tensor(y),
            observed=y,
            dims="observation",
        )
        pm.Deterministic("p_c", pt.special.softmax(log_joint(y, *parameters), axis=0), dims="c")
    return model


def _build_normal(family: SegmentFamily) -> _ObservationModel:
    means = [_add_mean(side, family.priors[side]) for side in SIDES]
    return _ObservationModel(
        means, [_add_positive_variable("sigma", family.priors["sigma"], family.shared.floor)] * 2
    )


def _build_spread(family: SegmentFamily) -> _ObservationModel:
    sigmas = {
        side: _add_positive_variable(f"sigma_{side}", family.priors["sigma"]) for side in SIDES
    }
    typical_sigma = family.shared.prior.args[0]
    means = [_add_mean(side, family.priors[side], sigmas[side] / typical_sigma) for side in SIDES]
    return _ObservationModel(means, list(sigmas.values()))


def _build_counts(family: SegmentFamily) -> _ObservationModel:
    """Each rate is a ratio of gamma variables, whose denominator is 1 for Poisson counts."""
    prior, (a, b) = family.priors["overdispersion"], family.bases[0]
    if prior.is_fixed and prior.args[0] == 0:
        rates = [pm.Gamma(side, a, b) for side in SIDES]
        return _ObservationModel(
            rates, [pt.zeros(())] * 2, lambda mean, _: pm.Poisson.dist(mean), _draw_counts
        )
    squared_overdispersion = _add_positive_variable("overdispersion", prior) ** 2
    a, b = (argument * (1 + squared_overdispersion * a / b) for argument in (a, b))
    rates = [
        pm.Deterministic(
            side,
            pm.Gamma(f"{side}_top", a, b)
            / pm.Gamma(f"{side}_bottom", b / squared_overdispersion, b / squared_overdispersion),
        )
        for side in SIDES
    ]
    return _ObservationModel(
        rates,
        [squared_overdispersion] * 2,
        lambda mean, variance_factor: pm.NegativeBinomial.dist(mu=mean, alpha=1 / variance_factor),
        _draw_counts,
    )


def _draw_counts(
    rng: np.random.Generator, mean: float, squared_overdispersion: float, size: int
) -> np.ndarray:
    return rng.poisson(
        mean
        * (
            rng.gamma(1 / squared_overdispersion, squared_overdispersion, size)
            if squared_overdispersion
            else 1.0
        ),
        size,
    )


_OBSERVATION_BUILDERS: dict[type[SegmentFamily], Callable[[SegmentFamily], _ObservationModel]] = {
    NormalFamily: _build_normal,
    SpreadFamily: _build_spread,
    CountFamily: _build_counts,
}


def _add_mean(name: str, prior: Prior, sd_multiplier: Tensor = 1.0) -> Tensor:
    """Add a non-centered mean, so that initial values and step sizes suit any unit of `y`."""
    mean, sd = get_mean_and_sd(prior)
    if not sd:
        return pt.as_tensor(mean)
    return pm.Deterministic(name, mean + sd * sd_multiplier * pm.Normal(f"{name}_z"))


def _add_positive_variable(name: str, prior: Prior, floor: float = 0.0) -> Tensor:
    value = pt.as_tensor(prior.build_positive_variable(name, np.array(prior.args)))
    if floor:
        pm.Potential(f"{name}_floor", pt.where(value > floor, 0.0, -np.inf))
    return value


def _compute_log_joint(
    dp_splits: DPSplits | None,
    dist: Callable[[Tensor, Tensor], Tensor],
    y: Tensor,
    log_prior: Tensor,
    means: Tensor,
    scales: Tensor,
    alphas: Tensor,
) -> Tensor:
    """Compute log p(c) f(y | c) for c = 0..n, from cumulative sums that start at each end."""
    sums = []
    for side, direction in enumerate((1, -1)):
        terms = pm.logp(dist(means[side], scales[side]), y)[::direction]
        if dp_splits is not None:
            terms = _compute_urn_log_predictive(
                dp_splits, dp_splits.series.repeat_counts[side][::direction], terms, alphas[side]
            )
        sums.append(pt.concatenate([pt.zeros(1), pt.cumsum(terms)])[::direction])
    return log_prior + sums[0] + sums[1]


def _compute_urn_log_predictive(
    dp_splits: DPSplits, repeat_counts: np.ndarray, log_density: Tensor, alpha: Tensor
) -> Tensor:
    """Compute log((alpha f(y) + m / h) / (alpha + i)), where m of the i earlier values equal y."""
    if dp_splits.series.tie_count:
        log_repeat = np.log(np.maximum(repeat_counts, 1) / dp_splits.series.resolution) - pt.log(
            alpha
        )
        if dp_splits.tie_method != "distinct":
            log_repeat = pt.logaddexp(log_repeat, log_density)
        log_density = pt.where(repeat_counts > 0, log_repeat, log_density)
    return log_density - pt.log1p(np.arange(len(repeat_counts)) / alpha)


def _draw_series(
    has_data_dp: bool,
    draw: Callable[..., np.ndarray],
    length_template: np.ndarray,
    log_prior: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    alphas: np.ndarray,
    rng: np.random.Generator,
    size: Any = None,
) -> np.ndarray:
    """Draw one series, or an array of shape `size` of them."""
    n, shape = length_template.size, () if size is None else tuple(size)
    series_draws = np.empty((math.prod(shape), n))
    for y in series_draws:
        c = rng.choice(n + 1, p=np.exp(log_prior.ravel()))
        for side, segment in enumerate((y[:c], y[c:])):
            segment[:] = draw(rng, means.flat[side], scales.flat[side], len(segment))
            if not has_data_dp:
                continue
            for i in range(len(segment)):
                urn_draw = rng.uniform(0, alphas.flat[side] + i)
                if urn_draw < i:
                    segment[i] = segment[int(urn_draw)]
    return series_draws.reshape(*shape, n)
