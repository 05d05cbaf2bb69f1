"""The checks of a network warn of planted faults, and not of their absence."""

import numpy as np
import pytest
from network_examples import create_complete_network, create_network, shift_arms

import dpzoo as dz
from dpzoo.analysis.network import checks
from dpzoo.analysis.network.consistency import adjust_p_values
from dpzoo.analysis.network.sensitivity import find_changed_conclusions


def find_warnings(data, *effects):
    fits = {name: dz.NetworkMeta(data, name, reference="A").sample(seed=1) for name in effects}
    network_checks = checks.NetworkChecks(fits)
    warnings = network_checks.collect_warnings()
    assert not network_checks.failures.messages
    assert all(map(str, warnings))
    return {item.code.removeprefix("network_checks."): item.fields for item in warnings}


def test_holm_adjustment_matches_r():
    """p.adjust(c(0.01, 0.04, 0.03, 0.005, 0.6), "holm")"""
    adjusted = adjust_p_values(np.array([0.01, 0.04, 0.03, 0.005, 0.6]))
    assert adjusted == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


def test_split_of_a_triangle_matches_buchers_comparison():
    data = create_complete_network("ABC")
    priors = {"d": "normal(0, 1000)"}
    trace = dz.NetworkMeta(data, "common", priors, reference="A").fit(seed=1)
    ab, ac, bc = data["mean"].diff()[1::2]
    table = dz.split_nodes(trace)
    row, mcse = table.loc["C", "A"], 1.25 * 0.2 / np.sqrt(4_000)  # of a median, from iid draws
    assert [row["direct"], row["indirect"]] == pytest.approx([ac, ab + bc], abs=4 * mcse)
    assert [row["direct_sd"], row["indirect_sd"]] == pytest.approx([0.02**0.5, 0.2], abs=4 * mcse)
    assert row["network"] == pytest.approx((2 * ac + ab + bc) / 3, abs=4 * mcse)
    assert table.equals(dz.split_nodes(trace)) and not table.equals(dz.split_nodes(trace, seed=2))


def test_consistent_network_has_no_warning():
    data = create_complete_network("ABCDEF", repeats=2, tau=0.1)
    assert find_warnings(data, "normal", "t") == {}


def test_inconsistent_comparison_is_named_first():
    data = shift_arms(create_complete_network("ABCDE", repeats=3), "B/D", "D", 1.0)
    warnings = find_warnings(data, "normal")
    assert warnings["inconsistent_split"]["comparisons"][0] == ("D", "B")
    assert warnings["inconsistent_split"]["split_count"] == 10


def test_inconsistency_under_a_common_effect_favours_unrelated_means():
    data = shift_arms(create_complete_network(repeats=3), "B/D", "D", 1.0)
    assert find_warnings(data, "common").keys() == {
        "inconsistent_split",
        "unrelated_means_fit_better",
        "poor_fit",
    }


def test_t_effects_name_the_outlying_study():
    data = shift_arms(create_complete_network(repeats=4, tau=0.1), "A/C 2", "C", 2.0)
    for effects in (["normal"], ["normal", "t"]):
        assert find_warnings(data, *effects)["outliers"]["studies"] == ("A/C 2",)


def test_tree_has_no_split_and_says_that_tau_rests_on_its_prior():
    data = create_network(["AB", "AC"], {"A": 0, "B": 1, "C": 2})
    trace = dz.NetworkMeta(data).fit(seed=1)
    table = dz.split_nodes(trace)
    assert table.empty and {"direct", "indirect", "network", "p_value"} <= set(table.columns)
    assert "tau_equals_prior" in find_warnings(data, "normal")


def test_unrelated_means_are_omitted_where_they_equal_the_consistency_model():
    """C is the baseline of every study, although the three-arm study closes a loop."""
    data = create_network(["AC", "BC"], dict.fromkeys("ABC", 0), repeats=3)
    data.loc[len(data)] = [data["study"][0], "B", data["mean"][0], 1, 100]
    analysis = dz.findings(dz.NetworkMeta(data, "common").fit(seed=1)).analysis
    assert len(analysis.node_splits)
    assert list(analysis.model_fit["method"]) == ["common", "normal", "t"]


def test_failed_check_becomes_a_warning(smoking, monkeypatch):
    def raise_error(*_):
        raise RuntimeError("injected")

    monkeypatch.setattr(checks, "fit_node_splits", raise_error)
    findings = dz.findings(smoking)
    assert "no disagreement" not in findings.text()
    assert [item.code for item in findings.diagnostics] == ["findings.step_failed"]


def test_sensitivity_finds_the_conclusion_that_depends_on_the_prior():
    """Each comparison has one study, so the posterior of tau is its prior."""
    data = create_network(["AB", "AC", "AD"], {"A": 0, "B": 0, "C": 1, "D": 9}, se=0.01)
    priors = {"tau": "halfnormal(0.3)", "d": "normal(0, 100)"}
    analysis = dz.findings(dz.NetworkMeta(data, priors=priors).fit(seed=1)).analysis
    original, narrow, wide = (analysis.prior_refits[f"halfnormal({s})"] for s in (0.3, 0.15, 0.6))
    assert analysis.summarize_tau(wide.fit)[0] == pytest.approx(0.6745 * 0.6, rel=0.1)
    assert find_changed_conclusions(original, narrow, 0.95) == []
    assert find_changed_conclusions(original, wide, 0.95) == ["C"]
