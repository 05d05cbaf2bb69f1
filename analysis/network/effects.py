"""The treatments' effects in one or more fits of a network: every contrast, and the ranks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.diagnostics.statistics import MIN_DRAWS, compute_mcse_mean
from dpzoo.models.errors import InputError
from dpzoo.models.model import Model
from dpzoo.models.network.accessors import get_predictor
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.results import Fit
from dpzoo.models.summaries import Summary, summarize_draws

from ..estimands.fits import (
    Fits,
    Traces,
    convert_to_fits,
    get_largest_fit,
    get_primary_fit,
    validate_prob,
)
from ..estimands.summary_columns import add_reporting_scale
from .ranking import Ranking, validate_better

_MAX_PREDICTIVE_DRAWS = 40_000


def convert_to_network_fits(traces: Traces) -> dict[str, Fit]:
    """Convert `traces`, or raise `InputError` unless they are fits of one network."""
    fits = convert_to_fits(traces, allow_networks=True)
    for fit in fits.values():
        require_network(fit.model)
    return fits


def require_network(model: Model) -> Model:
    if not model.predictor.is_network:
        raise InputError(
            f"the model must be a NetworkMeta, not a {type(model).__name__}", code="not_a_network"
        )
    return model


def parse_point(fits: Fits, at: CovariatePoint | None) -> dict[str, Any]:
    """Validate the covariate values `at`, of which each covariate has one."""
    if at is None:
        return {}
    if not hasattr(at, "items") or any(np.size(value) != 1 for _, value in at.items()):
        raise InputError(
            "at takes one value for each covariate of a network, such as {'dose': 10}",
            code="invalid_at",
        )
    point = {name: np.ravel(np.array(value, object))[0] for name, value in at.items()}
    return get_largest_fit(fits).model.predictor.covariate_space.parse_point(point)


class TreatmentEffects:
    """One fit's effects at the covariate values `point`, in the order of `treatments`.

    `draws` is shaped (chain, draw, treatment), and is 0 for the first treatment. The attribute
    `point` keeps only the covariates that this fit has.
    """

    def __init__(self, fit: Fit, treatments: Sequence[str], point: CovariatePoint) -> None:
        self.fit, self.treatments = fit, treatments
        predictor = get_predictor(fit.model)
        space = predictor.covariate_space
        self.point = {name: value for name, value in point.items() if name in space.covariates}
        self._terms = None
        if self.point:
            self._terms = space.compute_design_rows([self.point])[0, -len(predictor.terms) :]
        self._columns = [predictor.treatments.index(name) for name in treatments]
        draws = predictor.compute_effects(fit.posterior, self._terms)[..., self._columns]
        self.draws = draws - draws[..., :1]

    def draw_new_study(self) -> np.ndarray | None:
        """Draw the effects in a new study, shaped (draw, treatment); None for a common effect."""
        if not self.fit.model.distribution.has_heterogeneity:
            return None
        values = self.fit.get_pooled_draws(_MAX_PREDICTIVE_DRAWS)
        rng = np.random.default_rng(0)
        return get_predictor(self.fit.model).draw_new_effects(rng, values, self._terms)[
            :, self._columns
        ]

    def summarize_contrasts(self, prob: float, comparators: Sequence[int]) -> Iterator[dict]:
        """Yield a row of `compare_treatments` for every treatment against each of `comparators`."""
        effects = np.ascontiguousarray(np.moveaxis(self.draws, -1, 0))
        new_study = self.draw_new_study()
        rows: dict[tuple[int, int], dict[str, float]] = {}
        for comparator in comparators:
            for treatment in range(len(effects)):
                if treatment == comparator:
                    continue
                if (comparator, treatment) in rows:
                    row = _reverse_contrast(rows[comparator, treatment])
                else:
                    row = _summarize_contrast(effects, new_study, treatment, comparator, prob)
                rows[treatment, comparator] = row
                yield {
                    "treatment": self.treatments[treatment],
                    "comparator": self.treatments[comparator],
                } | row

    def tabulate_contrasts(
        self, prob: float, comparators: Sequence[int] | None = None
    ) -> pd.DataFrame:
        """Return the rows of `summarize_contrasts`, by default for all comparators."""
        indices = range(len(self.treatments)) if comparators is None else comparators
        measure = self.fit.model.likelihood.measure
        table = pd.DataFrame(self.summarize_contrasts(prob, indices))
        table = add_reporting_scale(table, measure)
        if measure.is_ratio:
            for name in ("prediction_lower", "prediction_upper"):
                table[f"ratio_{name}"] = measure.inverse_link(table[name])
        return table[[*table.columns.drop("mcse_mean"), "mcse_mean"]]


def _summarize_contrast(
    effects: np.ndarray, new_study: np.ndarray | None, treatment: int, comparator: int, prob: float
) -> dict[str, float]:
    draws = effects[treatment] - effects[comparator]
    prediction = Summary(*[math.nan] * len(Summary._fields))
    if new_study is not None:
        prediction = summarize_draws(new_study[:, treatment] - new_study[:, comparator], prob)
    return summarize_draws(draws, prob)._asdict() | {
        "prediction_lower": prediction.lower,
        "prediction_upper": prediction.upper,
        "mcse_mean": compute_mcse_mean(draws) if draws.shape[1] >= MIN_DRAWS else math.nan,
    }


def _reverse_contrast(row: dict[str, float]) -> dict[str, float]:
    """Return the summaries of the negated contrast."""
    reversed_row = row | {name: -row[name] for name in ("mean", "median")}
    for lower, upper in (("lower", "upper"), ("prediction_lower", "prediction_upper")):
        reversed_row |= {lower: -row[upper], upper: -row[lower]}
    return reversed_row | {"p_greater": 1 - row["p_greater"]}


def collect_effects(fits: Fits, at: CovariatePoint | None = None) -> dict[str, TreatmentEffects]:
    """Return each fit's effects, against the primary fit's reference."""
    treatments, point = get_predictor(get_primary_fit(fits).model).treatments, parse_point(fits, at)
    return {name: TreatmentEffects(fit, treatments, point) for name, fit in fits.items()}


def stack_tables(tables: dict[str, pd.DataFrame], *keys: str) -> pd.DataFrame:
    """Stack the fits' `tables`, indexed by `keys` and `method`, with equal keys adjacent."""
    stacked = pd.concat([table.assign(method=name) for name, table in tables.items()])
    stacked = stacked.set_index([*keys, "method"])
    return stacked.sort_index(level=list(keys), sort_remaining=False, kind="stable")


def compare_treatments(
    traces: Traces, prob: float = 0.95, *, at: CovariatePoint | None = None
) -> pd.DataFrame:
    """Compare every treatment of a network with every other: the league table.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits of `NetworkMeta` to the same data. A name becomes the `method`.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    at : dict, optional
        One value for each covariate. By default, the terms are at their means over the arms.

    Returns
    -------
    pandas.DataFrame
        One row per (`treatment`, `comparator`, `method`), with each pair in both directions:

        - `mean`, `sd`, `median`, `lower`, `upper`: treatment minus comparator, on the fitted scale.
        - `p_greater`: P(that difference > 0).
        - `prediction_lower`, `prediction_upper`: the interval for its true value in a new study.
          They are empty for a common effect.
        - `ratio`, `ratio_lower`, `ratio_upper`, `ratio_prediction_lower`,
          `ratio_prediction_upper`: for log ratios, the exponentials of the median and the limits.
        - `mcse_mean`: the Monte Carlo standard error of `mean`.
    """
    effects = collect_effects(convert_to_network_fits(traces), at)
    tables = {name: item.tabulate_contrasts(validate_prob(prob)) for name, item in effects.items()}
    return stack_tables(tables, "treatment", "comparator")


def rank_treatments(
    traces: Traces,
    better: str | None = None,
    prob: float = 0.95,
    *,
    at: CovariatePoint | None = None,
) -> pd.DataFrame:
    """Rank the treatments of a network, with the uncertainty of the ranks.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits of `NetworkMeta` to the same data. A name becomes the `method`.
    better : {"lower", "higher"}
        Which values of the outcome are better. It is required, since the data cannot show it.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    at : dict, optional
        The covariate values, as for `compare_treatments`.

    Returns
    -------
    pandas.DataFrame
        One row per (`treatment`, `method`), from the first fit's highest `sucra` down:

        - `sucra`: the expected fraction of the other treatments that are worse.
        - `p_best`: the probability of being the best, which is rank 1.
        - `median_rank`, `lower`, `upper`, `mean_rank`: the posterior of the rank.
        - `p_rank_1`, `p_rank_2`, ...: the probability of each rank.
    """
    fits, direction = convert_to_network_fits(traces), validate_better(better)
    tables = []
    for name, effects in collect_effects(fits, at).items():
        ranking = Ranking.from_draws(effects.draws, direction)
        intervals = ranking.compute_intervals(validate_prob(prob))
        columns = {
            "treatment": effects.treatments,
            "method": name,
            "sucra": ranking.sucra,
            "p_best": ranking.probabilities[:, 0],
            **dict(zip(("median_rank", "lower", "upper"), intervals.T, strict=True)),
            "mean_rank": ranking.mean_rank,
            **{f"p_rank_{r}": p for r, p in enumerate(ranking.probabilities.T, start=1)},
        }
        tables.append(pd.DataFrame(columns))
    order = tables[0]["mean_rank"].argsort(kind="stable")
    return pd.concat(tables).loc[order].set_index(["treatment", "method"])
