"""The selection of reported estimands."""

import numpy as np
import pandas as pd
import pytest

import dpzoo as dz
from dpzoo.analysis.estimands.estimand_sets import build_estimand_set


def create_visit_table(times, **columns):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"subject": np.repeat(range(len(times)), times.shape[1]), "time": times.flat}
    )
    return data.assign(y=rng.normal(size=times.size), arm=data["subject"] % 2, **columns)


def test_estimand_time_defaults_to_last_common_visit():
    times = np.tile([0.0, 6, 12], (20, 1))
    times[0, -1] = 18.5
    assert (
        dz.Longitudinal(create_visit_table(times))
        .predictor.covariate_space.covariates["time"]
        .typical
        == 12
    )


def test_estimand_tracks_covariates_determined_by_time():
    data = create_visit_table(np.tile([0.0, 1, 2], (8, 1)), after=lambda d: 1.0 * (d["time"] > 0))
    model = dz.Longitudinal(data, random="1", fixed="after + arm:after")
    (estimand,) = build_estimand_set(model).primary_estimands
    assert estimand.title == "difference in mean at time 2 for arm: 1 vs 0"
    assert estimand.quantity.compute_design_row(model).tolist() == [0, 0, 1]
    assert (
        not build_estimand_set(model, {"time": 0})
        .primary_estimands[0]
        .quantity.compute_design_row(model)
        .any()
    )


def test_estimand_of_nonlinear_moderator_is_a_contrast():
    model = dz.BinaryMeta(dz.load("bcg"), fixed="log(latitude)")
    (estimand,) = build_estimand_set(model).primary_estimands
    assert estimand.title.endswith("latitude 55 vs 13")
    assert estimand.quantity.compute_design_row(model) == pytest.approx([0, np.log(55 / 13)])
