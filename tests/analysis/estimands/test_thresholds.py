"""The probabilities of effects below and above a threshold."""

import math

import numpy as np
import pandas as pd
import pytest
from montecarlo import MAX_Z_SCORE
from scipy import stats

import dpzoo as dz
from dpzoo.analysis.estimands.estimand_sets import build_estimand_set
from dpzoo.analysis.estimands.thresholds import TailProbabilities, resolve_threshold
from dpzoo.analysis.findings.thresholds import format_tails
from dpzoo.models.errors import InputError

Y, SE = np.array([-0.3, 0.1, 0.2, 0.9, 0.4]), np.full(5, 0.3)


def test_probabilities_match_the_conjugate_posterior(conjugate):
    priors = {"mu0": "normal(0, 2)", "tau": 0.4}
    trace = dz.NormalLocation({"y": Y, "se": SE}, priors=priors).fit(seed=1)
    table = dz.compare(trace, threshold=0.5).droplevel("method")
    mean, sd = conjugate(Y, SE, 0.4, 2)
    for estimand, scale in (("pop_mean", sd), ("theta_new", math.hypot(sd, 0.4))):
        row = table.loc[estimand]
        assert abs(row.p_above - stats.norm.sf(0.5, mean, scale)) < MAX_Z_SCORE * row.mcse_p
        assert row.p_below + row.p_above == pytest.approx(1)
    assert table.index[table.p_above.notna()].tolist() == ["pop_mean", "theta_new"]


def test_threshold_is_on_the_reporting_scale(catheters):
    table = dz.compare(catheters, threshold=0.4)
    text = dz.findings(catheters, threshold=0.4).table.to_csv()
    for name, trace in catheters.items():
        expected = float((trace.posterior["pop_mean"] < math.log(0.4)).mean())
        assert table.loc[("pop_mean", name), "p_below"] == pytest.approx(expected)
        assert f"{expected:.2f} / " in text


def test_covariate_points_add_rows_and_skip_the_intercept(run_cli):
    arguments = "bcg --fixed latitude --at latitude=15,45 --effects normal --threshold 0.8"
    status, text = run_cli("fit", *arguments.split(), "--seed", 1, "--out", "out")
    assert status == 0 and "in a new trial at latitude 45 is below 0.8 with probability" in text
    table = pd.read_csv("out/summary.csv", index_col="estimand").dropna(subset="threshold")
    assert table.index.tolist() == [
        f"{name} at latitude {value}" for name in ("odds ratio", "theta_new") for value in (15, 45)
    ]
    posterior = dz.open_trace("out/normal.nc").posterior
    effect = posterior["pop_mean"] + 15 * posterior["beta"].squeeze()
    assert table["p_above"].iloc[0] == pytest.approx(float((effect > math.log(0.8)).mean()))


def test_later_fit_with_moderators_is_compared_at_typical_values():
    model = dz.BinaryMeta(dz.load("bcg"))
    fits = {"plain": model.sample(seed=1), "slope": model.replace(fixed="latitude").sample(seed=1)}
    table = dz.compare(fits, threshold=0.5)
    assert table.loc["pop_mean", "p_above"].isna().all()
    assert table.loc["pop_mean at typical values", "p_above"].between(0.1, 0.9).all()


def test_proportion_is_labelled_as_the_typical_study():
    fit = dz.OneArm(dz.load("vasospasm")).sample(seed=1)
    answer = " ".join(dz.findings(fit, threshold=0.8).answer)
    assert "the typical study's proportion is below 0.8" in answer


def test_longitudinal_threshold_applies_to_the_primary_estimand(orthodont):
    rows = dz.compare(orthodont, threshold=2, at={"time": 12}).dropna(subset="threshold")
    assert {name for name, _ in rows.index} == {
        "difference in mean at time 12 for sex: Male vs Female"
    }
    assert "Female is below 2 with" in " ".join(dz.findings(orthodont, threshold=2).answer)


@pytest.mark.parametrize(
    ("create_model", "valid", "invalid"),
    [
        (lambda: dz.BinaryMeta(dz.load("bcg")), 30, (0, -0.2, math.inf, "0.8", True)),
        (lambda: dz.BinaryMeta(dz.load("bcg"), measure="rd"), -0.01, (-1, 5)),
        (lambda: dz.OneArm(dz.load("vasospasm")), 0.8, (0, 1, 80)),
        (lambda: dz.NormalLocation({"y": Y, "se": SE}), -50, (math.nan, -math.inf)),
    ],
)
def test_values_outside_the_scale_are_rejected(create_model, valid, invalid):
    estimand_sets = [build_estimand_set(create_model())]
    assert resolve_threshold(estimand_sets, valid).value == valid
    for value in invalid:
        with pytest.raises(InputError) as error:
            resolve_threshold(estimand_sets, value)
        assert error.value.code == "invalid_threshold"


@pytest.mark.parametrize(
    ("p_below", "mcse", "expected"),
    [
        (0.7712, 0.005, ("0.77", "0.23")),
        (0.685, 0.005, ("0.69", "0.31")),
        (0.9931, 0.0009, ("0.993", "0.007")),
        (0.9931, 0.004, (">0.98", "<0.02")),
        (0, 0.0002, ("<0.001", ">0.999")),
        (0, 0.015, ("<0.03", ">0.97")),
    ],
)
def test_format_reflects_the_monte_carlo_error(p_below, mcse, expected):
    assert format_tails(TailProbabilities(p_below, 1 - p_below, mcse)) == expected


def test_no_draw_beyond_the_threshold_still_has_an_error(catheters):
    row = dz.compare(catheters, threshold=1000).loc[("pop_mean", "normal")]
    assert row.p_above == 0 and 2 * row.mcse_p == pytest.approx(3 / row.ess_tail)
