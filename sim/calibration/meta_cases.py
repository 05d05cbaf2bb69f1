"""The calibration cases of meta-analyses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .case import CalibrationCase
from .designs import CalibrationDesign, MetaCalibrationDesign
from .grid import (
    EFFECTS_PRIORS,
    FIXED_ALPHA,
    GAMMA_ALPHA,
    UNIFORM_ALPHA,
    Likelihoods,
    build_grid,
    get_design_priors,
)
from .observations import (
    KnownSEObservations,
    OddsRatioObservations,
    ProportionObservations,
    RateObservations,
    RateRatioObservations,
    RiskDifferenceObservations,
    RiskRatioObservations,
    UnknownSigmaObservations,
)
from .prior_draws import Priors

_SKEW_T_PRIORS: list[Priors] = [
    {"df": "gamma(2, 0.1)", "skew": "uniform(-1, 1)"},
    {"df": 4, "skew": "uniform(-1, 1)"},
    {"df": "uniform(2.5, 12)", "skew": 0.9},
]

_LOCATION_PRIORS = {"mu0": "normal(1, 2)", "tau": "halfnormal(1)"}
_RATIO_PRIORS = {"mu0": "normal(-0.3, 1)", "tau": "halfnormal(0.7)"}
_BASELINE_PRIORS = {"nu0": "normal(-1, 1)", "tau_nu": "halfnormal(1)"}
_DIFFERENCE_PRIORS = {"mu0": "normal(0, 0.3)", "tau": "halfnormal(0.3)"}
_META_LIKELIHOODS: Likelihoods = {
    "known errors": (
        KnownSEObservations((0.15, 1.5)),
        _LOCATION_PRIORS | {"tau": "halfstudent(3, 1)"},
    ),
    "odds ratio": (OddsRatioObservations(), _RATIO_PRIORS | _BASELINE_PRIORS),
    "risk ratio": (RiskRatioObservations(), _RATIO_PRIORS | _BASELINE_PRIORS),
    "risk difference": (RiskDifferenceObservations(), _DIFFERENCE_PRIORS | _BASELINE_PRIORS),
    "rate ratio": (
        RateRatioObservations(),
        _RATIO_PRIORS | _BASELINE_PRIORS | {"nu0": "normal(-2, 1)"},
    ),
    "proportion": (
        ProportionObservations(),
        {"mu0": "normal(-1, 1.5)", "tau": "halfstudent(3, 1)"},
    ),
    "rate": (RateObservations(), _RATIO_PRIORS | {"mu0": "normal(-2, 1)"}),
    "unknown sigma": (UnknownSigmaObservations(), _LOCATION_PRIORS | {"sigma": "gamma(3, 4)"}),
}
_ONE_ROW_DESIGN = MetaCalibrationDesign((1,) * 8)
_NESTED_DESIGN = MetaCalibrationDesign((1, 3, 2, 1, 4, 2, 1))
_META_DESIGNS: dict[str, CalibrationDesign] = {
    "": _ONE_ROW_DESIGN,
    "moderators": replace(_ONE_ROW_DESIGN, has_moderators=True),
    "nested": _NESTED_DESIGN,
    "nested, moderators": replace(_NESTED_DESIGN, has_moderators=True),
}


def build_meta_grid() -> Iterator[CalibrationCase]:
    return build_grid(_META_LIKELIHOODS, _META_DESIGNS)


def build_extra_meta_cases() -> Iterator[CalibrationCase]:
    """Yield the cases outside the grid: other effects, other priors and extreme data."""
    yield from _build_special_meta_cases()
    yield from _build_large_meta_cases()
    yield from _build_meta_only_cases()
    yield from _build_prior_family_cases()


def build_injected_error_cases() -> Iterator[CalibrationCase]:
    """Yield the cases that must fail, which show that calibration detects an error."""
    observations = KnownSEObservations((0.15, 1.5))
    dp_case = CalibrationCase("", observations, _ONE_ROW_DESIGN, "dp", _LOCATION_PRIORS)
    yield _inject_jacobian_error(dp_case, "alpha", rate=1)
    priors = _RATIO_PRIORS | _BASELINE_PRIORS
    normal_case = CalibrationCase("", OddsRatioObservations(), _ONE_ROW_DESIGN, "normal", priors)
    yield _inject_jacobian_error(normal_case, "tau", rate=6)


def _build_special_meta_cases() -> Iterator[CalibrationCase]:
    precisions = dict.fromkeys(("tau", "sigma"), "gamma_precision(2, 1)")
    priors: dict[str, Any] = {"mu0": "uniform(-1, 2)"} | precisions | GAMMA_ALPHA
    yield CalibrationCase(
        "unknown sigma, dp, precisions", UnknownSigmaObservations(), _ONE_ROW_DESIGN, "dp", priors
    )
    priors = _LOCATION_PRIORS | {"tau": "halfcauchy(0.5)", "sigma": "uniform(0.3, 2)"} | FIXED_ALPHA
    yield CalibrationCase(
        "half-Cauchy, truncated",
        UnknownSigmaObservations(),
        _ONE_ROW_DESIGN,
        "dp",
        priors,
        truncation=4,
    )
    large_design = MetaCalibrationDesign((1,) * 30)
    yield CalibrationCase(
        "30 studies, dp",
        KnownSEObservations((0.3, 1.5)),
        large_design,
        "dp",
        _LOCATION_PRIORS | UNIFORM_ALPHA,
    )
    priors = dict.fromkeys(("mu0_scaled", "beta_scaled"), "normal(0.5, 2)")
    priors |= {"tau": "halfstudent(3, 1)", **EFFECTS_PRIORS["mixture"][0]}
    precise = KnownSEObservations((0.03, 0.3))
    moderated = replace(large_design, has_moderators=True)
    yield CalibrationCase(
        "30 precise studies, mixture, scaled priors", precise, moderated, "mixture", priors
    )

    odds_ratio = OddsRatioObservations()
    rare_baselines = {"nu0": "normal(-5.5, 1)", "tau_nu": "halfnormal(2)"}
    yield CalibrationCase(
        "rare events, normal", odds_ratio, _ONE_ROW_DESIGN, "normal", _RATIO_PRIORS | rare_baselines
    )
    priors = _RATIO_PRIORS | rare_baselines | GAMMA_ALPHA
    yield CalibrationCase(
        "rare events, risk ratio, dp", RiskRatioObservations(), _ONE_ROW_DESIGN, "dp", priors
    )
    large_arms = OddsRatioObservations((100, 10**7))
    priors = _RATIO_PRIORS | _BASELINE_PRIORS | FIXED_ALPHA
    yield CalibrationCase(
        "arms of millions, dp", large_arms, MetaCalibrationDesign((1,) * 6), "dp", priors
    )
    priors = {"mu0": "uniform(-1, 1)", "nu0": "uniform(-3, 0)", "tau": "halfcauchy(0.2)"}
    priors |= {"tau_nu": "gamma_precision(3, 1)"} | FIXED_ALPHA
    yield CalibrationCase(
        "uniform means, half-Cauchy, dp", odds_ratio, _ONE_ROW_DESIGN, "dp", priors
    )


def _build_large_meta_cases() -> Iterator[CalibrationCase]:
    """Cases with enough similar studies for the sampler to group them in bins."""
    large_design = MetaCalibrationDesign((1,) * 400)
    tau_prior = {"tau": "halfnormal(0.5)"}
    priors: Priors = _LOCATION_PRIORS | tau_prior | GAMMA_ALPHA
    yield CalibrationCase(
        "400 studies, dp", KnownSEObservations((0.4, 0.8)), large_design, "dp", priors
    )
    priors = {
        **_RATIO_PRIORS,
        **_BASELINE_PRIORS,
        **tau_prior,
        "tau_nu": 0.3,
        **EFFECTS_PRIORS["mixture"][0],
    }
    yield CalibrationCase(
        "400 trials, mixture", OddsRatioObservations((40, 80)), large_design, "mixture", priors
    )


def _build_meta_case(
    likelihood_label: str, effects: str, design_label: str, priors: Priors, prior_label: str = ""
) -> CalibrationCase:
    """Combine a likelihood and a design of the grid. `priors` override the likelihood's."""
    observations, likelihood_priors = _META_LIKELIHOODS[likelihood_label]
    design = _META_DESIGNS[design_label]
    all_priors = {**likelihood_priors, **get_design_priors(observations, design), **priors}
    if effects == "common":
        all_priors = {k: v for k, v in all_priors.items() if k not in ("tau", "tau_within")}
    label = ", ".join(filter(None, (likelihood_label, effects, design_label, prior_label)))
    return CalibrationCase(label, observations, design, effects, all_priors)


def _build_meta_only_cases() -> Iterator[CalibrationCase]:
    """Every meta-analysis likelihood under skew-t effects and under a common effect."""
    design_labels = list(_META_DESIGNS)
    for i, label in enumerate(_META_LIKELIHOODS):
        skew_t_priors = _SKEW_T_PRIORS[i % len(_SKEW_T_PRIORS)]
        yield _build_meta_case(label, "skew_t", design_labels[(i + 1) % 4], skew_t_priors)
        yield _build_meta_case(label, "common", design_labels[(i + 3) % 4], {})
    yield _build_meta_case("known errors", "skew_t", "nested, moderators", _SKEW_T_PRIORS[1])
    yield CalibrationCase(
        "30 precise studies, skew_t",
        KnownSEObservations((0.03, 0.3)),
        MetaCalibrationDesign((1,) * 30),
        "skew_t",
        {**_LOCATION_PRIORS, **_SKEW_T_PRIORS[0]},
    )


def _build_prior_family_cases() -> Iterator[CalibrationCase]:
    """Lognormal priors, and mixture priors on mu0 and beta."""
    sd_priors = dict.fromkeys(("tau", "tau_within"), "lognormal(-1, 0.8)")
    priors: Priors = sd_priors | {"df": "lognormal(1.5, 0.7)"}
    yield _build_meta_case("known errors", "t", "nested", priors, "lognormal")
    priors = dict.fromkeys(("tau", "tau_nu", "alpha"), "lognormal(-0.5, 0.7)")
    yield _build_meta_case("odds ratio", "dp", "", priors, "lognormal")

    mu0 = {"mu0": "0.6*normal(0.2, 0.1) + 0.3*normal(0, 1.5) + 0.1*normal(-2, 0.3)"}
    both = mu0 | {"beta": "0.5*normal(0, 0.05) + 0.5*normal(0.3, 0.6)"}
    combinations: list[tuple[str, str, str, Priors]] = [
        ("known errors", "normal", "", mu0),
        ("known errors", "dp", "moderators", both | GAMMA_ALPHA),
        ("known errors", "skew_t", "nested, moderators", {**both, **_SKEW_T_PRIORS[0]}),
        ("odds ratio", "normal", "moderators", both),
        ("risk ratio", "common", "moderators", both),
        ("proportion", "mixture", "", {**mu0, **EFFECTS_PRIORS["mixture"][0]}),
    ]
    for combination in combinations:
        yield _build_meta_case(*combination, "mixture prior")


def _inject_jacobian_error(case: CalibrationCase, name: str, rate: float) -> CalibrationCase:
    """Emulate a sampler that updates the log of the parameter `name` and omits the Jacobian.

    Such a sampler targets the prior p(x) / x. For a gamma prior, that reduces the shape by 1, so
    a misspecified prior injects the error without any change to the sampler.
    """
    priors = {**case.priors, name: f"gamma(3, {rate})"}
    misspecified = {name: f"gamma(2, {rate})"}
    return replace(
        case,
        label=f"planted, no Jacobian for {name}",
        priors=priors,
        misspecified_priors=misspecified,
    )
