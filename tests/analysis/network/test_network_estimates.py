"""Contrasts, prediction intervals, ranks and absolute risks of a network."""

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error
from network_examples import create_complete_network
from scipy import special, stats

import dpzoo as dz
from dpzoo.analysis.network.geometry import NetworkGeometry
from dpzoo.analysis.network.ranking import Ranking


def test_contrasts_summarize_the_differences_of_draws_in_both_directions(smoking):
    table = dz.compare_treatments(smoking, prob=0.8).xs("normal", level="method")
    d = smoking.posterior["d"]
    assert len(table) == 12
    for (treatment, comparator), row in table.iterrows():
        draws = (d.sel(treatment=treatment) - d.sel(treatment=comparator)).to_numpy()
        quantiles = np.quantile(draws, [0.5, 0.1, 0.9])
        assert row[["median", "lower", "upper"]].tolist() == pytest.approx(quantiles)
        assert row[["ratio", "ratio_lower", "ratio_upper"]].tolist() == pytest.approx(
            np.exp(quantiles)
        )
        assert row[["mean", "p_greater"]].tolist() == pytest.approx(
            [draws.mean(), (draws > 0).mean()]
        )


def test_prediction_limits_cut_the_tails_of_the_exact_predictive_mixture(smoking):
    table = dz.compare_treatments(smoking).xs("normal", level="method")
    d, tau = smoking.posterior["d"], smoking.posterior["tau"].to_numpy()
    tolerance = 4 * np.sqrt(0.025 * 0.975 / tau.size)
    for (treatment, comparator), row in table.iterrows():
        draws = (d.sel(treatment=treatment) - d.sel(treatment=comparator)).to_numpy()
        for column, level in (("prediction_lower", 0.025), ("prediction_upper", 0.975)):
            assert stats.norm.cdf(row[column], draws, tau).mean() == pytest.approx(
                level, abs=tolerance
            )


def test_common_effect_has_no_prediction_interval(glucose):
    is_missing = dz.compare_treatments(glucose)["prediction_lower"].isna().groupby("method").mean()
    assert is_missing.to_dict() == {"common": 1, "normal": 0, "t": 0}


def test_fits_with_different_references_are_aligned_by_name(glucose):
    other = dz.model_of(glucose["normal"]).replace(reference="metformin").fit(seed=2)
    table = dz.compare_treatments({"a": glucose["normal"], "b": other})
    first, second = (table.xs(name, level="method") for name in "ab")
    mcse = np.hypot(first["mcse_mean"], second["mcse_mean"])
    assert ((first["mean"] - second["mean"]).abs() < 4.5 * mcse).all()


def test_ranks_match_the_published_smoking_results(smoking):
    """multinma's vignette, from 4,000 draws."""
    table = dz.rank_treatments(smoking, better="higher").xs("normal", level="method")
    assert list(table.index) == [
        "group counselling",
        "individual counselling",
        "self-help",
        "no contact",
    ]
    assert table["p_best"].tolist() == pytest.approx([0.71, 0.23, 0.06, 0], abs=0.035)
    assert table["mean_rank"].tolist() == pytest.approx([1.37, 1.93, 2.82, 3.88], abs=0.05)
    reversed_table = dz.rank_treatments(smoking, better="lower").xs("normal", level="method")
    assert (table["sucra"] + reversed_table["sucra"]).tolist() == pytest.approx([1] * 4)


def test_rank_summaries_of_known_draws():
    draws = np.array([[0, 1, 2]] * 6 + [[1, 2, 0]] * 4)
    ranking = Ranking.from_draws(draws, "lower")
    assert ranking.probabilities.tolist() == [[0.6, 0.4, 0], [0, 0.6, 0.4], [0.4, 0, 0.6]]
    assert ranking.sucra == pytest.approx([0.8, 0.3, 0.4])
    assert ranking.compute_intervals(0.95).tolist() == [[1, 1, 2], [2, 2, 3], [3, 1, 3]]


@pytest.mark.parametrize("function", ["rank_treatments", "plot_ranks"])
@pytest.mark.parametrize("better", [None, "best"])
def test_ranks_require_a_direction(function, better, smoking):
    with raises_input_error("invalid_better"):
        getattr(dz, function)(smoking, better=better)


def test_pairwise_trace_is_rejected(catheters):
    for function in (dz.compare_treatments, dz.split_nodes, dz.plot_network, dz.NetworkReport):
        with raises_input_error("not_a_network"):
            function(catheters)


def test_absolute_risks_apply_the_odds_ratio_to_the_reference_risk(smoking):
    data = dz.load("smoking").query("treatment == 'no contact'")
    log_ratio = np.median(smoking.posterior["d"].sel(treatment="self-help"))
    for specified, risk in ((None, (data["events"] / data["n"]).median()), (0.3, 0.3)):
        table = dz.findings(smoking, control_risk=specified).analysis.absolute_effects
        row = table.set_index("treatment").loc["self-help"]
        expected = 1000 * special.expit(special.logit(risk) + log_ratio)
        assert [row["per_1000"], row["difference"]] == pytest.approx(
            [expected, expected - 1000 * risk]
        )


def test_absolute_risks_of_hazard_ratios_are_at_the_median_follow_up():
    times, hazards = np.repeat([1.0, 2.0, 8.0], 2), np.tile([0.1, 0.05], 3)
    events = np.round(-1e5 * np.expm1(-hazards * times))
    data = {"study": list("aabbcc"), "treatment": ["placebo", "drug"] * 3, "events": events}
    trace = dz.NetworkMeta(data | {"n": [10**5] * 6, "time": times}, "common").fit(seed=1)
    table = dz.findings(trace).analysis.absolute_effects
    assert table["per_1000"].tolist() == pytest.approx(-1000 * np.expm1([-0.2, -0.1]), rel=1e-3)


def test_control_risk_is_rejected_for_means_and_outside_its_range(glucose, smoking):
    with raises_input_error("control_risk_not_applicable"):
        dz.findings(glucose, control_risk=0.1)
    with raises_input_error("invalid_control_risk"):
        dz.findings(smoking, control_risk=12)


def test_covariate_moves_only_the_contrasts_with_the_reference():
    data = create_complete_network("ABC", repeats=5)
    data["dose"] = data["study"].str[-1].astype(float)
    data["mean"] += 0.3 * data["dose"] * (data["treatment"] != "A")
    trace = dz.NetworkMeta(data, reference="A", fixed="I(dose)").fit(seed=1)
    low, typical, high = (
        dz.compare_treatments(trace, at=at)["mean"].droplevel("method")
        for at in ({"dose": 0}, None, {"dose": 4})
    )
    assert (high - low)["B", "A"] == pytest.approx(4 * float(trace.posterior["beta"].mean()))
    assert (high - low)["C", "B"] == pytest.approx(0, abs=1e-9)
    pd.testing.assert_series_equal(typical, (low + high) / 2)
    with raises_input_error("invalid_at"):
        dz.compare_treatments(trace, at={"dose": [0, 4]})
    findings = dz.findings(trace, at={"dose": 40})
    assert "findings.extrapolation" in [item.code for item in findings.diagnostics]


def test_geometry_counts_multi_arm_studies_and_repeated_treatments():
    geometry = NetworkGeometry(
        list("ABC"),
        ["three arms", "repeated B", "B and C"],
        treatment_of_arm=np.array([0, 1, 2, 0, 1, 1, 1, 2]),
        study_of_arm=np.array([0, 0, 0, 1, 1, 1, 2, 2]),
        arm_sizes=2 ** np.arange(8),
    )
    assert geometry.tabulate_comparisons().to_numpy().tolist() == [
        ["B", "A", 2, 1 + 2 + 8 + 16 + 32],
        ["C", "B", 2, 2 + 4 + 64 + 128],
        ["C", "A", 1, 1 + 4],
    ]
    assert geometry.tabulate_treatments()["participants"].tolist() == [9, 114, 132]
