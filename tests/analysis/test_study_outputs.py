"""The tables, figures and report of a simulation study."""

import re
import shutil
import subprocess
from functools import partial

import pandas as pd
import pytest
from input_errors import raises_input_error
from toy_study import build_toy_study, run_toy_study, sample_posterior, z_posterior

import dpzoo as dz
from dpzoo.analysis.formatting.output import format_latex_table, format_markdown_table
from dpzoo.analysis.plots.study_curves import plot_performance_curves
from dpzoo.analysis.plots.study_nested_loop import plot_nested_loop
from dpzoo.analysis.plots.study_zip import plot_zip
from dpzoo.analysis.studies.tables import build_summary_table, format_measures
from dpzoo.analysis.studies.terminal import format_results


def test_report_is_complete_and_escapes_user_text(tmp_path):
    def fail_intermittently(data, seed):
        if data["y"][0] > 1:
            raise ValueError("<img src=x>")
        return sample_posterior(data, seed)

    name = "=<b>$x_$</b>"
    run_toy_study(
        build_toy_study(methods={"z": sample_posterior, name: fail_intermittently}, title="<i>"),
        tmp_path,
        report=True,
    )
    page = (tmp_path / "report.html").read_text()
    figures = ("power", "alci", "var_ratio", "bias", "rmse", "coverage", "zip")
    assert re.findall(r'src="(.{5})', page) == ["data:"] * len(figures)
    assert all((tmp_path / f"{figure}.pdf").read_bytes()[:4] == b"%PDF" for figure in figures)
    assert not re.search("<b>|<i>|<img src=x", page)
    assert re.search(r"\d+ of 80 fits failed", page)
    assert f"'{name}" in (tmp_path / "summary.csv").read_text()


def test_zip_plot_includes_every_method():
    methods = {f"m{k}": partial(z_posterior, widen=k) for k in range(1, 8)}
    figure = plot_zip(run_toy_study(build_toy_study(methods=methods, replicates=5)))
    assert {axes.get_title("left").split()[0] for axes in figure.axes} == set(methods)


def test_latex_summary_has_captioned_pages_and_compiles(tmp_path):
    methods = {"z_1 & 5%": z_posterior, "α^2": sample_posterior}
    study = build_toy_study(
        data={"n": range(2, 22), "shift": 0.5}, methods=methods, replicates=3, title="#1"
    )
    run_toy_study(study, tmp_path)
    text = (tmp_path / "summary.tex").read_text()
    assert text.count(r"\caption{\#1: mean") == text.count("MCSE") == 2
    assert text.count(r"z\_1 \& 5\%") == 20
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        r"\begin{document}\input{summary}\input{contrasts}\end{document}"
    )
    arguments = ["pdflatex", "-halt-on-error", "paper"]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0 and not re.search("Overfull|too large", process.stdout)


def test_curves_plot_summary_values_sorted_by_n():
    results = run_toy_study(build_toy_study(data={"n": [20, 5], "shift": [0, 1]}))
    figure = plot_performance_curves(results.summary, "alci", results.varying_keys, results.methods)
    assert [axes.get_title("left") for axes in figure.axes] == [
        "mean\nshift = 0",
        "mean\nshift = 1",
    ]
    expected = results.summary.query("shift == 1").sort_values("n")[["n", "alci"]]
    assert figure.axes[1].lines[0].get_xydata().tolist() == expected.values.tolist()


def test_rounding_follows_mcse_in_any_unit():
    frame = pd.DataFrame(
        {"estimand": ["a", "b"], "bias": [1.2345e-3, 1234.5], "bias_mcse": [5e-5, 50]}
    )
    assert format_measures(frame, [], ["bias"])["bias"].tolist() == [
        "0.00123 (0.00005)",
        "1234 (50)",
    ]


def test_markdown_and_latex_escape_text():
    table = pd.DataFrame(
        {"pop_mean": ["[a|b] 5% & \\x_", "<c>"], "bias": ["-0.1 (0.2)", "0.3 (0.1)"]}
    )
    assert format_markdown_table(table).splitlines()[:3] == [
        "| pop_mean | bias |",
        "|---|--:|",
        r"| \[a\|b\] 5% \& \\x\_ | -0.1 (0.2) |",
    ]
    assert r"{[}a\textbar{}b{]} 5\% \& \textbackslash{}x\_ & $-$0.1 (0.2) \\" in format_latex_table(
        table
    )


def test_every_output_of_power_states_the_rule_and_names_the_type1_error(tmp_path):
    study = build_toy_study(
        data={"n": [5, 20], "shift": [0, 0.5]},
        methods={"z": z_posterior, "draws": sample_posterior},
    )
    results = run_toy_study(study, tmp_path, report=True)
    rule = "above 0.95, one-sided"
    for name in ("summary", "contrasts"):
        for suffix in ("csv", "md", "tex"):
            text = (tmp_path / f"{name}.{suffix}").read_text()
            assert rule in text and "ype I error" in text
    captions = re.findall("<figcaption>(.*?)<", (tmp_path / "report.html").read_text())
    assert [rule in caption for caption in captions if re.search("power|meet", caption)] == [
        True
    ] * 4
    assert " ".join(format_results(results).split()).count(rule) == 3
    assert all((tmp_path / f"{name}.png").exists() for name in ("type1_error", "nested_loop"))
    figure = plot_performance_curves(
        results.summary, "power", results.varying_keys, results.methods, note=rule
    )
    assert rule in figure.get_supxlabel()
    assert ["type I error" in axes.get_title("left") for axes in figure.axes] == [True, False]


@pytest.mark.parametrize(
    "direction, expected",
    [
        ("greater", [True, True, False]),
        ("less", [False, True, True]),
        ("two-sided", [False, True, False]),
    ],
)
def test_type1_error_is_at_the_null_and_on_its_wrong_side(direction, expected):
    data, decision = {"n": 5, "shift": [0, 0.2, 0.4]}, {"null": 0.2, "direction": direction}
    results = run_toy_study(build_toy_study(data=data, decision=decision, replicates=3))
    table = build_summary_table(results)
    assert (results.summary["power_type"] == "type I error").tolist() == expected
    assert (table["type I error"] != "").tolist() == (table["power"] == "").tolist() == expected


def build_ratio_table(ratios, mcse):
    keys = {"n": [10, 10, 20, 20], "method": ["a", "b"] * 2, "estimand": "mean", "power_type": ""}
    return pd.DataFrame(keys | {"var_ratio": ratios, "var_ratio_mcse": mcse})


def test_error_bars_of_different_methods_do_not_overlap():
    figure = plot_performance_curves(build_ratio_table(2.0, 0.1), "var_ratio", ["n"], ["a", "b"])
    [axes] = figure.axes
    first, second = (
        bars.get_transform().transform(bars.get_segments()[0])[0, 0] for bars in axes.collections
    )
    assert axes.bbox.x0 < first < second - 3 and second < axes.bbox.x1


@pytest.mark.parametrize(("ratios", "mcse"), [([0.93, 0.98] * 2, 0.03), ([2, 12] * 2, 1.5)])
def test_logarithmic_axis_has_tick_at_one_and_contains_error_bars(ratios, mcse):
    table = build_ratio_table(ratios, mcse)
    [axes] = plot_performance_curves(table, "var_ratio", ["n"], ["a", "b"], line=1, log=True).axes
    low, high = axes.get_ylim()
    ends = [y for bars in axes.collections for segment in bars.get_segments() for _, y in segment]
    assert 0.1 < low < min(ends) and max(ends) < high
    assert "1" in [label.get_text() for label in axes.get_yticklabels()]


def test_estimand_has_panels_only_for_its_own_scenarios():
    rows = [("mean", n, "") for n in (10, 40)] + [(name, 20, "dose") for name in ("mean", "beta")]
    table = pd.DataFrame(rows, columns=["estimand", "n", "moderator"])
    table = table.assign(method="a", power_type="", bias=0.1, bias_mcse=0.01)
    panels = plot_performance_curves(table, "bias", ["n", "moderator"], ["a"]).axes
    titles = [axes.get_title("left") for axes in panels]
    assert titles == ["mean", "mean\nmoderator = dose", "beta\nmoderator = dose"]
    assert len({axes.get_xlim() for axes in panels}) == 1


def test_nested_loop_orders_scenarios_with_n_innermost():
    results = run_toy_study(build_toy_study(data={"n": [20, 5, 10], "shift": [1, 0]}, replicates=4))
    figure = plot_nested_loop(results, "mean", "the rule")
    expected = results.summary.sort_values(["shift", "n"])
    for axes, measure in zip(figure.axes, ("bias", "rmse", "coverage", "power"), strict=False):
        assert axes.lines[0].get_ydata()[::2].tolist() == expected[measure].tolist()
    assert [text.get_text() for text in figure.axes[-1].texts] == ["shift: 0, 1", "n: 5, 10, 20"]
    assert "the rule" in figure.get_supxlabel()


def test_single_trial_is_a_scenario_with_the_exact_designs_power():
    data = {"n": 1, "mean": 0.6, "tau": 0, "arm_size": 100, "baseline_risk": 0.4}
    methods = {"bayes": {"effects": "common"}, "wald": {"estimator": "common"}}
    study = dz.Study(
        model="binary_meta", data=data, methods=methods, replicates=150, estimands=["pop_mean"]
    )
    summary = run_toy_study(study).summary
    treated = study.scenarios[0].design.arm_rates[0]
    expected = dz.TrialDesign(100, 100, threshold=0.95).compute_power(treated, 0.4)
    assert (abs(summary["power"] - expected) < 4 * summary["power_mcse"]).all()
    assert not summary["failed"].any()
    for method in ({"effects": "normal"}, {"estimator": "reml"}):
        with raises_input_error("method_rejects_data", "common"):
            run_toy_study(study.replace(methods={"random": method}))
