"""Error rates of the checks for publication bias, where studies have several estimates.

    python -m benchmarks.dependent_estimates [REPLICATES]

A study's estimates are standardized mean differences with similar standard errors, and with
errors whose correlation is 0.6. The analyses assume none, as they do by default.
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

import dpzoo as dz
from dpzoo.analysis.diagnostics.asymmetry import run_asymmetry_test
from dpzoo.models.frequentist import MetaRegressionData
from dpzoo.models.model import Model

MEAN, TAU, TAU_WITHIN, ERROR_CORR = 0.2, 0.2, 0.15, 0.6
STUDY_COUNTS = (10, 20, 50)
# The chance that a nonsignificant estimate is published, and the bias in standard errors.
SCENARIOS = {"no bias": (1.0, 0.0), "selection": (0.2, 0.0), "small-study effect": (1.0, 1.5)}


def iter_published_studies(rng: np.random.Generator, scenario: str) -> Iterator[np.ndarray]:
    """Yield each study's published rows of (y, se). It has 4 rows before selection, on average."""
    weight, bias = SCENARIOS[scenario]
    while True:
        row_count = rng.geometric(0.25)
        size = np.maximum(80 * rng.lognormal(0, 0.9) * rng.lognormal(0, 0.2, row_count), 12)
        errors = ERROR_CORR**0.5 * rng.normal() + rng.normal(0, (1 - ERROR_CORR) ** 0.5, row_count)
        y = rng.normal(rng.normal(MEAN, TAU), TAU_WITHIN, row_count)
        y += (bias + errors) * 2 / size**0.5
        se = np.sqrt((4 + y**2 / 2) / size)
        is_published = (y > 1.96 * se) | (rng.random(row_count) < weight)
        if is_published.any():
            yield np.column_stack([y, se])[is_published]


def draw_model(rng: np.random.Generator, study_count: int, scenario: str) -> Model:
    source = iter_published_studies(rng, scenario)
    studies = [next(source) for _ in range(study_count)]
    y, se = np.concatenate(studies).T.copy()
    study = np.arange(study_count).repeat(list(map(len, studies)))
    return dz.NormalLocation(dz.tidy({"study": study, "y": y, "se": se}, measure="smd"))


def measure_replicate(model: Model, seed: int) -> dict[str, float]:
    """Return whether each test rejects at 5%, and the selection model's error and coverage."""
    means = MetaRegressionData.from_likelihood(model.likelihood).aggregate_by_study()
    mean_table = dz.tidy({"y": means.y, "se": means.variance**0.5}, measure="smd")
    nested, averaged = map(run_asymmetry_test, (model, dz.NormalLocation(mean_table)))
    assert nested and averaged
    fit = dz.SelectionMeta(model.table, direction="greater").sample(chains=1, draws=400, seed=seed)
    lower, median, upper = np.quantile(fit.posterior["pop_mean"], [0.025, 0.5, 0.975])
    return {
        "study means": averaged.is_significant,
        "model-based": nested.confirming_p_value < 0.05,
        "cluster-robust": nested.p_value < 0.05,
        "both": nested.is_significant,
        "selection bias": median - MEAN,
        "selection coverage": lower < MEAN < upper,
        "selection width": upper - lower,
    }


def main(replicate_count: int = 500) -> None:
    rows = {}
    for index, (scenario, study_count) in enumerate(product(SCENARIOS, STUDY_COUNTS)):
        rng = np.random.default_rng(index)
        results = pd.DataFrame(
            measure_replicate(draw_model(rng, study_count, scenario), seed)
            for seed in range(replicate_count)
        )
        rows[scenario, study_count] = results.mean()
    table = pd.DataFrame(rows).T.rename_axis(["scenario", "studies"])
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
