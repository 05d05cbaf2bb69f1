"""The frequentist network model, against netmeta 3.2-0 and a pairwise meta-analysis."""

import numpy as np
import pandas as pd
import pytest

import dpzoo as dz
from dpzoo.models.frequentist import MetaRegressionData, pool_estimates
from dpzoo.models.likelihoods.network import create_network_likelihood
from dpzoo.models.network.frequentist import fit_frequentist_network
from dpzoo.models.predictors.network import NetworkPredictor


def fit_network(data, reference=None, **options):
    table = dz.tidy(data, "network_meta", **options)
    predictor = NetworkPredictor(table.columns, reference)
    return fit_frequentist_network(create_network_likelihood(predictor, table.measure))


@pytest.mark.parametrize(
    ("name", "pair", "common", "random", "tau", "q", "df"),
    [
        (
            "smoking",
            ("self-help", "group counselling"),
            (-0.5170568, 0.1998839),
            (-0.4860605, 0.4505034),
            0.7738703,
            (202.6189, 187.3985, 15.22034, 4.663506),
            (23, 16),
        ),
        (
            "glucose",
            ("metformin", "acarbose"),
            (-0.2867118, 0.1145445),
            (-0.2849895, 0.2580472),
            0.3297121,
            (96.98407, 74.44984, 22.53422, 2.194075),
            (18, 11),
        ),
    ],
)
def test_results_match_netmeta(name, pair, common, random, tau, q, df):
    fit = fit_network(dz.load(name))
    tests = fit.total, fit.heterogeneity, fit.inconsistency, fit.random_inconsistency
    actual = [
        *fit.estimate_contrast(*pair, "common"),
        *fit.estimate_contrast(*pair),
        fit.tau,
        *(t.statistic for t in tests),
    ]
    np.testing.assert_allclose(actual, [*common, *random, tau, *q], rtol=1e-5)
    assert (fit.total.df, fit.heterogeneity.df) == df


def test_two_treatments_give_dersimonian_laird():
    trials = dz.read("bcg")
    arms = pd.concat(
        trials.rename(columns={f"events_{arm}": "events", f"n_{arm}": "n"})
        .assign(treatment=arm)
        .loc[:, ["study", "treatment", "events", "n"]]
        for arm in "tc"
    )
    fit = fit_network(arms.reset_index(drop=True))
    expected = pool_estimates(
        MetaRegressionData.from_likelihood(dz.BinaryMeta(trials).likelihood), "dl"
    )
    assert fit.estimate_contrast("t", "c") == pytest.approx(
        (expected.coefs[0], expected.cov[0, 0] ** 0.5)
    )
    assert (fit.tau, fit.total.statistic) == pytest.approx((expected.tau, expected.q))
    assert fit.inconsistency[:2] == (0, 0)


def test_results_ignore_row_order_and_reference_and_follow_units():
    data = dz.load("glucose")
    scaled = data.assign(mean=10 * data["mean"] + 3, sd=10 * data["sd"])
    fit, other = (
        fit_network(data),
        fit_network(scaled.sample(frac=1, random_state=1), reference="acarbose"),
    )
    pair = "miglitol", "metformin"
    np.testing.assert_allclose(
        other.estimate_contrast(*pair), 10 * np.array(fit.estimate_contrast(*pair))
    )
    assert other.random_inconsistency == pytest.approx(fit.random_inconsistency)


def test_study_without_events_is_omitted_and_leaves_no_estimate():
    arms = {"study": list("aabb"), "treatment": ["placebo", "A", "placebo", "B"]}
    fit = fit_network(arms | {"events": [0, 3, 0, 0], "n": [20, 21, 22, 23]})
    assert (fit.corrected_studies, fit.omitted_studies) == (("a",), ("b",))
    assert fit.estimate_contrast("A", "placebo")[0] == pytest.approx(
        np.log(3.5 / 18.5 / (0.5 / 20.5))
    )
    assert np.isnan([*fit.estimate_contrast("B", "placebo"), fit.tau, fit.total.p_value]).all()
