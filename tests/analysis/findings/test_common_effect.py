"""A common effect in tables, sentences, figures and the report."""

import pandas as pd
import pytest
from input_errors import raises_input_error

import dpzoo as dz
from dpzoo.analysis.diagnostics.heterogeneity import compute_row_weights
from dpzoo.models.errors import InputError


@pytest.fixture(scope="module")
def fits():
    model = dz.NormalLocation(dz.load("bcg8_logor"))
    return {name: model.replace(effects=name).sample(seed=1) for name in ("common", "normal")}


@pytest.mark.parametrize("names", [["common"], ["common", "normal"], ["normal", "common"]])
def test_report_claims_no_heterogeneity(fits, names, tmp_path):
    report = dz.Report({name: fits[name] for name in names}, threshold=0.8)
    page = report.write(tmp_path).read_text(encoding="utf-8")
    summary = pd.read_csv(tmp_path / "summary.csv").query("method == 'common'")
    assert summary["estimand"].tolist() == ["pop_mean", "mu0"]
    table = report.findings.table
    is_heterogeneity = table[""].str.contains("new|SD|I²")
    assert (table.loc[is_heterogeneity, "common"] == "").all()
    assert is_heterogeneity.any() == ("normal" in names)
    assert ("A common effect has no distribution" in page) == ("normal" not in names)
    is_primary = names[0] == "common"
    assert ("no heterogeneity or prediction interval" in page) == is_primary
    codes = {diagnostic.code for diagnostic in report.findings.diagnostics}
    assert ("findings.common_effect_rejected" in codes) == is_primary
    refits = report.sensitivity.table.query("method == 'common'")
    assert set(refits["check"]) == {"as fitted", "mu0", "without"}


@pytest.mark.parametrize(
    ("model_class", "values"),
    [
        (dz.NormalLocation, {"y": 0.7, "se": 0.2}),
        (dz.BinaryMeta, {"events_t": 4, "n_t": 123, "events_c": 11, "n_c": 139}),
        (dz.OneArm, {"events": 4, "n": 23}),
    ],
)
def test_report_on_one_study(model_class, values, tmp_path):
    path = tmp_path / "study.csv"
    pd.DataFrame([{"study": "Smith", **values}]).to_csv(path, index=False)
    with raises_input_error("single_study"):
        model_class(path, "normal")
    trace = model_class(path, "common").fit(seed=1)
    report = dz.Report(trace, threshold=0.5)
    page = report.write(tmp_path / "out").read_text(encoding="utf-8")
    assert "there is only one" in page and "Common-effect analysis" in page
    assert not report.findings.warnings and "Classical" not in report.findings.text(details=True)
    assert "new" not in report.findings.text()


def test_weights_are_inverse_variances(fits):
    precision = fits["common"].model.likelihood.data["se"] ** -2
    assert compute_row_weights(fits["common"]) == pytest.approx(100 * precision / precision.sum())


def test_distribution_plot_is_rejected(fits):
    with pytest.raises(InputError) as error:
        dz.plot_effects(fits["common"])
    assert error.value.code == "no_heterogeneity"


def test_nested_secondary_fit_keeps_its_variance_components():
    model = dz.NormalLocation(dz.load("schools"), priors={"tau_within": "halfnormal(0.5)"})
    fits = {name: model.replace(effects=name).sample(seed=1) for name in ("common", "normal")}
    assert {"  between studies", "  within studies"} <= set(dz.findings(fits).table[""])
