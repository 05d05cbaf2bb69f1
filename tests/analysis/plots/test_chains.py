"""ArviZ's rank test undercorrects for strong autocorrelation, so `plot_rank` thins by the ESS."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text
from scipy.signal import lfilter

import dpzoo as dz


@pytest.fixture(scope="module")
def fit():
    return dz.NormalLocation(dz.load("teacher")).sample(seed=1, draws=4000)


def get_p_value(fit, draws):
    figure = dz.plot_rank(
        replace(fit, posterior={**fit.posterior, "pop_mean": draws}), ["pop_mean"]
    )
    labels = " ".join(text.get_text() for text in figure.findobj(Text))
    return float(re.search(r"p=([\d.]+)", labels)[1])


def generate_ar1_chains(seed, correlation):
    noise = np.random.default_rng(seed).normal(0, np.sqrt(1 - correlation**2), (4, 5000))
    return lfilter([1], [1, -correlation], noise)[:, 1000:]


@pytest.mark.filterwarnings("ignore:At least one parameter has an ESS below")
def test_autocorrelation_is_not_flagged_but_a_shifted_chain_is(fit):
    p_values = [get_p_value(fit, generate_ar1_chains(seed, 0.99)) for seed in range(10)]
    assert sum(p < 0.01 for p in p_values) <= 2
    assert get_p_value(fit, generate_ar1_chains(0, 0.9) + [[1], [0], [0], [0]]) < 0.01
    assert get_p_value(fit, generate_ar1_chains(0, 0.999) + [[5], [0], [0], [0]]) < 0.01


@pytest.mark.filterwarnings("error::FutureWarning", "error::UserWarning")
def test_converged_fit_gives_no_warning(fit):
    assert dz.plot_rank(fit).axes
