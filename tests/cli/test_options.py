"""Options that are inapplicable or repeated."""

from pathlib import Path

import pytest
from input_errors import raises_input_error
from typer.testing import CliRunner

from dpzoo.cli.main import app
from dpzoo.cli.options.study import StudyOverrides
from dpzoo.models.io.datasets import DATASETS

NORMAL_EFFECTS_STUDY = """model = "normal_location"
[data]
n = 5
mean = 0
tau = 1
se = 1
[methods.plain]
effects = "normal"
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data --save t.csv", "--save needs a file"),
        ("data --rows 20", "--rows needs a file"),
        ("sensitivity bcg --effects normal --alpha 2", "--alpha belongs to DP"),
        ("sensitivity bcg --effects both --df 5", "--df belongs to t"),
        ("fit bcg --effects both --prior df=5", "--prior df belongs to t"),
        ("fit bcg --prior between_share=0.5", "belongs to mixture"),
        ("fit bcg --effects t --truncation 5", "--truncation belongs to DP"),
        ("fit bcg --family count", "--family is for longitudinal"),
        ("fit bcg --at latitude=3", "no covariate 'latitude'"),
        ("fit teacher --control-risk 0.1", "--control-risk is for ratios"),
        ("fit bcg --control-risk 20", "between 0 and 1"),
        ("fit bcg --favours BCG control", "which --out writes"),
        ("sim table1 --patience 600", "no --scheduler"),
        ("sample-size table1 --patience 5", "no --scheduler"),
        ("sample-size table1 --set n=10", "use --min-n"),
        ("sim normal.toml --truncation 5", "--truncation belongs to DP"),
        ("sim normal.toml --prior alpha=2", "alpha belongs to DP"),
    ],
)
def test_inapplicable_option_is_rejected(run_cli, arguments, message):
    Path("normal.toml").write_text(NORMAL_EFFECTS_STUDY)
    status, text = run_cli(*arguments.split())
    assert status == 2 and message in text


@pytest.mark.parametrize("truncation", ["5", "sqrt", "none"])
def test_dp_options_apply_to_study_with_dp_effects(truncation):
    study = StudyOverrides(prior=["alpha=3"], truncation=truncation).load_study("table1")
    assert study.methods["dp"].build_model({"y": [0, 1, 2], "se": [1, 1, 1]}).priors[
        "alpha"
    ].args == (3,)


@pytest.mark.parametrize(
    "arguments",
    [
        ["data", "bcg", "--outcome", "a", "--outcome=b"],
        ["fit", "bcg", "--seed", "1", "--seed", "2"],
        ["fit", "bcg", "--favours", "a", "b", "--favours", "b", "a"],
        ["sensitivity", "bcg", "--leave-out", "--no-leave-out"],
    ],
)
def test_conflicting_option_values_are_rejected(arguments):
    with raises_input_error("conflicting_option_values", match=f"^{arguments[2]}"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_equal_values_and_repeatable_options_are_accepted():
    filters = ["--where", "latitude!=55", "--where", "latitude!=52"]
    result = CliRunner().invoke(app, ["data", "bcg", "--rows", "1", "--rows", "1", *filters])
    assert result.exit_code == 0
    assert "removed 2 of 13 rows; 0 were blank" in " ".join(result.output.split())


def test_list_of_data_sets_separates_each_name_from_its_description():
    lines = CliRunner().invoke(app, ["data"]).output.splitlines()
    assert [line.split()[0] for line in lines if not line.startswith(" ")] == list(DATASETS)
