"""The public functions convert their arguments, or raise an InputError that names the parameter."""

import inspect
import io
import pickle
from annotationlib import Format

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dpzoo as dz

SERIES = [0.1, 0.4, 0.2, 0.3, 2.1, 2.4, 2.2, 2.6]
# `data` and the simulation functions are tested elsewhere.
EXCLUDED = {"read", "tidy", "simulate", "sample_size", "replay", "read_study", "open_results"}
EXCLUDED |= {"Study", "Estimate", "Probability", "Hint", "InputError", "ConvergenceWarning"}


@pytest.fixture(scope="module")
def model():
    return dz.BinaryMeta(dz.load("bcg").assign(year=range(1948, 1974, 2)), fixed="latitude + year")


@pytest.fixture(scope="module")
def trace(model):
    return model.fit(seed=1)


def get_valid_arguments(name, trace):
    """Values for the required parameters of the public function `name`."""
    if name == "DesignReport":
        return {"design": dz.TrialDesign(9, 9)}
    tables = {"BinaryMeta": "bcg", "NormalLocation": "teacher", "Longitudinal": "orthodont"}
    return {
        "data": dz.load(tables[name]) if name in tables else SERIES,
        **dict.fromkeys(("trace", "traces", "models"), trace),
        **dict.fromkeys(("alpha", "tau", "mu0"), 1.0),
        **dict.fromkeys(("sizes", "se", "values"), (1, 2)),
        **dict.fromkeys(("design", "residual_cov", "cov"), np.eye(2)),
        **dict.fromkeys(("log_weights", "log_likelihood"), np.zeros(2)),
        **{"first": {"latitude": 20}, "second": {"latitude": 30}, "n": 5, "expected": 2},
        **{"name": "bcg", "log_base": np.negative, "between_share": 0.5, "df": 4, "skew": 0.5},
        **{"source": "warfarin", "text": "beta(1, 1)", "n_t": 10},
        "dims": ("unit", "atom") if name == "mixture_effects" else "atom",
    }


@pytest.mark.parametrize("name", sorted(set(dz.__all__) - EXCLUDED - {"__version__"}))
def test_wrong_type_raises_an_input_error_that_names_the_parameter(name, trace):
    function, valid = getattr(dz, name), get_valid_arguments(name, trace)
    if inspect.unwrap(function).__module__.startswith("dpzoo.analysis.network"):
        valid["traces"] = dz.NetworkMeta(dz.load("smoking")).sample(seed=1)
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    parameters = [item for item in parameters if item.kind is not item.VAR_KEYWORD]
    required = {
        item.name: valid.get(item.name) for item in parameters if item.default is item.empty
    }
    if name in ("rank_treatments", "plot_ranks"):
        required["better"] = "higher"
    for parameter in parameters:
        if parameter.name == "data":
            continue
        invalid = {parameter.name: {1: 2} if "Sequence" in parameter.annotation else object()}
        with pytest.raises(dz.InputError, match=f"^{parameter.name} (must|takes)"):
            result = function(**invalid | required | invalid)  # the invalid one is checked first
            result.findings  # noqa: B018 - a Report reads `at` on first use


@pytest.mark.parametrize(
    "call, expected",
    [
        (lambda model, trace: dz.compare(trace, "0.95"), "prob must be a number, not '0.95'"),
        (lambda model, trace: dz.compare(model), "traces must be a trace from a model's fit"),
        (lambda model, trace: dz.compare([trace, trace]), "traces must .* name them"),
        (lambda model, trace: dz.compare("missing.nc"), "traces must .*missing.nc"),
        (lambda model, trace: dz.compare(trace, probability=0.9), "probability"),
        (lambda model, trace: dz.predictive_checks(trace, seed=-1), "seed must"),
        (lambda model, trace: dz.predictive_checks(trace, seed=1.5), "seed must"),
        (lambda model, trace: dz.sensitivity(model, chain=2), "did you mean 'chains'"),
        (lambda model, trace: dz.predict(trace, at="latitude=20"), "at takes"),
        (
            lambda model, trace: dz.predict(trace, at=[{"year": 1960}, {"latitude": 9}]),
            "record in at",
        ),
        (
            lambda model, trace: dz.contrast(trace, {"year": [1950, 1960]}, {"year": 1970}),
            "first must",
        ),
        (lambda model, trace: dz.open_trace(io.StringIO("text")), "path must"),
        (lambda model, trace: dz.open_trace(io.BytesIO(b"text")), "path must"),
        (lambda model, trace: dz.Report(trace).write(3), "out must"),
        (lambda model, trace: model.replace(fixed=["latitude"]), "fixed must"),
        (lambda model, trace: model.replace(priors=3), "priors must"),
        (lambda model, trace: model.replace(basis="standard"), "basis must"),
        (lambda model, trace: model.replace(basis=np.zeros((3, 3))), "basis must"),
        (lambda model, trace: model.replace(basis=np.ones((3, 2))), "basis must"),
        (lambda model, trace: model.fit(chains=np.array([2, 4])), "chains must"),
        (lambda model, trace: model.fit(thin=np.array([2, 4])), "thin must"),
        (lambda model, trace: dz.sensitivity(model, chains=np.array([2, 4])), "chains must"),
        (lambda model, trace: dz.sensitivity(model, thin=np.array([2, 4])), "thin must"),
        (
            lambda model, trace: dz.plot_distributions(pd.DataFrame({"y": [1]})),
            "distributions must",
        ),
        (lambda model, trace: model.fit(engine=["pymc"]), "engine"),
    ],
)
def test_invalid_argument_raises_input_error(call, expected, model, trace):
    with pytest.raises(dz.InputError, match=expected):
        call(model, trace)


@pytest.mark.parametrize("convert", [list, pd.DataFrame, pl.DataFrame])
def test_at_accepts_one_point_per_row(convert, trace):
    records = [{"latitude": 20, "year": 1950}, {"year": 1970, "latitude": 40}]
    expected = pd.concat([dz.predict(trace, at=records[0]), dz.predict(trace, at=records[1])])
    actual = dz.predict(trace, at=convert(records))
    assert actual["median"].tolist() == expected["median"].tolist()
    assert actual.index.get_level_values("latitude").tolist() == [20, 20, 40, 40]
    assert "40" in dz.Report(trace, at=convert(records)).findings.table.to_string()
    sides = [convert([record]) for record in records]
    assert dz.contrast(trace, *sides).equals(dz.contrast(trace, *records))


def test_series_is_a_row_or_a_column_of_at(trace):
    expected = dz.predict(trace, at={"latitude": [20, 40]})
    for column in (pd.Series([20, 40], name="latitude"), pl.Series("latitude", [20, 40])):
        assert dz.predict(trace, at=column).equals(expected)
    assert dz.predict(trace, at=pd.Series({"latitude": 20})).equals(expected[:2])


def test_fits_may_be_paths_files_or_a_list(trace, tmp_path):
    trace.to_netcdf(path := tmp_path / "trace.nc")
    expected = dz.compare(trace)
    with path.open("rb") as file:
        for argument in (path, str(path), [trace], (path,), {"normal": path}, dz.open_trace(file)):
            assert dz.compare(argument).equals(expected)
    assert dz.model_of(path).n_units == 13


def test_single_value_is_a_list_of_one(trace):
    assert len(dz.plot_trace(trace, "tau").axes) == len(dz.plot_trace(trace, ["tau"]).axes)


def test_public_functions_can_be_pickled():
    assert pickle.loads(pickle.dumps(dz.compare)) is dz.compare
