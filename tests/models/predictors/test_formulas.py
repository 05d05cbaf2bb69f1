"""A formula computes columns from the data, and can do nothing else."""

import random

import numpy as np
import pytest
from input_errors import raises_input_error

import dpzoo as dz
from dpzoo.models.errors import InputError
from dpzoo.models.io import tidy
from dpzoo.models.predictors.formula_syntax import parse_formula
from dpzoo.models.predictors.validation import find_design_warnings

FILE_WRITING_CALL = "open('marker','w')"


@pytest.fixture(scope="module")
def orthodont():
    data = dz.read("orthodont")
    return data.assign(**{"dose mg": np.random.default_rng(1).uniform(1, 2, len(data))})


@pytest.fixture(autouse=True)
def assert_no_files_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "term",
    [
        *(
            f"center({FILE_WRITING_CALL})",
            f"{{{FILE_WRITING_CALL}}}",
            f"Q({FILE_WRITING_CALL})",
            f"bs(time, df={FILE_WRITING_CALL})",
        ),
        *(
            "center(`open`('marker','w'))",
            f"I((lambda: {FILE_WRITING_CALL})())",
            f'I(f"{{{FILE_WRITING_CALL}}}")',
        ),
        *(
            f"scale([{FILE_WRITING_CALL} for x in time])",
            f"C(sex, contr.treatment({FILE_WRITING_CALL}))",
        ),
        f"""scale(time, center='"+str({FILE_WRITING_CALL.replace("'", '"')})+"')""",
        *("time[0]", "I(time.__class__)", "I(__builtins__)", "C(sex, print)", "I(np)", "Q('log')"),
        *("center(time, _state={})", "np.exp(time, time)", "log(time, out=time)", "I(*time)"),
        *("bs(time, **{'df': 4})", "I((x := time))", "I(time * 9**9**9)", "I(9^99999999)"),
        *("I(I(9)**I(99999999))", "I(sex * 9999999999)", "I('a' * 9999999999)", "I([1] * 99)"),
        *("I(1 << 99999999999)", "poly(time, 99999999)", "bs(time, 99999999)", "cr(time, df=1e9)"),
        *("(sex + time)**99", "time**99999999999", "*".join(["sex", "time"] * 20), "I(``)"),
        *("I(" * 1000 + "time" + ")" * 1000, "time + " * 1000 + "time", "time^(0)", "I(\0)"),
    ],
    ids=lambda term: ascii(term[:40]),
)
def test_formula_outside_grammar_is_rejected(orthodont, term):
    with raises_input_error("invalid_formula"):
        parse_formula(term, {name: orthodont[name].to_numpy() for name in orthodont})


def test_random_formulas_are_fitted_or_rejected_without_running_code(orthodont):
    rng = random.Random(11)
    leaves = [
        "time",
        "time",
        "`dose mg`",
        "Q('dose mg')",
        "sex",
        "2",
        "'Male'",
        FILE_WRITING_CALL,
        "print",
    ]
    forms = [
        *("I({})", "center({})", "scale({}, center={})", "log({})", "poly({}, 2)", "{{{}}}"),
        *("bs({}, df=4)", "C({})", "C({}, {})", "Q({})", "np.maximum({}, {})", "({} + {})"),
        *("{} * {}", "{}:{}", "{}^2", "({} == {})", "{}[{}]", "{}.real", "(lambda: {})()"),
        *("[{} for x in {}]", "`{}`", '"{}"'),
    ]

    def generate_formula(depth):
        if not depth:
            return rng.choice(leaves)
        return rng.choice(forms).format(
            generate_formula(depth - 1), generate_formula(rng.randrange(depth))
        )

    table, accepted = tidy(orthodont), 0
    for text in [generate_formula(rng.randint(1, 3)) for _ in range(600)]:
        try:
            dz.Longitudinal(table, fixed=text)
        except InputError:
            continue
        accepted += 1
        assert "open" not in text and "print" not in text
    assert accepted > 10


@pytest.mark.parametrize(
    ("fixed", "count"),
    [
        ("(sex + time)^2", 2),
        ("{time ** 2} + log(`dose mg`) + Q('dose mg')", 3),
        ("bs(`dose mg`, knots=[1.5], degree=2) + C(sex, contr.sum)", 4),
        ("cr(`dose mg`, df=3, constraints='center')", 3),
        ("poly(`dose mg`, 2):sex", 4),
        ("I((sex == 'Male') * np.maximum(time - 10, 0) / 10^2) + np.sin(np.pi * `dose mg`)", 2),
        ("C(time > 10) + C(sex, contr.treatment(base='Male'), levels=['Male', 'Female'])", 2),
        ("I(abs(scale(`dose mg`))^0.5)", 1),
    ],
)
def test_ordinary_terms_are_accepted(orthodont, fixed, count):
    assert len(dz.Longitudinal(orthodont, fixed=fixed).layout.coords["term"]) == count


def test_caret_is_power_with_r_precedence(orthodont):
    design = dz.Longitudinal(orthodont, random="time + I(1 + 2 * time^2)").predictor
    np.testing.assert_array_equal(design.random_matrix[:, 2], 1 + 2 * design.time**2)


@pytest.mark.parametrize(
    ("terms", "fragment"),
    [
        ("time + time^2", "write I(time^2)"),
        ("time + sex:time**3", "write I(time^3)"),
        ("log(time)^2", "write I(log(time)^2)"),
        ("`dose mg`^0.5", "write I(`dose mg`^0.5)"),
        ("C(sex, contr.treatment('male'))", "no level 'male'; choose from 'Male', 'Female'"),
        ("C(sex, levels=['Male', 'Femal'])", "no level 'Femal'"),
        ("C(time, levels=[8, 10, 12])", "leaves out 14"),
        ("C(time > 9, contr.treatment('x'))", "not among"),
        ("C(`dose mg`):subject", "more columns than the limit"),
        ("I(((time > 0) * 10**30) ** 10**30)", "cannot use the formula"),
        ("bs(time, df=1)", "cannot use the formula"),
    ],
)
@pytest.mark.parametrize("part", ["random", "fixed"])
def test_invalid_formula_error_gives_correction(orthodont, part, terms, fragment):
    with raises_input_error("invalid_formula") as exception_info:
        dz.Longitudinal(orthodont, **{part: terms})
    assert fragment in str(exception_info.value)


@pytest.fixture
def stored_trace(request):
    return dz.open_trace(request.path.parent.parent / "stored" / "format1-longitudinal.nc")


def test_stored_redundant_power_keeps_linear_model(stored_trace):
    stored_trace.attrs["options"] = stored_trace.attrs["options"].replace(
        '"time"', '"time + time ^ 2"'
    )
    assert "^" in stored_trace.attrs["options"]
    assert dz.model_of(stored_trace).layout.coords["coef"] == ["intercept", "time"]


def test_stored_formula_runs_no_code(stored_trace):
    stored_trace.attrs["options"] = stored_trace.attrs["options"].replace(
        '"time"', f'"center({FILE_WRITING_CALL})"'
    )
    with raises_input_error("invalid_formula", "open:"):
        dz.model_of(stored_trace)


@pytest.mark.parametrize("fixed", ["a:time + a + b", "time + b:a + a:b + a:a", "time"])
@pytest.mark.parametrize("random", ["1", "time"])
def test_fast_path_matches_formulaic(orthodont, random, fixed):
    rng = np.random.default_rng(1)
    data = orthodont.assign(a=rng.normal(size=len(orthodont)), b=rng.normal(size=len(orthodont)))
    fast, reference = (
        dz.Longitudinal(data, random=random, fixed=text).predictor for text in (fixed, f"({fixed})")
    )
    assert fast.terms == reference.terms
    np.testing.assert_allclose(fast.fixed_matrix, reference.fixed_matrix)


@pytest.mark.parametrize(
    ("fixed", "labels"),
    [
        ("sex + sex:time", ["sex: Male", "sex: Male \N{MULTIPLICATION SIGN} time"]),
        ("C(sex, contr.treatment('Male'))", ["sex: Female"]),
        ("C(code) + I(`dose mg`)", ["code: 2", "code: 3", "dose mg"]),
        ("ratio", ["ratio: 2:1 [new]"]),
    ],
)
def test_terms_have_display_names(orthodont, fixed, labels):
    data = orthodont.assign(
        code=orthodont.index % 3 + 1.0, ratio=np.where(orthodont.index % 5, "1:1", "2:1 [new]")
    )
    predictor = dz.Longitudinal(data, fixed=fixed).predictor
    assert [predictor.format_term(term) for term in predictor.terms] == labels


STUDIES = {"study": list("abcdef"), "y": [1, 3, 2, 5, 4, 6], "se": [1] * 6}


@pytest.mark.parametrize(
    ("x", "fixed", "code", "fragment"),
    [
        ([1, 2, 3, 1, 2, 3], "x", "ambiguous_codes", r"C\(x\).*I\(x\)"),
        ([0, 1, 2, 2, 4, 4], "x", "ambiguous_codes", r"C\(x\)"),
        ([1, np.nan, 3, 9, 2, 3], "x", "missing_covariate", "x .* study b"),
        (list("uvwxyz"), "x", "too_many_terms", "6 studies"),
        ([1] * 6, "y", "outcome_as_term", "y"),
    ],
)
def test_invalid_moderator_is_rejected(x, fixed, code, fragment):
    with raises_input_error(code, fragment):
        dz.NormalLocation(STUDIES | {"x": x}, fixed=fixed)


def test_explicit_slope_and_stored_basis_accept_integer_codes():
    data = STUDIES | {"x": [1, 2, 3, 1, 2, 3]}
    dose = dz.NormalLocation(data, fixed="I(x)")
    stored_trace = dz.NormalLocation(data, fixed="x", basis=dose.resolved_options["basis"])
    np.testing.assert_array_equal(stored_trace.predictor.fixed_matrix, dose.predictor.fixed_matrix)
    assert dz.NormalLocation(STUDIES | {"x": [10, 20, 30] * 2}, fixed="x").predictor.terms == ["x"]


def test_small_groups_and_many_terms_give_warnings():
    warnings = list(
        find_design_warnings(
            dz.NormalLocation(STUDIES | {"x": list("uuuvvw")}, fixed="x").predictor
        )
    )
    assert [warning.code for warning in warnings] == [
        "model.single_unit_group",
        "model.few_units_per_term",
    ]
    assert warnings[0].fields == {"unit": "study", "label": "f", "group": "x: w"}
    assert (warnings[1].fields["term_count"], warnings[1].fields["unit_count"]) == (2, 6)
