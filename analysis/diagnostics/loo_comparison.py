"""Model comparison by leave-one-unit-out cross-validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.loo.scores import LooScores, compute_loo_scores
from dpzoo.models.results import Fit

from ..estimands.fits import (
    Fits,
    Traces,
    convert_to_fits,
    get_primary_fit,
    get_refit_seed,
)
from ..formatting.display import DisplayLabels, format_list, get_fit_title
from ..formatting.output import format_text_table, wrap_paragraph

# Below these, the standard error of a difference in elpd is unreliable (Sivula et al. 2020).
_MIN_ELPD_DIFFERENCE = 4.0
_MIN_RELIABLE_UNITS = 100


@dataclass(frozen=True, eq=False)
class FitComparison:
    """The result of `compare_fit`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per fit, in the order given.
    pointwise : pandas.DataFrame
        One row per fit and unit.
    sentence : str
        The conclusion, with any warnings.
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    sentence: str

    def __repr__(self) -> str:
        return f"{format_text_table(self.table.reset_index())}\n{wrap_paragraph(self.sentence)}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(float_format="{:z.2f}".format)
        return f"{table}<p>{escape(self.sentence)}</p>"


class ElpdDifference(NamedTuple):
    """One fit's elpd minus another's, with its standard error over units and Monte Carlo error."""

    value: float
    se: float
    mcse: float

    @classmethod
    def from_scores(cls, scores: LooScores, reference: LooScores) -> ElpdDifference:
        pointwise = scores.elpd - reference.elpd
        mcse = 0.0 if scores is reference else math.hypot(scores.mcse, reference.mcse)
        return cls(float(pointwise.sum()), _compute_sum_se(pointwise), mcse)

    @property
    def total_error(self) -> float:
        return math.hypot(self.se, self.mcse)

    @property
    def is_significant(self) -> bool:
        return self.value > max(2 * self.total_error, _MIN_ELPD_DIFFERENCE)

    @property
    def magnitude_text(self) -> str:
        if self.is_significant:
            return "more than twice its error"
        if not self.value > self.total_error:  # also if the error is NaN
            return "no larger than its error"
        if self.value <= 2 * self.total_error:
            return "less than twice its error"
        return f"too small to matter, being under {_MIN_ELPD_DIFFERENCE:g}"

    def __str__(self) -> str:
        error = self.total_error
        decimals = 1 if error >= 0.5 else 2
        text = f"an error of {error:.{decimals}f}" if math.isfinite(error) else "an unknown error"
        return f"{self.value:z.{decimals}f} in elpd, with {text}"


def compare_fit(traces: Traces, *, refit: bool = True) -> FitComparison:
    """Compare fits to the same data by leave-one-unit-out cross-validation.

    Parameters
    ----------
    traces : dict of traces by name
        Two or more fits from either engine, as in `{"normal": a, "dp": b}`.
    refit : bool, default True
        Where the Pareto k shows that importance sampling fails, refit without the unit by the
        compiled sampler, within a budget of a few seconds.

    Returns
    -------
    FitComparison
        `sentence` states the conclusion. `pointwise` has `elpd`, `pareto_k`, `refitted` and
        `unreliable` for each fit and unit. `table` has one row per fit, with these columns:

        - `elpd`, `se`: the sum over units of log p(y_i | y_-i), and its standard error.
        - `elpd_diff`, `dse`: the difference from the best fit, and its standard error.
        - `mcse`: the Monte Carlo error of `elpd`.
        - `p_loo`: the effective number of shared parameters.
        - `max_pareto_k`: the largest Pareto k.
        - `refitted`, `unreliable`: how many units with a high k were, and were not, refitted.
    """
    fits = convert_to_fits(traces, allow_networks=True)
    if len(fits) < 2:
        raise InputError(
            "traces must contain at least two fits to compare, as in {'normal': a, 'dp': b}",
            code="too_few_fits",
        )
    primary_fit = get_primary_fit(fits)
    scores = {
        name: compute_loo_scores(fit, refit, get_refit_seed(fit)) for name, fit in fits.items()
    }
    if primary_fit.model.n_units < 3:
        labels = DisplayLabels.from_model(primary_fit.model)
        subject = f"One {labels.unit}" if primary_fit.model.n_units == 1 else f"Two {labels.units}"
        sentences = [f"{subject} cannot tell which fit predicts better."]
    else:
        sentences = [*_format_ranking(scores, primary_fit), *_format_warnings(scores, fits)]
    return FitComparison(
        _tabulate_totals(scores), _tabulate_pointwise(scores, primary_fit), " ".join(sentences)
    )


def _compute_sum_se(terms: np.ndarray) -> float:
    """Compute the standard error of the sum of independent `terms`; NaN for one term."""
    return math.sqrt(len(terms) * terms.var(ddof=1)) if len(terms) > 1 else math.nan


def _tabulate_totals(scores: Mapping[str, LooScores]) -> pd.DataFrame:
    best_scores = max(scores.values(), key=lambda fit_scores: fit_scores.elpd.sum())
    rows = []
    for fit_scores in scores.values():
        difference = ElpdDifference.from_scores(fit_scores, best_scores)
        rows.append(
            {
                "elpd": fit_scores.elpd.sum(),
                "se": _compute_sum_se(fit_scores.elpd),
                "elpd_diff": difference.value,
                "dse": difference.se,
                "mcse": fit_scores.mcse,
                "p_loo": fit_scores.p_loo,
                "max_pareto_k": fit_scores.pareto_k.max(),
                "refitted": fit_scores.refitted.sum(),
                "unreliable": fit_scores.unreliable.sum(),
            }
        )
    return pd.DataFrame(rows, pd.Index(scores, name="fit"))


def _tabulate_pointwise(scores: Mapping[str, LooScores], fit: Fit) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([scores, fit.unit_labels], names=["fit", fit.model.unit])
    columns = {
        "elpd": [fit_scores.elpd for fit_scores in scores.values()],
        "pareto_k": [fit_scores.pareto_k for fit_scores in scores.values()],
        "refitted": [fit_scores.refitted for fit_scores in scores.values()],
        "unreliable": [fit_scores.unreliable for fit_scores in scores.values()],
    }
    return pd.DataFrame({name: np.concatenate(arrays) for name, arrays in columns.items()}, index)


def _format_ranking(scores: Mapping[str, LooScores], fit: Fit) -> list[str]:
    """State which fits are significantly worse than the best, and the smallest such difference.
    If none is, state the largest difference."""
    best, *others = sorted(scores, key=lambda name: -scores[name].elpd.sum())
    differences = {name: ElpdDifference.from_scores(scores[best], scores[name]) for name in others}
    inferior = [name for name in others if differences[name].is_significant]
    comparator = inferior[0] if inferior else others[-1]
    difference, labels = differences[comparator], DisplayLabels.from_model(fit.model)
    predicate = f"predicts a left-out {labels.unit}"
    if inferior:
        subject = (
            f"The fit {best!r}"
            if get_fit_title(best) == best
            else f"The fit with {get_fit_title(best)}"
        )
        opening = (
            f"{subject} {predicate} better than "
            f"{format_list(map(get_fit_title, inferior))}: its lead"
        )
    else:
        subject = "Neither fit" if len(others) == 1 else "No fit"
        opening = f"{subject} {predicate} clearly better: the lead of {get_fit_title(best)}"
    if len(inferior) != 1:
        opening += f" over {get_fit_title(comparator)}"
    sentences = [f"{opening} ({difference}) is {difference.magnitude_text}."]
    pointwise = scores[best].elpd - scores[comparator].elpd
    if difference.value > _MIN_ELPD_DIFFERENCE and pointwise.max() > difference.value / 2:
        sentences.append(
            f"One {labels.unit} ({fit.unit_labels[pointwise.argmax()]}) gives "
            f"{pointwise.max():.1f} of it, and much of the error."
        )
    comparable = [get_fit_title(name) for name in others if name not in inferior]
    if inferior and comparable:
        sentences.append(f"It is not clearly better than {format_list(comparable)}.")
    if inferior and fit.model.n_units < _MIN_RELIABLE_UNITS:
        unit_count = labels.format_count(fit.model.n_units)
        sentences.append(f"With only {unit_count} the error is rough, and tends to be too small.")
    return sentences


def _format_warnings(scores: Mapping[str, LooScores], fits: Fits) -> list[str]:
    """Warn of high Pareto k, convergence failures and tied observations."""
    primary_fit = get_primary_fit(fits)
    sentences = []
    is_unreliable = np.any([fit_scores.unreliable for fit_scores in scores.values()], axis=0)
    if is_unreliable.any():
        labels = np.array(primary_fit.unit_labels)[is_unreliable]
        unit_count = DisplayLabels.from_model(primary_fit.model).format_count(len(labels))
        affected_fits = format_list(
            get_fit_title(name) for name in scores if scores[name].unreliable.any()
        )
        sentences.append(
            f"Do not rely on this comparison: the Pareto k of {unit_count} "
            f"({format_list(labels, 4)}) is high under {affected_fits}, so the elpd "
            "may be too high."
        )
    unconverged = [get_fit_title(name) for name, fit in fits.items() if fit.diagnostics]
    if unconverged:
        sentences.append(f"The draws under {format_list(unconverged)} failed their checks.")
    if _has_ties(primary_fit) and any(fit.model.distribution.is_discrete for fit in fits.values()):
        sentences.append("Some values of y are tied; if that is rounding, it favours the DP.")
    return sentences


def _has_ties(fit: Fit) -> bool:
    """Whether y has ties and sigma is unknown, so that an atom can fit them almost exactly."""
    model = fit.model
    if "sigma" not in fit.posterior or model.predictor.n_rows > model.n_units:
        return False
    return len(np.unique(model.likelihood.data["y"])) < model.n_units
