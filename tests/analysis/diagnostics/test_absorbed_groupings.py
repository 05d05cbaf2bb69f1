"""Groupings that the fixed terms absorb."""

from dataclasses import replace

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.analysis.diagnostics.asymmetry import run_asymmetry_test
from dpzoo.analysis.diagnostics.grouping import find_unused_grouping
from dpzoo.analysis.diagnostics.outliers import format_outlier_warning
from dpzoo.models.frequentist import MetaRegressionData


def generate_grouped_table(seed):
    """`code` duplicates `country`, and `continent` merges its levels."""
    rng = np.random.default_rng(seed)
    level_count = rng.integers(2, 7)
    row_count = level_count * rng.integers(2, 6)
    level = rng.permutation(np.arange(row_count) % level_count)
    scale = 10.0 ** rng.integers(-3, 4)
    se = rng.uniform(0.05, 0.4, row_count).round(2)
    y = rng.normal(0.3 * level, np.hypot(se, rng.choice([0, 0.3]))).round(2)
    return {
        "y": scale * y,
        "se": scale * se,
        "country": [f"country {i}" for i in level],
        "code": level,
        "continent": [f"continent {i // 2}" for i in level],
    }


@pytest.mark.parametrize("seed", range(60))
def test_absorbed_grouping_is_skipped(seed):
    model = dz.NormalLocation(generate_grouped_table(seed), fixed="country")
    assert find_unused_grouping(model) is None
    format_outlier_warning(model)
    run_asymmetry_test(model)


@pytest.mark.parametrize("seed", range(20))
def test_reml_with_a_term_per_study_equals_the_two_level_fit(seed):
    table = generate_grouped_table(seed)
    rows = MetaRegressionData.from_likelihood(dz.NormalLocation(table, fixed="country").likelihood)
    nested = replace(rows, study=table["code"], n_studies=len(set(table["code"]))).reml_fit
    expected, tolerance = rows.reml_fit, 1e-3 * table["se"].mean()
    assert nested.variances[0] == 0
    assert nested.variances[1] ** 0.5 == pytest.approx(expected.variances[0] ** 0.5, abs=tolerance)
    assert nested.coefs == pytest.approx(expected.coefs, abs=tolerance)
