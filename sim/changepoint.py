"""The simulation study of how often each change-point model declares a change.

The design is that of Petrone and Raftery's (1997) single sample, noise about a mean of 4, with and
without a shift. A model declares a change if its posterior probability exceeds 0.5.
"""

from functools import partial

import numpy as np

from dpzoo.models.changepoint.single_change import ChangePoint

from .config.study import Study
from .metrics.scores import Probability

BASELINE_MEAN = 4.0
FRACTION_BEFORE = 0.3
SCENARIO_GRID = {"noise": ["normal", "t2"], "shift": [0, 1, 3], "n": [20, 50, 200]}
# Each method's model, prior preset and alpha.
METHODS = {
    "parametric": ("parametric", "paper", 1),
    "dp, alpha 1": ("dp", "paper", 1),
    "dp, alpha 5": ("dp", "paper", 5),
    "dp, alpha 50": ("dp", "paper", 50),
    "second stage, alpha 1": ("hierarchical_dp", "paper", 1),
    "second stage, alpha 50": ("hierarchical_dp", "paper", 50),
    "parametric, default priors": ("parametric", "default", 1),
}


# A study directory stores the names of `shifted_series` and `chance_of_change`, and resumes only
# if they are unchanged.
def shifted_series(
    rng: np.random.Generator, n: int, noise: str, shift: float
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Generate standard normal or t(2) noise whose center rises by `shift` after 30% of `n`."""
    y = BASELINE_MEAN + (rng.standard_t(2, n) if noise == "t2" else rng.standard_normal(n))
    y[round(FRACTION_BEFORE * n) :] += shift
    return {"y": y}, {"change": float(shift != 0)}


def chance_of_change(
    model: str, preset: str, alpha: float, data: dict[str, np.ndarray], seed: int
) -> dict[str, Probability]:
    """Compute the posterior probability of a change. It is exact, so `seed` is unused."""
    change_point = ChangePoint(data, {"preset": preset, "alpha": alpha}, family="normal")
    posterior = change_point.posterior(model)
    return {"change": Probability(posterior.p_change)}


def build_changepoint_study(replicates: int, seed: int) -> Study:
    return Study(
        title="How often each model declares a change",
        generator=shifted_series,
        data=SCENARIO_GRID,
        methods={name: partial(chance_of_change, *method) for name, method in METHODS.items()},
        decision={"threshold": 0.5},
        replicates=replicates,
        seed=seed,
    )
