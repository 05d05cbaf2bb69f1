"""The calibration cases of repeated measures."""

from collections.abc import Iterator
from dataclasses import replace

from .case import CalibrationCase
from .designs import CalibrationDesign, LongitudinalCalibrationDesign
from .grid import EFFECTS_PRIORS, FIXED_ALPHA, UNIFORM_ALPHA, Likelihoods, build_grid
from .observations import (
    LongitudinalBinaryObservations,
    LongitudinalCountObservations,
    LongitudinalNormalObservations,
)
from .prior_draws import Priors

_CURVE_PRIORS = {"mu0": "normal(1, 2)", "sigma": "gamma(4, 5)"}
_COVARIANCE_PRIORS = {"tau": "halfnormal([1, 0.5])", "corr": "lkj(2)"}
_COUNT_PRIORS = {
    "mu0": "normal([1, 0], [1, 0.3])",
    "tau": "halfnormal([0.8, 0.3])",
    "corr": "lkj(2)",
}
_LONGITUDINAL_LIKELIHOODS: Likelihoods = {
    "normal outcome": (LongitudinalNormalObservations(), _CURVE_PRIORS | _COVARIANCE_PRIORS),
    "binary outcome": (
        LongitudinalBinaryObservations(),
        _COVARIANCE_PRIORS | {"mu0": "normal(0, [1.5, 0.7])", "tau": "halfnormal([2, 0.7])"},
    ),
    "counts": (
        LongitudinalCountObservations(),
        _COUNT_PRIORS | {"overdispersion": "halfnormal(0.7)"},
    ),
}
_UNBALANCED_DESIGN = LongitudinalCalibrationDesign((1, 5, 2, 4, 1, 3, 5, 3))
_LONGITUDINAL_DESIGNS: dict[str, CalibrationDesign] = {
    "": _UNBALANCED_DESIGN,
    "fixed terms": replace(_UNBALANCED_DESIGN, has_arms=True),
}


def build_longitudinal_grid() -> Iterator[CalibrationCase]:
    return build_grid(_LONGITUDINAL_LIKELIHOODS, _LONGITUDINAL_DESIGNS)


def build_extra_longitudinal_cases() -> Iterator[CalibrationCase]:
    """Yield the cases outside the grid: other priors, and other numbers of coefficients."""
    normal = LongitudinalNormalObservations()
    scaled: Priors = dict.fromkeys(("mu0_scaled", "beta_scaled"), "normal(0.5, 2)")
    scaled = {**scaled, "tau_scaled": "halfnormal(1)", "corr_scaled": "lkj(1)"}
    age_design = replace(_UNBALANCED_DESIGN, times=(8, 9, 11, 12, 14), has_arms=True)
    priors = {**scaled, "sigma": "gamma(4, 5)", **UNIFORM_ALPHA}
    yield CalibrationCase("scaled priors, dp", normal, age_design, "dp", priors)
    priors = {**scaled, "overdispersion": 0, **EFFECTS_PRIORS["mixture"][0]}
    yield CalibrationCase(
        "Poisson, scaled priors, mixture",
        LongitudinalCountObservations(),
        age_design,
        "mixture",
        priors,
    )
    priors = _CURVE_PRIORS | {"cov": "inverse_wishart(5, [2, 0.5])"} | FIXED_ALPHA
    yield CalibrationCase("inverse-Wishart, dp", normal, _UNBALANCED_DESIGN, "dp", priors)
    priors = _CURVE_PRIORS | _COVARIANCE_PRIORS | {"tau": "halfnormal([1, 0.5, 0.2])"} | FIXED_ALPHA
    yield CalibrationCase(
        "three coefficients, dp", normal, replace(_UNBALANCED_DESIGN, coef_count=3), "dp", priors
    )
    ar1_cov = tuple(tuple(0.6 ** abs(a - b) for a in range(5)) for b in range(5))
    priors = {"mu0": "normal(1, 2)", "tau": "gamma_precision(2, 0.5)", "corr": 0.4}
    priors |= {"beta": "normal(0, 1)", "residual_cov": ar1_cov}
    yield CalibrationCase(
        "known residual cov",
        LongitudinalNormalObservations(ar1_cov),
        _LONGITUDINAL_DESIGNS["fixed terms"],
        "normal",
        priors,
    )
    priors = _CURVE_PRIORS | {"tau": "halfcauchy(0.5)"}
    yield CalibrationCase(
        "intercepts only, half-Cauchy",
        normal,
        replace(_UNBALANCED_DESIGN, coef_count=1),
        "normal",
        priors,
    )
