"""Selection of the likelihood for a repeated outcome."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from ..errors import InputError, suggest_name
from ..messages import Remedy
from ..predictors.longitudinal import LongitudinalPredictor
from .base import Likelihood
from .event_visits import (
    BinaryVisitLikelihood,
    CountVisitLikelihood,
    are_counts,
)
from .normal_visits import NormalVisitLikelihood

_FAMILIES: dict[str, Callable[[LongitudinalPredictor], Likelihood]] = {
    cls.family: cls for cls in (NormalVisitLikelihood, BinaryVisitLikelihood, CountVisitLikelihood)
}


def create_visit_likelihood(predictor: LongitudinalPredictor, family: str | None) -> Likelihood:
    """Return the likelihood of `family` or, if that is None, the one that the outcome implies."""
    y = predictor.columns["y"]
    if family is not None:
        if family not in _FAMILIES:
            raise InputError(
                f"unknown family {family!r}; {suggest_name(family, _FAMILIES)}",
                code="unknown_family",
            )
        return _FAMILIES[family](predictor)
    if np.ptp(y) and np.isin(y, (y.min(), y.max())).all():
        return BinaryVisitLikelihood(predictor)
    normal = NormalVisitLikelihood(predictor)
    if are_counts(y) and _predicts_negative_values(normal):
        raise InputError(
            "y holds integers near 0, and a normal model would predict values below 0",
            code="ambiguous_family",
            remedies=[
                Remedy({"family": "count"}, "if they are counts of events"),
                Remedy({"family": "normal"}, "if they are scores"),
            ],
        )
    return normal


def _predicts_negative_values(likelihood: NormalVisitLikelihood) -> bool:
    """Whether 1% of replicated visits, or 2.5% of new subjects' means, would be below 0."""
    y, unit_of_row = likelihood.y, likelihood.predictor.unit_of_row
    (df, fraction), sd = likelihood.within_residuals, likelihood.pooled_sd
    if df:
        sd = sd * np.sqrt(max(fraction, 1e-12) * len(y) / df)
    values, counts = np.unique(y, return_counts=True)
    p_negative = np.average([NormalDist(v, sd).cdf(0) for v in values.tolist()], weights=counts)
    subject_means = np.bincount(unit_of_row, y) / np.bincount(unit_of_row)
    return bool(p_negative > 0.01 or subject_means.mean() < 1.96 * subject_means.std(ddof=1))
