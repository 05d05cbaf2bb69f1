"""Each row of a sensitivity analysis has enough draws in the tails for its interval limits."""

from dataclasses import replace

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.analysis.sensitivity import refits
from dpzoo.analysis.sensitivity.reweighting import reweight_fit
from dpzoo.models.diagnostics.statistics import compute_chain_statistics
from dpzoo.models.parameters import PRIMARY_ESS


@pytest.mark.parametrize("simulation_mode", [True, False])
def test_reweighted_and_refitted_rows_reach_required_tail_ess(simulation_mode, monkeypatch):
    summarize_columns, tail_ess = refits.compute_summary_columns, []

    def record_tail_ess(fit, quantity, prob):
        tail_ess.append(compute_chain_statistics(quantity.compute_draws(fit)).ess_tail)
        return summarize_columns(fit, quantity, prob)

    monkeypatch.setattr(refits, "compute_summary_columns", record_tail_ess)
    fit = dz.BinaryMeta(dz.load("bcg"), "dp").sample(seed=1)
    table = dz.sensitivity(fit, [2], seed=1, simulation_mode=simulation_mode).table
    assert set(table["reweighted"]) == {True, False} and len(tail_ess) == len(table)
    assert min(tail_ess) >= PRIMARY_ESS


def test_reweighting_is_rejected_if_only_tail_ess_is_too_low():
    fit = dz.NormalLocation(dz.load("teacher"), priors={"tau": "halfnormal(1)"}).sample(seed=1)
    model, seed = fit.model.replace(priors={"tau": "halfnormal(0.9)"}), np.random.SeedSequence(1)
    assert reweight_fit(fit, model, seed)
    # The scale is constant for 100 draws at a time and the signs are independent, so only the
    # tails are autocorrelated.
    rng, (chain_count, draw_count) = np.random.default_rng(1), fit.shape
    is_wide = np.arange(draw_count) // 100 % 5 == 0
    mu0 = np.where(is_wide, 100, 1) * rng.standard_normal((chain_count, draw_count))
    statistics = compute_chain_statistics(mu0)
    assert statistics.ess_tail < PRIMARY_ESS < statistics.ess_bulk / 2 and statistics.rhat < 1.01
    assert reweight_fit(replace(fit, posterior={**fit.posterior, "mu0": mu0}), model, seed) is None
