"""A run stops early only if its R-hat does not fall and cannot reach the limit in time."""

import math

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.models.gibbs import engine
from dpzoo.models.gibbs.univariate import chain


@pytest.mark.parametrize(
    ("rhat_history", "expected"),
    [
        ([(5_000, 3.0)], False),
        ([(100_000, 3.0), (400_000, 3.0)], False),  # too little extension to compare
        ([(40_000, 1.6), (320_000, 1.6)], True),
        ([(40_000, math.inf), (320_000, math.inf)], True),
        ([(40_000, 3.0), (320_000, 1.6)], False),  # falling
        ([(5_000, 1.6), (40_000, 1.6)], False),  # enough sweeps remain
        ([(1_000_000, 1.04), (8_000_000, 1.04)], False),  # nearly converged
    ],
)
def test_stall_rule(rhat_history, expected):
    assert engine.has_stalled(rhat_history, max_sweeps=20e6) == expected


def test_stalled_truncated_fit_stops_early_and_advises_more_atoms(monkeypatch):
    monkeypatch.setattr(chain, "supports_reallocation", lambda partition: False)
    monkeypatch.setattr(engine, "MAX_WORK", 10e6)
    data = {"y": np.random.default_rng(0).normal(size=30), "se": np.full(30, 0.002)}
    fit = dz.NormalLocation(data, "dp", truncation=6).sample(seed=1)
    (error,) = [diagnostic for diagnostic in fit.diagnostics if diagnostic.severity == "error"]
    assert error.code == "sampling.stalled"
    assert error.fields["sweep_count"] <= 50_000
    assert "truncation='none'" in str(error) and "truncation=12" in str(error)
