"""The grid of calibration cases: every likelihood with normal, t, DP and mixture effects.

Predictors and truncation are assigned as in a Latin square, so that the grid covers every pair of
levels of any two factors.
"""

from collections.abc import Iterator

from .case import CalibrationCase
from .designs import CalibrationDesign
from .observations import ObservationModel
from .prior_draws import Priors

type Likelihoods = dict[str, tuple[ObservationModel, Priors]]

FIXED_ALPHA = {"alpha": 1.5}
UNIFORM_ALPHA = {"alpha": "uniform(1, 20)"}
GAMMA_ALPHA = {"alpha": "gamma(3, 1)"}
# Successive likelihoods cycle through each list.
EFFECTS_PRIORS: dict[str, list[Priors]] = {
    "normal": [{}],
    "t": [{"df": "gamma(2, 0.3)"}, {"df": 4}, {"df": "uniform(2.5, 12)"}],
    "dp": [UNIFORM_ALPHA, GAMMA_ALPHA, FIXED_ALPHA],
    "mixture": [
        {"alpha": "uniform(2, 5)", "between_share": "beta(0.5, 0.5)"},
        FIXED_ALPHA | {"between_share": "uniform(0.6, 1)"},
        GAMMA_ALPHA | {"between_share": 0.8},
        {"alpha": "uniform(0.5, 5)", "between_share": "beta(2, 0.5)"},
    ],
}
_TRUNCATION_LEVELS = (4, 10)


def get_design_priors(observations: ObservationModel, design: CalibrationDesign) -> Priors:
    priors = {"beta": "normal(0.1, 0.4)"} if design.options["fixed"] else {}
    if design.is_nested and observations.identifies_tau_within:
        priors["tau_within"] = "halfnormal(0.5)"
    return priors


def build_grid(
    likelihoods: Likelihoods, designs: dict[str, CalibrationDesign]
) -> Iterator[CalibrationCase]:
    for i, (likelihood_label, (observations, likelihood_priors)) in enumerate(likelihoods.items()):
        for j, (effects, prior_sets) in enumerate(EFFECTS_PRIORS.items()):
            design_label, design = list(designs.items())[(i + j) % len(designs)]
            priors = {**likelihood_priors, **prior_sets[i % len(prior_sets)]}
            priors |= get_design_priors(observations, design)
            labels = [likelihood_label, effects]
            truncation = None
            # For each likelihood, either the DP or the mixture is truncated.
            if "alpha" in priors and (i // len(designs) + j) % 2 == 0:
                truncation = _TRUNCATION_LEVELS[i % 2]
                labels.append("truncated")
            if design_label:
                labels.append(design_label)
            yield CalibrationCase(
                ", ".join(labels), observations, design, effects, priors, truncation
            )
