"""Tests of funnel plot asymmetry."""

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.analysis.diagnostics.asymmetry import run_asymmetry_test
from dpzoo.models.io import tidy


def drop_measure(model):
    """Return a model of the same estimates, with no effect measure."""
    y, se, _ = model.likelihood.compute_estimates()
    return dz.NormalLocation({"y": y, "se": se})


@pytest.mark.parametrize(
    ("name", "model_class", "t"),
    [
        ("teacher", dz.NormalLocation, 2.0380),
        ("cdp", dz.NormalLocation, 1.8305),
        ("bcg", dz.BinaryMeta, -1.5070),
        ("magnesium", dz.BinaryMeta, -5.7846),
    ],
)
def test_asymmetry_t_matches_metafor_egger_test(name, model_class, t):
    assert run_asymmetry_test(drop_measure(model_class(dz.load(name)))).t == pytest.approx(
        t, abs=1e-4
    )


@pytest.mark.parametrize("measure", ["or", "rr"])
def test_asymmetry_is_detected_in_magnesium_trials(measure):
    data = dz.load("magnesium")
    result = run_asymmetry_test(dz.BinaryMeta(data, measure=measure))
    assert (
        result.is_significant
        and result.largest_study_effect[1] < 0 < result.largest_study_effect[2]
    )
    arms = {"events_t": "events_c", "n_t": "n_c", "events_c": "events_t", "n_c": "n_t"}
    swapped = run_asymmetry_test(
        dz.BinaryMeta({k: data[v] for k, v in arms.items()}, measure=measure)
    )
    assert swapped.t == pytest.approx(-result.t)


def test_asymmetry_is_not_induced_by_standardized_differences():
    rng = np.random.default_rng(2)
    n = rng.integers(20, 60, 300)
    d = rng.normal(1, np.sqrt(4 / n)) / np.sqrt(rng.chisquare(n - 2) / (n - 2))
    d *= 1 - 3 / (4 * n - 9)
    model = dz.NormalLocation(tidy({"y": d, "se": np.sqrt(4 / n + d**2 / (2 * n))}, measure="smd"))
    assert (
        run_asymmetry_test(drop_measure(model)).is_significant
        and not run_asymmetry_test(model).is_significant
    )


def test_asymmetry_is_adjusted_for_moderators():
    rng = np.random.default_rng(3)
    is_small = np.arange(30) % 2
    se = rng.uniform(0.05, 0.15, 30) + 0.2 * is_small
    data = {"y": rng.normal(is_small, se), "se": se, "x": 1.0 * is_small}
    assert run_asymmetry_test(dz.NormalLocation(data)).is_significant
    assert not run_asymmetry_test(dz.NormalLocation(data, fixed="x")).is_significant
