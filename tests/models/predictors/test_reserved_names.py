"""A column keeps its term whatever its name."""

import json

import numpy as np
import pytest

import dpzoo as dz

RNG = np.random.default_rng(1)
VALUES, OTHER = RNG.normal(size=(2, 24))
STUDIES = {"y": RNG.normal(size=24), "se": np.full(24, 0.3), "x": OTHER}
VISITS = {"subject": np.arange(24) // 3, "time": np.arange(24) % 3, "y": STUDIES["y"], "x": OTHER}


@pytest.mark.parametrize("name", ["Intercept", "intercept", "1"])
@pytest.mark.parametrize("formula", ["{}", "x * {}", "(x + {0}) + I(({0} + 1)^2)"])
@pytest.mark.parametrize(
    "model_class, data", [(dz.NormalLocation, STUDIES), (dz.Longitudinal, VISITS)]
)
def test_column_named_like_the_intercept_is_fitted(name, formula, model_class, data):
    quoted_name = name if name.isidentifier() else f"`{name}`"
    actual = model_class(data | {name: VALUES}, fixed=formula.format(quoted_name)).predictor
    expected = model_class(data | {"w": VALUES}, fixed=formula.format("w")).predictor
    assert actual.expansion.matrix == pytest.approx(expected.expansion.matrix)
    assert name in map(actual.format_term, actual.terms)


def test_random_term_named_like_the_intercept_is_fitted():
    model = dz.Longitudinal(VISITS | {"Intercept": VALUES}, random="Intercept")
    assert model.predictor.random_matrix == pytest.approx(np.column_stack([np.ones(24), VALUES]))


def test_trace_keeps_the_terms_that_it_was_fitted_with():
    data = STUDIES | {"Intercept": VALUES}
    trace = dz.NormalLocation(data, fixed="Intercept + x").fit(seed=1)
    assert dz.model_of(trace).predictor.terms == ["Q('Intercept')", "x"]
    # As stored by a version that dropped the term.
    old_trace = dz.NormalLocation(data, fixed="x").fit(seed=1)
    old_trace["constant_data"]["Intercept"] = trace["constant_data"]["Intercept"]
    options = json.loads(old_trace.attrs["options"]) | {"fixed": "Intercept + x"}
    old_trace.attrs["options"] = json.dumps(options)
    assert dz.model_of(old_trace).predictor.terms == ["x"]


@pytest.mark.parametrize(
    "name, formula",
    [("center", "center + center(x)"), ("np", "np + np.exp(x)"), ("class", "C(class)")],
)
def test_collision_with_a_function_or_keyword_names_the_column(name, formula):
    with pytest.raises(dz.InputError, match=f"the column '{name}' .* rename it"):
        dz.NormalLocation(STUDIES | {name: VALUES}, fixed=formula)
