"""Scoring one method's output against the true values, to give the rows that a study stores."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from dpzoo.models.arguments import reject_argument
from dpzoo.models.errors import InputError
from dpzoo.models.frequentist import compute_t_quantile
from dpzoo.models.summaries import summarize_draws

from ..arguments import parse_array, parse_number

NAN = math.nan
# The built-in variables whose scores are means over units, pairs of treatments, or treatments.
AVERAGED_VARIABLES = ("theta", "league", "rank")
# Fewer values than this are taken to be an estimate with its SE or interval, not posterior draws.
MIN_ARRAY_DRAWS, MIN_SEQUENCE_DRAWS = 4, 10
ESTIMATE_ADVICE = (
    "for an estimate with its interval, return {{{!r}: dz.Estimate(value, lower, upper)}}"
)


class NotDrawsError(InputError):
    """An output such as `(estimate, se)`. It stops the run, since every fit would repeat it."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="not_draws")


@dataclass(frozen=True)
class Estimate:
    """A point estimate with an interval, for a study's method that has no posterior draws.

    Parameters
    ----------
    value : float or array_like
        The point estimate. For a vector estimand, an array.
    lower : float or array_like
        The interval's lower limit, at the study's `interval` level, with the shape of `value`.
    upper : float or array_like
        The interval's upper limit.
    df : float, default inf
        The degrees of freedom of a t interval. The default is a normal (Wald) interval.
    """

    value: Any
    lower: Any
    upper: Any
    df: float = math.inf

    def __post_init__(self) -> None:
        value, lower, upper = (
            parse_array(f"an Estimate's {name}", getattr(self, name))
            for name in ("value", "lower", "upper")
        )
        if not value.shape == lower.shape == upper.shape:
            raise InputError(
                "an Estimate's value, lower and upper must have the same shape",
                code="estimate_shape_mismatch",
            )
        if np.any((value < lower) | (upper < value)):
            raise InputError(
                "an Estimate needs lower <= value <= upper", code="estimate_outside_interval"
            )
        object.__setattr__(self, "df", parse_number("an Estimate's df", self.df))
        if not self.df > 0:
            raise InputError(
                f"an Estimate's df must be above 0, not {self.df:g}", code="invalid_df"
            )

    def to_array(self) -> np.ndarray:
        return np.array([self.value, self.lower, self.upper], dtype=float)

    def evaluate_cdf(self, x: float, interval: float) -> float:
        """Return the confidence distribution at `x`: F(z (x - value) / half_width).

        `half_width` is the distance from `value` to the limit on the side of `x`, F is the normal
        or t CDF, and z is its quantile for the level `interval`. The function passes through both
        limits, and is the one-sided p-value of a Wald or t interval.
        """
        deviation = x - self.value
        half_width = self.upper - self.value if deviation > 0 else self.value - self.lower
        if half_width == 0:
            return float(np.heaviside(deviation, 0.5))
        z = compute_t_quantile(self.df, (1 + interval) / 2) * deviation / half_width
        if math.isinf(self.df):
            return NormalDist().cdf(z)
        return float(stdtr(self.df, z))


@dataclass(frozen=True)
class Probability:
    """A posterior probability, for a study's method that has no posterior draws.

    Parameters
    ----------
    value : float
        The probability of the alternative, which the decision rule compares with its threshold.
    """

    value: float

    def __post_init__(self) -> None:
        array = parse_array("a Probability's value", self.value)
        if array.size != 1:
            reject_argument("a Probability's value", "one number", self.value)
        object.__setattr__(self, "value", array.item())
        if not -1e-9 <= self.value <= 1 + 1e-9:
            raise InputError(
                f"a Probability's value must be between 0 and 1, not {self.value}",
                code="invalid_probability",
            )


@dataclass(frozen=True)
class MethodResult:
    """A method's output for one data set.

    `labels` name the last axis of vector variables. `problems` are the failed convergence checks.
    """

    values: Mapping[str, Any]
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    heavy_tailed: Collection[str] = ()
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()
    trace: Any = None

    def get_output(self, target: Target) -> Any:
        """Return the output for `target`, matching vector entries by label, or else by index."""
        values = self.values.get(target.variable)
        if values is None or target.entry is None:
            return values
        if isinstance(values, Mapping):
            return values.get(target.entry)
        if isinstance(values, Estimate):
            value, lower, upper = self._select_entry(values.to_array(), target)
            return Estimate(value, lower, upper, values.df)
        return self._select_entry(convert_to_array(values, target), target)

    def _select_entry(self, values: np.ndarray, target: Target) -> Any:
        labels = self.labels.get(target.variable)
        if labels is not None:
            return values[..., labels.index(target.entry)] if target.entry in labels else None
        if values.shape[-1:] != (target.entry_count,):
            raise ValueError(
                f"the last axis of {target.variable} must have {target.entry_count} entries"
            )
        return values[..., target.entry_index]


class Score(NamedTuple):
    """The scores of one estimand in one fit. For unit-level estimands, means over the units."""

    truth: float = NAN
    estimate: float = NAN
    squared_error: float = NAN
    post_sd: float = NAN
    post_var: float = NAN
    lower: float = NAN
    upper: float = NAN
    covered: float = NAN
    p_greater: float = NAN
    p_less: float = NAN
    p_below_truth: float = NAN


class Target(NamedTuple):
    """A variable, or one of its `entries`, with its true value."""

    estimand: str
    variable: str
    truth: Any
    entry: str | None = None
    entry_index: int = 0
    entry_count: int = 1


@dataclass(frozen=True)
class Scorer:
    """The scoring settings. If `estimands` is None, every variable with a true value is scored."""

    estimands: tuple[str, ...] | None
    interval: float
    null: float

    def list_targets(self, truth: Mapping[str, Any]) -> list[Target]:
        targets = []
        for name in self.estimands or truth:
            if isinstance(value := truth.get(name), Mapping):
                targets += [
                    Target(f"{name}[{entry}]", name, entry_truth, str(entry), index, len(value))
                    for index, (entry, entry_truth) in enumerate(value.items())
                ]
            elif name in truth:
                targets.append(Target(name, name, NAN if value is None else value))
        return targets

    def compute_scores(
        self, fit: MethodResult, targets: Sequence[Target]
    ) -> Iterator[tuple[str, Score]]:
        """Yield the estimand and score of each target for which `fit` has an output."""
        for target in targets:
            output = fit.get_output(target)
            if output is not None:
                yield target.estimand, self._score_target(output, target, fit)

    def _score_target(self, output: Any, target: Target, fit: MethodResult) -> Score:
        is_heavy_tailed = target.variable in fit.heavy_tailed
        if isinstance(output, Probability):
            probability = float(output.value)
            return _score_point(probability, float(target.truth))._replace(
                p_greater=probability, p_less=probability
            )
        truth = np.asarray(target.truth, dtype=float)
        if isinstance(output, Estimate):
            unit_estimates = _split_estimate(output, target)
            unit_scores = [
                self._score_interval(estimate, float(unit_truth))
                for estimate, unit_truth in zip(unit_estimates, truth.flat, strict=True)
            ]
        else:
            draws = _split_draws(output, target)
            unit_scores = [
                self._score_draws(unit_draws, float(unit_truth), is_heavy_tailed)
                for unit_draws, unit_truth in zip(draws, truth.flat, strict=True)
            ]
        if not truth.ndim:
            return unit_scores[0]
        mean = Score(*np.mean(unit_scores, axis=0).tolist())
        return mean._replace(p_greater=NAN, p_less=NAN, p_below_truth=NAN)

    def _score_interval(self, output: Estimate, truth: float) -> Score:
        p_less, has_truth = output.evaluate_cdf(self.null, self.interval), not math.isnan(truth)
        return _score_point(output.value, truth)._replace(
            lower=output.lower,
            upper=output.upper,
            covered=float(output.lower <= truth <= output.upper) if has_truth else NAN,
            p_greater=1 - p_less,
            p_less=p_less,
            p_below_truth=output.evaluate_cdf(truth, self.interval),
        )

    def _score_draws(self, draws: np.ndarray, truth: float, is_heavy_tailed: bool) -> Score:
        if not draws.ndim:
            return _score_point(float(draws), truth)
        summary = summarize_draws(draws, self.interval, self.null, is_heavy_tailed)
        has_truth = not math.isnan(truth)
        return Score(
            truth,
            summary.estimate,
            _compute_square(summary.estimate - truth),
            summary.sd,
            _compute_square(summary.sd),
            summary.lower,
            summary.upper,
            float(summary.lower <= truth <= summary.upper) if has_truth else NAN,
            summary.p_greater,
            np.count_nonzero(draws < self.null) / draws.size,
            np.count_nonzero(draws < truth) / draws.size if has_truth else NAN,
        )


def convert_to_array(output: Any, target: Target) -> np.ndarray:
    if isinstance(output, tuple | list) and len({np.shape(x) for x in output[:3]}) > 1:
        advice = ESTIMATE_ADVICE.format(target.variable)
        raise NotDrawsError(f"the parts of {target.variable} differ in shape; {advice}")
    return np.asarray(output, dtype=float)


def _split_draws(output: Any, target: Target) -> Sequence[np.ndarray]:
    """Return the draws, or the point estimate, of each of the target's units."""
    array, shape = convert_to_array(output, target), np.shape(target.truth)
    sample_axes = array.ndim - len(shape)
    if not (0 <= sample_axes <= 2 and array.shape[sample_axes:] == shape and array.size):
        expected_shape = ", ".join(["chain", "draw", *map(str, shape)])
        raise ValueError(f"{target.estimand} has the shape {array.shape}, not ({expected_shape})")
    draw_count = math.prod(array.shape[:sample_axes])
    if sample_axes and draw_count < (
        MIN_ARRAY_DRAWS if isinstance(output, np.ndarray) else MIN_SEQUENCE_DRAWS
    ):
        raise NotDrawsError(
            f"{target.estimand} has too few values ({draw_count}) to be posterior draws; "
            + ESTIMATE_ADVICE.format(target.variable)
        )
    _require_finite(array, target)
    if not shape:
        return [array]
    return list(
        np.ascontiguousarray(array.reshape(draw_count, -1).T) if sample_axes else array.ravel()
    )


def _split_estimate(output: Estimate, target: Target) -> list[Estimate]:
    """Return the estimate and interval of each of the target's units."""
    array, shape = output.to_array(), np.shape(target.truth)
    if array.shape[1:] != shape:
        raise ValueError(f"{target.estimand} has the shape {array.shape[1:]}, not {shape}")
    _require_finite(array, target)
    return [
        Estimate(value, lower, upper, output.df)
        for value, lower, upper in array.reshape(3, -1).T.tolist()
    ]


def _require_finite(array: np.ndarray, target: Target) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{target.estimand} is not finite")


def _compute_square(value: float) -> float:
    return value * value  # unlike **, this overflows to infinity


def _score_point(estimate: float, truth: float) -> Score:
    return Score(truth, estimate, _compute_square(estimate - truth))
