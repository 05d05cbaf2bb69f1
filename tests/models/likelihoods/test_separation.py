"""Data that give a coefficient no finite estimate give a warning, and other data give none."""

import numpy as np
import pandas as pd
import pytest

import dpzoo as dz


def make_visits(outcome, subject_count=40):
    rng = np.random.default_rng(1)
    subject, time = np.divmod(np.arange(4 * subject_count), 4)
    data = pd.DataFrame({"subject": subject, "time": time, "dose": rng.normal(size=len(time))})
    data["arm"] = np.array(["a", "b"])[subject % 2]
    noise = rng.integers(2, size=len(data))
    return data.assign(y=np.asarray(outcome(data, noise), int))


def get_warnings(model):
    return [(warning.code, warning.fields) for warning in model.likelihood.warnings]


def get_separated_terms(model):
    return dict(get_warnings(model)).get("model.separation", {}).get("terms", [])


@pytest.mark.parametrize(
    "family, outcome, code, fields",
    [
        ("binary", lambda d, noise: 0 * noise, "visits_on_boundary", {"all_events": False}),
        ("count", lambda d, noise: 0 * noise, "visits_on_boundary", {"all_events": False}),
        ("binary", lambda d, noise: 0 * noise + 1, "visits_on_boundary", {"all_events": True}),
        ("binary", lambda d, noise: noise * (d.arm == "a"), "separation", {"terms": ["arm: b"]}),
        (
            "binary",
            lambda d, noise: noise | (d.arm == "a"),
            "separation",
            {"terms": ["intercept", "arm: b"]},
        ),
        ("count", lambda d, noise: 3 * noise * (d.arm == "a"), "separation", {"terms": ["arm: b"]}),
        ("count", lambda d, noise: 2 * noise * (d.time == 0), "separation", {"terms": ["time"]}),
        (
            "binary",
            lambda d, noise: d.time > d.subject % 5 - 1,
            "separation_within_subjects",
            {"has_changes": True},
        ),
        (
            "binary",
            lambda d, noise: d.subject % 3 == 0,
            "separation_within_subjects",
            {"has_changes": False},
        ),
    ],
)
def test_separated_visits_give_warning(family, outcome, code, fields):
    model = dz.Longitudinal(make_visits(outcome), fixed="arm + dose", family=family)
    assert get_warnings(model) == [(f"model.{code}", fields)]


@pytest.mark.parametrize(
    "outcome, term",
    [
        (lambda d, noise: d.arm == "a", "arm: b"),
        (lambda d, noise: d.dose > 0.2, "dose"),
        (lambda d, noise: d.time > 1, "time"),
    ],
)
def test_complete_separation_names_term(outcome, term):
    model = dz.Longitudinal(make_visits(outcome), fixed="arm + dose", family="binary")
    assert term in get_separated_terms(model)


@pytest.mark.parametrize("family", ["binary", "count"])
@pytest.mark.parametrize("subject_count", [40, 1500])
def test_one_event_in_a_group_bounds_its_coefficient(family, subject_count):
    data = make_visits(lambda d, noise: noise * (d.arm == "a"), subject_count)
    assert "arm: b" in get_separated_terms(dz.Longitudinal(data, fixed="arm + dose", family=family))
    data.loc[5, "y"] = 1
    assert not get_warnings(dz.Longitudinal(data, fixed="arm + dose", family=family))


def test_findings_show_warning_for_repeated_measures():
    model = dz.Longitudinal(make_visits(lambda d, noise: d.arm == "a"), fixed="arm")
    warnings = dz.findings(model.sample(seed=1, draws=100, chains=2)).warnings
    assert any("(separation)" in warning for warning in warnings)


@pytest.mark.parametrize(
    "treated, control, measures",
    [
        ([0, 0, 0], [3, 1, 0], {"or", "rr"}),
        ([0, 0, 0], [0, 0, 0], {"or", "rr"}),
        ([20, 20, 20], [3, 1, 5], {"or"}),
        ([20, 20, 20], [0, 0, 0], {"or", "rr", "rd"}),
        ([0, 2, 0], [3, 0, 1], set()),
    ],
)
@pytest.mark.parametrize("measure", ["or", "rr", "rd"])
def test_separated_subgroup_of_trials_gives_warning(treated, control, measures, measure):
    data = {"events_t": [4, 6, 2, *treated], "events_c": [5, 3, 7, *control]}
    data |= {"n_t": [20] * 6, "n_c": [20] * 6, "region": list("aaabbb")}
    terms = get_separated_terms(dz.BinaryMeta(data, fixed="region", measure=measure))
    assert (terms == ["region: b"]) == (measure in measures)


def test_separated_subgroup_of_single_arms_gives_warning():
    data = {"events": [4, 6, 2, 0, 0, 0], "n": [20] * 6, "region": list("aaabbb")}
    assert get_separated_terms(dz.OneArm(data, fixed="region")) == ["region: b"]
    assert not get_warnings(dz.OneArm(data))


def test_published_data_give_no_warning():
    assert not get_warnings(dz.BinaryMeta(dz.load("bcg"), fixed="allocation + latitude"))
    assert not get_warnings(dz.Longitudinal(dz.load("epilepsy"), family="count"))
