"""A saved trace reconstructs the fitted model, for any column names, size and format version."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from zoo_cases import EFFECTS_NAMES, META_ONLY_CASES, MODEL_CASES, build_small_model

import dpzoo as dz
from dpzoo.models.loo.importance import compute_psis_estimate
from dpzoo.models.loo.scores import compute_loo_scores
from dpzoo.models.loo.single_estimates import SingleEstimateDensity
from dpzoo.models.results import Fit
from dpzoo.models.serialization import convert_to_datatree
from dpzoo.models.traces.files import save_trace
from dpzoo.models.traces.groups import create_complete_trace
from dpzoo.models.traces.reconstruction import read_fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def create_random_fit(model, draws=2, offset=0.0):
    """Return random draws of the right shapes, for tests that do not depend on a sampler."""
    rng, shapes = np.random.default_rng(1), model.layout.draw_shapes
    values = {
        name: offset + rng.uniform(0.1, 1, (4, draws, *shapes[name])) for name in model.layout.dims
    }
    cluster = np.zeros((4, draws, model.n_units), np.int32) if "cluster" in shapes else None
    return Fit(model, values, cluster, seed=1)


def save_and_reopen(trace, directory):
    save_trace(trace, directory / "trace.nc")
    return dz.open_trace(directory / "trace.nc")


def assert_same_model(actual, expected):
    assert (
        repr(actual) == repr(expected)
        and actual.priors == expected.priors
        and actual.layout.dims == expected.layout.dims
    )
    assert actual.likelihood.measure == expected.likelihood.measure
    np.testing.assert_equal(actual.data_columns, expected.data_columns)
    np.testing.assert_allclose(actual.predictor.scaled_matrix, expected.predictor.scaled_matrix)


@pytest.mark.parametrize(
    "case, effects",
    [*((case, EFFECTS_NAMES[(i + 1) % 4]) for i, case in enumerate(MODEL_CASES)), *META_ONLY_CASES],
)
def test_saved_trace_round_trips_every_model(case, effects, tmp_path):
    fit = create_random_fit(build_small_model(case, effects))
    restored = read_fit(save_and_reopen(convert_to_datatree(fit), tmp_path))
    assert_same_model(restored.model, fit.model)
    np.testing.assert_equal((restored.posterior, restored.cluster), (fit.posterior, fit.cluster))


@pytest.mark.parametrize("name", ["mg/kg", "row", "draw", "term", "coef", "é.²"])
@pytest.mark.parametrize("case", ["lines", "nested", "estimates"])
def test_saved_trace_round_trips_any_covariate_name(name, case, tmp_path):
    model_class, data, _ = MODEL_CASES[case]()
    values = np.random.default_rng(2).normal(size=(2, len(data)))
    data = data.assign(**{name: values[0], "mg_kg": values[1]})
    model = model_class(data, fixed=f"`{name}` + mg_kg")
    restored = dz.model_of(save_and_reopen(convert_to_datatree(create_random_fit(model)), tmp_path))
    assert name in restored.data_columns
    assert_same_model(restored, model)


@pytest.mark.parametrize("effects", ["mixture", "skew_t", "common"])
def test_complete_trace_keeps_every_draw_and_model(effects, tmp_path):
    priors = {"mu0": "0.7*normal(0.2, 0.1) + 0.3*normal(0, 2)", "tau_nu": "lognormal(-1, 0.5)"}
    fit = build_small_model("risks", effects).replace(priors=priors).sample(draws=100, seed=1)
    save_trace(create_complete_trace(fit), tmp_path / "mixture.nc")
    trace = dz.open_trace(tmp_path / "mixture.nc")
    assert {"posterior_predictive", "log_likelihood", "log_prior"} <= trace.children.keys()
    assert_same_model(dz.model_of(trace), fit.model)
    np.testing.assert_equal(read_fit(trace).posterior, fit.posterior)
    xr.testing.assert_equal(dz.add_arviz_groups(trace), trace)


def create_evenly_spaced_fit(n_units):
    return create_random_fit(
        dz.NormalLocation({"y": np.arange(n_units) / 50, "se": [0.5] * n_units}), draws=2500
    )


def test_complete_trace_of_fifty_units_is_not_thinned():
    assert read_fit(create_complete_trace(create_evenly_spaced_fit(50))).shape == (4, 2500)


@pytest.mark.parametrize(("n_units", "draw_count"), [(51, 1000), (150, 666)])
def test_complete_trace_reuses_loo_log_likelihood(n_units, draw_count, monkeypatch):
    fit = create_evenly_spaced_fit(n_units)
    scores = compute_loo_scores(fit, refit=False)
    monkeypatch.delattr(SingleEstimateDensity, "compute_log_densities")
    saved = create_complete_trace(fit)["log_likelihood"]["y"].values
    assert saved.shape == (4, draw_count, n_units)
    assert compute_psis_estimate(saved[..., 7]).elpd == scores.elpd[7]


def test_saved_trace_keeps_nested_groups_and_any_data_type(tmp_path):
    groups = {
        "/": xr.Dataset({"score": ("site", [0.5, np.nan])}, {"site": ["Zürich", "東京"]}, {"a": 1}),
        "/notes/visits": xr.Dataset(
            {"is_open": ("site", [True, False]), "date": np.datetime64("2020-02-29", "ns")}
        ),
    }
    trace = xr.DataTree.from_dict(groups)
    xr.testing.assert_identical(save_and_reopen(trace, tmp_path), trace)


def test_saved_trace_of_two_thousand_studies_is_small(tmp_path):
    y = np.random.default_rng(3).normal(size=2000)
    model = dz.NormalLocation(pd.DataFrame({"y": y, "se": 0.5}))
    save_trace(create_complete_trace(create_random_fit(model, draws=1000)), tmp_path / "normal.nc")
    assert (tmp_path / "normal.nc").stat().st_size < 25e6
    assert read_fit(dz.open_trace(tmp_path / "normal.nc")).shape == (4, 250)


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_compression_preserves_precision_of_draws(offset, tmp_path):
    fit = create_random_fit(build_small_model("estimates", "normal"), draws=7000, offset=offset)
    restored = read_fit(save_and_reopen(convert_to_datatree(fit), tmp_path)).posterior["theta"]
    assert restored.dtype == float and np.abs(restored - fit.posterior["theta"]).max() < 1e-6


@pytest.mark.parametrize("path", sorted(STORED_DIRECTORY.glob("*.nc")), ids=lambda path: path.stem)
def test_stored_trace_keeps_priors_and_accepts_arviz_groups(path):
    trace = dz.open_trace(path)
    priors = {name: prior.to_text() for name, prior in dz.model_of(trace).priors.items()}
    assert priors == json.loads(trace.attrs["priors"])
    extended = dz.add_arviz_groups(trace)
    assert np.isfinite(extended.log_likelihood.to_dataset().to_dataarray()).all()
    assert_same_model(dz.model_of(extended), dz.model_of(trace))


def test_format_1_trace_has_normal_family_and_numeric_slopes():
    trace = dz.open_trace(STORED_DIRECTORY / "format1-longitudinal.nc")
    observed = trace["observed_data"]
    observed["y"] = (observed["y"] > observed["y"].median()).astype(float)
    options = json.loads(trace.attrs["options"]) | {"fixed": "dose"}
    options["basis"] = np.eye(3).tolist()
    trace["constant_data"]["dose"] = xr.Variable("row", 1.0 + np.arange(observed["y"].size) % 3)
    priors = json.loads(trace.attrs["priors"])
    trace.attrs["options"] = json.dumps(options)
    model = dz.model_of(trace)
    assert model.likelihood.family == "normal" and model.predictor.terms == ["dose"]
    assert model.priors["sigma"].to_text() == priors["sigma"]
