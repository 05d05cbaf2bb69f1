"""The plots of longitudinal fits."""

import matplotlib as mpl
import numpy as np
import pytest
from montecarlo import compute_mean_error
from plot_helpers import sample_short_chains

import dpzoo as dz


def test_arm_curve_matches_least_squares_line(orthodont):
    """In a balanced design the generalised and ordinary least-squares lines coincide."""
    lines = dz.plot_curves(orthodont["normal"]).axes[0].lines
    for index, (_, rows) in enumerate(dz.load("orthodont").groupby("sex")):
        (time, curve), means = lines[2 * index].get_data(), lines[2 * index + 1].get_ydata()
        line = np.polyval(np.polyfit(rows["time"], rows["y"], 1), time)
        assert curve == pytest.approx(line, abs=0.1)
        assert means == pytest.approx(rows.groupby("time")["y"].mean().to_numpy())


def test_subjects_are_colored_by_cluster():
    fit = sample_short_chains(dz.Longitudinal(dz.load("orthodont"), "dp"))
    (panel,) = dz.plot_curves(fit).axes
    groups = [c for c in panel.collections if isinstance(c, mpl.collections.LineCollection)]
    assert sum(len(group.get_segments()) for group in groups) == 27
    assert len(groups[0].get_segments()) == (dz.clustering(fit).partition == 1).sum()
    assert len({tuple(group.get_color()[0]) for group in groups}) == len(groups) > 1


def test_subject_panel_shows_data_and_fitted_line(orthodont):
    (panel,) = dz.plot_subjects(orthodont["dp"], ["M02"]).axes
    rows, posterior = dz.load("orthodont").query("subject == 'M02'"), orthodont["dp"].posterior
    subject_coefs = posterior["theta"].sel(subject="M02").values + posterior["beta"].values
    first_visit = subject_coefs @ [1, 8]
    assert panel.lines[0].get_ydata() == pytest.approx(rows["y"].to_numpy())
    thinning_error = compute_mean_error(first_visit[:, ::3])
    assert abs(panel.lines[1].get_ydata()[0] - first_visit.mean()) < 4 * thinning_error
