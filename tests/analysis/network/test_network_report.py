"""The figures, the page and the files of a network."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from input_errors import raises_input_error
from network_examples import create_complete_network, create_network
from plot_helpers import get_svg_texts

import dpzoo as dz
from dpzoo.analysis.network.tables import (
    SPLIT_COVARIATE_TEXT,
    build_estimates_table,
    build_split_table,
)

SPECIAL_NAMES = ["=1+1", "<b>x</b> & y", r"$5 or \$ 10$", "{0} 50%"]


def assert_legible(figure):
    """Assert that every text is large enough and inside the figure, and that none overlap."""
    figure.draw_without_rendering()
    texts = [text for owner in (figure, *figure.axes) for text in owner.texts if text.get_text()]
    assert min(text.get_fontsize() for text in texts) >= 6
    for text in texts:
        assert figure.bbox.padded(1).count_contains(text.get_window_extent().corners()) == 4, text
    boxes = [
        (text, text.get_window_extent().padded(-2)) for text in texts if not text.get_rotation()
    ]
    for (first, first_box), (second, second_box) in combinations(boxes, 2):
        assert not first_box.overlaps(second_box), (first, second)


@pytest.mark.parametrize("count", [2, 9, 40])
def test_figures_name_every_treatment_legibly(count):
    names = [f"Cognitive therapy with drug {index}" for index in range(count)]
    pairs = [(names[0], name) for name in names[1:]] + list(zip(names[1:], names[2:], strict=False))
    data = create_network(pairs, dict(zip(names, np.linspace(0, 2, count), strict=True)), repeats=2)
    fit = dz.NetworkMeta(data).sample(seed=1, draws=200)
    figures = [
        dz.plot_network(fit),
        dz.plot_league(fit),
        dz.plot_ranks(fit, "lower"),
        dz.plot_forest(fit),
    ]
    for figure in figures:
        assert_legible(figure)
        assert figure.get_size_inches().max() < 11
        text = " ".join(get_svg_texts(figure))
        assert all(name in text for name in names)


def test_league_cell_is_the_column_against_the_row(smoking):
    texts = dz.plot_league(smoking, better="higher").axes[0].texts
    position = {text.get_text(): text.get_position() for text in texts}
    table = dz.compare_treatments(smoking)
    ratio = table.loc[("individual counselling", "no contact", "normal"), "ratio"]
    x, y = position[f"{ratio:.2f}"]
    assert position["individual counselling"][0] < x < position["self-help"][0]
    assert y == pytest.approx(position["no contact"][1], abs=8)


def test_forest_takes_another_comparator_and_labels_its_sides(smoking):
    figure = dz.plot_forest(smoking, comparator="self-help", better="higher")
    assert {"Against self-help", "no contact", "← Favours self-help"} <= set(get_svg_texts(figure))
    assert not any("Favours" in text for text in get_svg_texts(dz.plot_forest(smoking)))
    with raises_input_error("unknown_treatment"):
        dz.plot_forest(smoking, comparator="self help!")


def test_graph_needs_no_fit_and_ignores_the_order_of_rows():
    data = dz.load("glucose")
    figures = [dz.plot_network(dz.NetworkMeta(rows)) for rows in (data, data[::-1])]
    assert get_svg_texts(figures[0]) == get_svg_texts(figures[1])


def test_report_writes_the_tables_of_the_public_functions(glucose, tmp_path):
    report = dz.Report(glucose, better="lower")
    assert isinstance(report, dz.NetworkReport)
    page = BeautifulSoup(report.write(tmp_path).read_text(), "html.parser")
    expected_tables = {
        "league": dz.compare_treatments(glucose),
        "ranks": dz.rank_treatments(glucose, "lower"),
        "node_splits": dz.split_nodes(glucose).sort_values("p_value", kind="stable"),
    }
    for name, expected in expected_tables.items():
        actual = pd.read_csv(tmp_path / f"{name}.csv")
        pd.testing.assert_frame_equal(actual, expected.reset_index(), check_dtype=False)
    # netmeta 3.2-0, whose contrasts are rounded.
    frequentist = pd.read_csv(tmp_path / "frequentist.csv", index_col=[0, 1, 2])
    row = frequentist.loc["metformin", "placebo", "random"]
    assert [row["estimate"], row["se"]] == pytest.approx([-1.1268, 0.1543], abs=0.002)
    links = [link["href"] for link in page.select(".files a")]
    assert len(links) == 12 and all((tmp_path / link).stat().st_size for link in links)
    assert dz.findings(tmp_path / "normal.nc").answer[0] == dz.findings(glucose).answer[0]


def test_user_text_stays_text(tmp_path):
    data = create_complete_network(SPECIAL_NAMES, repeats=2)
    trace = dz.NetworkMeta(data, reference=SPECIAL_NAMES[2]).fit(seed=1)
    path = dz.Report([trace], title="<i>title</i>", better="lower").write(tmp_path)
    page = BeautifulSoup(path.read_text(), "html.parser")
    assert not page.select("b, i") and all(name in page.text for name in SPECIAL_NAMES)
    for figure in (dz.plot_network(trace), dz.plot_league(trace), dz.plot_ranks(trace, "lower")):
        assert set(SPECIAL_NAMES) <= set(get_svg_texts(figure))
    for table in tmp_path.glob("*.csv"):
        assert not pd.read_csv(table, dtype=str).stack().str.startswith("=").any(), table.name


def test_pairwise_report_is_still_a_report(catheters):
    assert type(dz.Report(traces=catheters)) is dz.Report
    assert pickle.loads(pickle.dumps(dz.findings)) is dz.findings


def test_frequentist_column_has_a_common_effect_if_tau_is_not_estimable():
    data = create_network(["AB", "AC"], {"A": 0, "B": 1, "C": 2})
    analysis = dz.findings(dz.NetworkMeta(data).sample(seed=1, draws=200)).analysis
    table, caption = build_estimates_table(analysis)
    assert table["frequentist"].iloc[-1] == "" and "Frequentist: a common effect" in caption


def test_at_is_stated_only_for_the_results_that_it_applies_to():
    data = create_complete_network(repeats=3)
    data["age"] = 50.0 + pd.factorize(data["study"])[0] % 5
    models = {"unadjusted": dz.NetworkMeta(data), "adjusted": dz.NetworkMeta(data, fixed="age")}
    fits = {name: model.sample(seed=1) for name, model in models.items()}
    findings = dz.findings(fits, at={"age": 70})
    assert "findings.extrapolation" in [item.code for item in findings.diagnostics]
    assert "age = 70" not in findings.answer[0]
    assert "age = 70" in build_estimates_table(findings.analysis, all_fits=True).caption
    adjusted = dz.findings(fits["adjusted"], at={"age": 54})
    assert SPLIT_COVARIATE_TEXT in build_split_table(adjusted.analysis).caption
