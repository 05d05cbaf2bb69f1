"""One change point, under three models: sections 3 and 5 of Petrone and Raftery (1997).

The first c of n observations come from F1 and the rest from F2; c = 0 and c = n mean no change.

    parametric        F1 = Normal(before, sigma),  F2 = Normal(after, sigma)
    dp                F1 ~ DP(alpha, Normal(before, sigma)),  F2 ~ DP(alpha, Normal(after, sigma))
    hierarchical_dp   y_i ~ Normal(theta_i, sigma), the theta_i a sample from a DP(alpha) that is
                      conditioned to form one cluster or two contiguous ones

The other families replace the normal distribution.

>>> import dpzoo as dz
>>> dz.ChangePoint(dz.load("nile")).fit().parametric.mode
28
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..io import tidy
from ..messages import Diagnostic
from ..numerics import log_nonnegative, logsumexp
from ..partition_posteriors.series import (
    FIXED_POSITIVE_SPEC,
    ObservedSeries,
    diagnose_sigma_floor,
    make_fixed_prior,
)
from ..partition_posteriors.validation import check_prior_magnitudes
from ..partition_posteriors.variants import MODEL_VARIANTS, get_variant
from ..priors.base import ParameterSpec
from ..priors.grammar import PriorsInput, parse_priors
from ..priors.real import Fixed, Uniform
from ..priors.specs import CONCENTRATION
from .dp_splits import DPSplits, compute_log_cluster_factor
from .family_selection import compute_rank_spread_posterior, select_family
from .position_prior import compute_position_prior
from .posterior import ChangePosterior
from .splits import ParametricSplits

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm

# Below this, floating-point error affects the differences between log likelihoods.
MIN_LOG_EVIDENCE = -1e10
PARAMETER_SPECS = {
    "alpha": CONCENTRATION,
    "alpha_before": FIXED_POSITIVE_SPEC,
    "alpha_after": FIXED_POSITIVE_SPEC,
    "no_change": ParameterSpec((Fixed,)),
    "c": ParameterSpec((Fixed, Uniform), max_ndim=1),
}


class ChangePoint:
    """A model of a series with at most one change, after the first c of its n observations.

    Parameters
    ----------
    data : array_like or table
        The values in time order, or a table with `y` and optionally `time`.
    priors : mapping or str, optional
        Priors by name, or "paper": normal(5, 1), normal(8, 1) and sigma = 1.

        - `before`, `after`: the two means, normal or fixed. `sigma`: the noise SD. By default all
          three follow the scale of the data.
        - For counts, `rate`: a gamma prior. `overdispersion`: 0 for Poisson counts.
        - `alpha`: by default 1. `alpha_before` and `alpha_after` replace it in the DP on the data.
        - `c`: n + 1 weights, or `uniform(low, high)` on the integers. `no_change`: the probability
          of c = 0 or n. By default it is 0.5, and the other positions are equally probable.
    family : {"normal", "spread", "count"}, optional
        Whether the mean, the mean and the SD, or the rate of counts may change. By default it is
        inferred from the names in `priors`, or else from the values.
    resolution : float, optional
        The step to which tied values were rounded; by default their smallest gap.
    columns : mapping, optional
        The table's names for the columns `y` and `time`.

    Attributes
    ----------
    priors : mapping
        The priors, including defaults.
    """

    def __init__(
        self,
        data: Any,
        priors: PriorsInput = None,
        *,
        family: str | None = None,
        resolution: float | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self.table = tidy(data, "series", columns=columns)
        self.resolution = resolution
        family_class, series = select_family(
            family, ObservedSeries(self.table.columns["y"], resolution), priors
        )
        user_priors = parse_priors(priors, {**family_class.parameter_specs, **PARAMETER_SPECS})
        check_prior_magnitudes(user_priors)
        defaults = family_class.to_single_change_priors(
            family_class.make_default_priors(series)
        ) | {"alpha": make_fixed_prior(1)}
        if "c" not in user_priors:
            defaults["no_change"] = make_fixed_prior(0.5)
        self.series, self.priors = series, MappingProxyType(defaults | user_priors)
        self.family = family_class(series, self.priors)
        self._floor_diagnostics = diagnose_sigma_floor(self.family.shared)
        self._position_prior = compute_position_prior(
            series.n, self.priors.get("c"), self.priors.get("no_change")
        )

    @cached_property
    def splits(self) -> ParametricSplits:
        """The parametric model's evidence for each c."""
        return ParametricSplits(self.family)

    @cached_property
    def dp_splits(self) -> DPSplits:
        """The evidence for each c under the DP on the data."""
        return DPSplits(self.series, self.splits, self.priors, self.compute_log_prior("dp"))

    @cached_property
    def log_cluster_factor(self) -> np.ndarray:
        """The second-stage DP's log probability (19, 21) of each c, before conditioning."""
        return compute_log_cluster_factor(self.series.n, self.priors["alpha"])

    @property
    def rank_spread_posterior(self) -> ChangePosterior | None:
        """The rank-based posterior of a change in spread alone; None for counts."""
        return None if self.family.is_discrete else compute_rank_spread_posterior(self.series)

    def compute_log_prior(self, model: str) -> np.ndarray:
        """Compute log p(c) for c = 0..n. Under the second-stage DP it is (19) and (21)."""
        if get_variant(model).has_second_stage_dp:
            return self.log_cluster_factor - logsumexp(self.log_cluster_factor)
        return log_nonnegative(self._position_prior)

    def posterior(self, model: str = "parametric") -> ChangePosterior:
        """Compute the exact posterior under one model.

        Parameters
        ----------
        model : {"parametric", "dp", "hierarchical_dp"}, default "parametric"
            The model.

        Returns
        -------
        ChangePosterior
            With `probability`, `p_change`, `bayes_factor` and `log_bayes_factor`; and, given a
            change, `mode`, `position` and `interval()`.
        """
        if not self.splits.log_evidence.max() > MIN_LOG_EVIDENCE:
            raise InputError(
                "the priors are too far from the data; check the units of the priors",
                code="prior_data_conflict",
            )
        evidence = (self.dp_splits if get_variant(model).has_data_dp else self.splits).log_evidence
        return ChangePosterior(self.compute_log_prior(model), evidence)

    def fit(self) -> ChangePosteriors:
        """Compute the exact posteriors under all three models, without sampling.

        Returns
        -------
        ChangePosteriors
            The posteriors `parametric`, `dp` and `hierarchical_dp`, and the tables `summary()`,
            `frame`, `factors` and `distributions()`.
        """
        return ChangePosteriors(self, *map(self.posterior, MODEL_VARIANTS))

    def build(self, model: str = "parametric") -> pm.Model:
        """Build one model in PyMC, with c marginalized.

        Parameters
        ----------
        model : {"parametric", "dp", "hierarchical_dp"}, default "parametric"
            The model.

        Returns
        -------
        pymc.Model
            The posterior mean of its variable `p_c` is the posterior of c.
        """
        from .builder import build_pymc_model  # imports PyMC

        dp_splits = self.dp_splits if get_variant(model).has_data_dp else None
        return build_pymc_model(self.family, self.compute_log_prior(model), dp_splits)

    def label(self, c: int) -> str:
        """Format the label of the last observation before a change at `c`.

        Parameters
        ----------
        c : int
            The position, from 1 to n.

        Returns
        -------
        str
            The observation's time if the data have one, and otherwise "observation c".
        """
        time = self.table.columns.get("time")
        if time is None:
            return f"observation {c}"
        value = time[c - 1]
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Approximations made for tied values, and truncation of the prior of sigma."""
        return (*self.dp_splits.diagnostics, *self._floor_diagnostics)

    def format_priors(self) -> list[str]:
        """Format each prior as `name ~ distribution` or `name = value`."""
        lines = []
        for name, prior in self.priors.items():
            if not prior.is_fixed:
                lines.append(f"{name} ~ {prior}")
            elif name == "c":
                lines.append("c ~ the weights given")
            else:
                lines.append(f"{name} = {prior}")
        return lines

    def __repr__(self) -> str:
        header = (
            f"ChangePoint: {self.series.n:,} observations, the first c of them before the change"
        )
        family = f"family {self.family.name}: a change in {self.family.tested_quantity}"
        return "\n  ".join([header, family, *self.format_priors()])


@dataclass(frozen=True, eq=False, repr=False)
class ChangePosteriors:
    """The posteriors under the three models, which can also be indexed by name.

    Attributes
    ----------
    model : ChangePoint
        The data and priors.
    parametric, dp, hierarchical_dp : ChangePosterior
        Each model's posterior.
    """

    model: ChangePoint
    parametric: ChangePosterior
    dp: ChangePosterior
    hierarchical_dp: ChangePosterior

    def __getitem__(self, name: str) -> ChangePosterior:
        get_variant(name)  # validates the name
        return getattr(self, name)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)

    @property
    def available_posteriors(self) -> dict[str, ChangePosterior]:
        """The posteriors that could be computed, by model name."""
        return {name: self[name] for name in MODEL_VARIANTS if self[name].available}

    @property
    def frame(self) -> pd.DataFrame:
        """P(c | y) for c = 0..n, with one column per model."""
        probabilities = {name: self[name].probability for name in MODEL_VARIANTS}
        return _make_frame({"c": self._positions} | probabilities)

    @property
    def factors(self) -> pd.DataFrame:
        """For each c, the natural logs of I(c), k(c) and the second-stage DP's factor (21)."""
        return _make_frame(
            {
                "c": self._positions,
                "log_likelihood": self.parametric.log_evidence,
                "log_k": self.model.dp_splits.log_factor,
                "log_cluster_factor": self.model.log_cluster_factor,
            }
        )

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Summarize the posterior under each model.

        Parameters
        ----------
        prob : float, default 0.95
            The probability of the credible interval.

        Returns
        -------
        pandas.DataFrame
            One row per `model`, with `prior_p_change`, `p_change` and `log10_b01`; and, given a
            change, the mode `c`, its label `after`, and the bounds `lower` and `upper`.
        """
        rows = []
        for name, posterior in self.available_posteriors.items():
            lower, upper = posterior.interval(prob)
            rows.append(
                {
                    "model": name,
                    "prior_p_change": posterior.prior_p_change,
                    "p_change": posterior.p_change,
                    "log10_b01": posterior.log_bayes_factor / math.log(10),
                    "c": posterior.mode,
                    "after": self.model.label(posterior.mode),
                    "lower": lower,
                    "upper": upper,
                }
            )
        return _make_frame(rows)

    def distributions(self, at: ArrayLike | None = None) -> pd.DataFrame:
        """Estimate the distribution functions F1 and F2 before and after the change.

        Given c, the DP's estimate is (alpha x the base's predictive CDF + r x the empirical CDF of
        the side's r values) / (alpha + r). Each model averages over its posterior of c, so the
        estimate for a side that may be empty is partly its prior.

        Parameters
        ----------
        at : array_like, optional
            The evaluation points. By default, 401 that extend one SD beyond the data.

        Returns
        -------
        pandas.DataFrame
            One row per `model` and point `y`, with the posterior means `before` and `after`.
        """
        series = self.model.series
        if at is None:
            at = np.linspace(series.y.min() - series.scale, series.y.max() + series.scale, 401)
        points = np.atleast_1d(np.asarray(at, dtype=float))
        if points.ndim > 1 or np.isnan(points).any():
            raise InputError("at must be a list of numbers, without NaN")
        names = list(self.available_posteriors)
        before, after = np.hstack([self._compute_cdfs(name, points) for name in names])
        keys = {"model": np.repeat(names, len(points)), "y": np.tile(points, len(names))}
        return _make_frame(keys | {"before": before, "after": after})

    def _compute_cdfs(self, name: str, points: np.ndarray) -> np.ndarray:
        if MODEL_VARIANTS[name].has_data_dp:
            return self.model.dp_splits.compute_posterior_cdfs(points)
        fractions = [np.ones(len(self._positions))] * 2
        return self.model.splits.compute_predictive_cdfs(self[name].probability, fractions, points)

    @property
    def _positions(self) -> np.ndarray:
        return np.arange(self.model.series.n + 1)


def _make_frame(data: object) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(data)
