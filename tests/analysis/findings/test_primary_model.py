"""The first fit is the primary model in every output, whatever the data."""

import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.text import Text

import dpzoo as dz
from dpzoo.analysis.diagnostics.heterogeneity import compute_row_weights


@pytest.fixture(scope="module")
def outlier_fits():
    """Two one-sided outliers, which t effects predict far better than normal effects do."""
    data = {"y": [*np.linspace(-0.1, 0.1, 14), 2.0, 2.1], "se": np.full(16, 0.1)}
    data["study"] = [*"abcdefghijklmn", "Far", "Farther"]
    return {name: dz.NormalLocation(data, name).sample(seed=1) for name in ("normal", "t")}


@pytest.fixture(scope="module")
def moderator_fits():
    trials = dz.load("bcg")
    formulas = {"unadjusted": None, "adjusted": "latitude"}
    return {
        name: dz.BinaryMeta(trials, fixed=formula).sample(seed=1)
        for name, formula in formulas.items()
    }


@pytest.mark.parametrize("order", [("normal", "t"), ("t", "normal")])
def test_answer_is_that_of_the_first_fit(outlier_fits, order):
    findings = dz.findings({name: outlier_fits[name] for name in order})
    assert findings.primary == order[0]
    assert findings.answer[:2] == dz.findings(outlier_fits[order[0]]).answer
    comparison = findings.answer[-1]
    assert f"that with {order[1]} effects is a sensitivity analysis" in comparison
    assert "The models differ" in comparison
    assert "Far (weight 0." in comparison and "Farther (weight 0." in comparison


def test_report_uses_the_first_fit_in_figures_and_methods(outlier_fits):
    page = dz.Report(outlier_fits).page
    labels = " ".join(text.get_text() for text in page._named_figures["forest"].findobj(Text))
    assert "are with normal effects" in " ".join(labels.split())
    heading = BeautifulSoup(page.render_html(), "html.parser").find("h2", string="Methods")
    assert "The primary model is the one with normal effects" in heading.find_next("p").text


def test_sensitivity_separates_the_primary_model(outlier_fits):
    sentences = dz.sensitivity(
        outlier_fits, leave_out=False, seed=1, simulation_mode=True
    ).sentences
    assert sentences[0].startswith("The primary model is the one with normal effects")
    assert sentences[1].startswith("Over the refits with normal effects")
    assert sentences[2].startswith("Over the other models' refits")


def test_effects_option_sets_the_primary_model(run_cli):
    status, output = run_cli("fit", "bcg", "--effects", "t,normal", "--seed", 1)
    assert status == 0 and "versus no vaccine. With t effects, the pooled odds ratio" in output


@pytest.mark.parametrize("at", [None, {"latitude": [20, 40]}])
def test_later_fit_with_more_moderators_is_not_primary(moderator_fits, at):
    findings = dz.findings(moderator_fits, at=at)
    expected = dz.findings({"unadjusted": moderator_fits["unadjusted"]})
    assert findings.answer[:2] == expected.answer
    assert findings.table["unadjusted"][0] == expected.table["unadjusted"][0]
    assert any("latitude" in label for label in findings.table[""])
    typical_ratio = dz.predict(moderator_fits["adjusted"])["ratio"].iloc[0]
    assert f" {typical_ratio:.2f} (" in findings.answer[-1]


def test_bubble_areas_use_weights_of_first_fit(moderator_fits):
    areas = dz.plot_bubble(moderator_fits).axes[0].collections[0].get_sizes()
    expected = compute_row_weights(moderator_fits["unadjusted"])
    assert areas / areas.max() == pytest.approx(expected / expected.max())


def test_mu0_is_only_in_the_details(catheters):
    findings = dz.findings(catheters)
    assert "mu0" not in findings.text() and "mu0" in findings.text(details=True)
    assert "mu0" in set(dz.Report(catheters).summary["estimand"])
