"""The content and layout of the forest plot."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from plot_helpers import QUANTILE_LEVELS, get_svg_texts, sample_short_chains

import dpzoo as dz


def get_table_rows(figure):
    """Return a forest plot's rows of text, from the top down."""
    lines = {}
    for text in figure.texts:
        lines.setdefault(text.get_position()[1], []).append(text.get_text())
    return [lines[y] for y in sorted(lines)]


def get_collections(figure, shape):
    return [
        collection for collection in figure.axes[0].collections if collection.get_gid() == shape
    ]


def get_x_extents(collection):
    return [
        [path.vertices[:, 0].min(), path.vertices[:, 0].max()] for path in collection.get_paths()
    ]


def test_forest_draws_posterior_intervals_on_odds_ratio_axis(catheters):
    figure, posterior = dz.plot_forest(catheters), catheters["dp"].posterior
    (axes,) = figure.axes
    shrunken = axes.collections[axes.collections.index(*get_collections(figure, "^")) - 1]
    assert get_x_extents(shrunken) == pytest.approx(
        np.quantile(posterior["theta"], QUANTILE_LEVELS, axis=(0, 1)).T
    )
    for shape, variable in (("diamond", "pop_mean"), ("bar", "theta_new")):
        bounds = np.quantile(posterior[variable], QUANTILE_LEVELS)
        assert get_x_extents(get_collections(figure, shape)[1])[0] == pytest.approx(bounds)
    tick_values = [float(label.get_text()) for label in axes.get_xticklabels()]
    assert np.log(tick_values) == pytest.approx(axes.get_xticks())
    assert "0.5 added for display only" in " ".join(get_svg_texts(figure))
    assert next(row for row in get_table_rows(figure) if row[0] == "Yucel 2004")[-1] == "no events"


def test_forest_lists_arm_data_and_sizes_squares_by_weight():
    bcg = sample_short_chains(dz.BinaryMeta(dz.load("bcg")))
    figure = dz.plot_forest(bcg, shrunken=False, favours=("Favours BCG", "Favours none"))
    rows = get_table_rows(figure)[1:14]
    assert rows[0][:3] == ["Aronson 1948", "4/123", "11/139"]
    assert rows[0][4:] == ["0.39", "(0.12 to 1.26)"]
    weights = np.array([float(row[3].rstrip("%")) for row in rows])
    (squares,) = get_collections(figure, "s")
    assert 100 * squares.get_sizes() / squares.get_sizes().sum() == pytest.approx(weights, abs=0.05)
    left, right = figure.axes[0].texts
    assert "Favours BCG" in left.get_text() and "Favours none" in right.get_text()
    assert left.get_window_extent().x1 < figure.axes[0].transData.transform((0, 0))[0]


def test_subgroup_lists_its_trials_and_pooled_effect():
    trials = dz.load("bcg")
    fit = sample_short_chains(dz.BinaryMeta(trials, fixed="allocation"))
    figure = dz.plot_forest(fit, shrunken=False)
    names = [line[0] for line in get_table_rows(figure)]
    start = names.index("Allocation: random")
    assert names[start + 1 : start + 8] == list(trials.query("allocation == 'random'")["study"])
    random = fit.posterior["pop_mean"] + fit.posterior["beta"][..., 0]
    assert get_x_extents(*get_collections(figure, "diamond"))[1] == pytest.approx(
        np.quantile(random, QUANTILE_LEVELS)
    )


def test_rows_of_a_study_are_adjacent():
    data = {"study": [*"abcabc"], "y": [1, 2, 3, 4, 5, 6], "se": [1] * 6}
    rows = get_table_rows(dz.plot_forest(sample_short_chains(dz.NormalLocation(data))))[1:7]
    assert [row[0] for row in rows] == ["a", "", "b", "", "c", ""]
    assert [float(row[2]) for row in rows] == [1, 4, 2, 5, 3, 6]


def test_weights_come_from_the_named_fit():
    model = dz.NormalLocation(dz.load("cdp"))
    fits = {
        effects: sample_short_chains(model.replace(effects=effects)) for effects in ("normal", "t")
    }
    normal, t = (get_table_rows(dz.plot_forest(fits, weights_of=effects))[3] for effects in fits)
    assert t[0] == "Bonavita 1983" and float(t[1][:-1]) < 0.7 * float(normal[1][:-1])
    assert get_table_rows(dz.plot_forest(fits, narrow=True))[3] == [t[0], *t[2:]]


def test_risk_differences_have_wald_intervals():
    fit = sample_short_chains(dz.BinaryMeta(dz.load("bcg"), measure="rd"))
    p, q = 180 / 1541, 372 / 1451
    half_width = 1.959964 * np.sqrt(p * (1 - p) / 1541 + q * (1 - q) / 1451)
    assert get_x_extents(dz.plot_forest(fit).axes[0].collections[0])[5] == pytest.approx(
        [p - q - half_width, p - q + half_width]
    )


def test_text_does_not_overlap_with_136_trials():
    figure = dz.plot_forest(dz.BinaryMeta(dz.load("nicotine")).sample(seed=1, draws=50))
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in figure.texts if text.get_text()]
    assert len(boxes) > 6 * 136 and all(box.count_overlaps(boxes) == 1 for box in boxes[::7])
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)
