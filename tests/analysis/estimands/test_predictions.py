"""Predictions and contrasts, against direct computation from the draws."""

import numpy as np
import pytest
from input_errors import raises_input_error

import dpzoo as dz


@pytest.fixture(scope="module")
def latitude_fit():
    return dz.BinaryMeta(dz.load("bcg"), fixed="latitude + allocation").sample(seed=1)


def test_contrast_defaults_to_last_visit(orthodont):
    beta = orthodont["normal"].posterior["beta"].values
    arms = {"sex": "Male"}, {"sex": "Female"}
    for at, times in ((None, [14]), ({"time": [8, 11]}, [8, 11])):
        table = dz.contrast(orthodont["normal"], *arms, at=at)
        assert table.index.tolist() == [(time, "contrast", "normal") for time in times]
        expected = [beta[..., 0] + time * beta[..., 1] for time in times]
        assert table["mean"].tolist() == pytest.approx([draws.mean() for draws in expected])
        assert table["upper"].tolist() == pytest.approx(np.quantile(expected, 0.975, axis=(1, 2)))


def test_contrast_matches_least_squares_lines(orthodont):
    """With every subject seen at the same times, the mixed model's estimate is least squares."""
    data = dz.load("orthodont")
    lines = {sex: np.polyfit(rows["time"], rows["y"], 1) for sex, rows in data.groupby("sex")}
    row = dz.contrast(orthodont["normal"], {"sex": "Male"}, {"sex": "Female"}).iloc[0]
    assert abs(row["mean"] - np.polyval(lines["Male"] - lines["Female"], 14)) < 4 * row["mcse_mean"]


def test_predict_uses_typical_values_for_omitted_covariates(latitude_fit):
    data, values = dz.load("bcg"), latitude_fit.posterior
    proportions = data["allocation"].value_counts(normalize=True)[["random", "systematic"]]
    table = dz.predict(latitude_fit, at={"latitude": [15, 45]}).droplevel("method")
    for variable in ("pop_mean", "theta_new"):
        draws = values[variable] + values["beta"] @ [45, *proportions]
        assert table.loc[(45, variable), "ratio"] == pytest.approx(np.exp(np.median(draws)))
    at_mean = values["pop_mean"] + values["beta"] @ [data["latitude"].mean(), 1, 0]
    row = dz.predict(latitude_fit, {"allocation": "random"}).iloc[0]
    assert row["mean"] == pytest.approx(at_mean.mean())


def test_predict_is_invariant_to_moderator_origin_and_unit():
    data = dz.load("teacher")
    rows = [
        dz.predict(model.sample(seed=1), {"weeks": at}).iloc[0]
        for model, at in (
            (dz.NormalLocation(data, fixed="weeks"), 2),
            (dz.NormalLocation(data.assign(weeks=7 * data["weeks"] + 1990), fixed="weeks"), 2004),
        )
    ]
    for moment in ("mean", "sd"):
        error = np.hypot(*(row[f"mcse_{moment}"] for row in rows))
        assert abs(rows[0][moment] - rows[1][moment]) < 4 * error


def test_predict_notes_extrapolation(latitude_fit):
    notes = dz.predict(latitude_fit, {"latitude": [30, 80]}).xs("pop_mean", level="estimand")[
        "note"
    ]
    assert ["extrapolation" in note for note in notes] == [False, True]
    assert "from 13 to 55" in " ".join(dz.findings(latitude_fit, at={"latitude": 80}).warnings)


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ({"lattitude": 3}, "did you mean 'latitude'"),
        ({"allocation": "Random"}, "choose from alternate, random, systematic"),
        ({"latitude": "north"}, "takes a number"),
        ({"latitude": np.nan}, "takes a number"),
        ({"latitude": []}, "1 to 1,000 combinations"),
    ],
)
def test_predict_rejects_invalid_covariate_values(latitude_fit, at, message):
    with pytest.raises(dz.InputError, match=message):
        dz.predict(latitude_fit, at)


def test_contrast_rejects_identical_or_conflicting_points(latitude_fit):
    with raises_input_error("empty_contrast"):
        dz.contrast(latitude_fit, {"latitude": 20}, {"latitude": "20"})
    with raises_input_error("contrasted_covariate_in_at"):
        dz.contrast(latitude_fit, {"latitude": 20}, {"latitude": 30}, at={"latitude": 1})
