"""A trace of a modified graph is summarised, but never refitted or described as the original."""

from contextlib import nullcontext

import numpy as np
import pymc as pm
import pytest
from pymc.backends import arviz as converters
from pymc.sampling import forward
from pytensor_modes import interpret_graphs

import dpzoo as dz
from dpzoo.models.errors import ModifiedModelError
from dpzoo.models.pymc_backend import metadata
from dpzoo.models.serialization import decode_json, encode_json

MODEL = dz.NormalLocation({"y": [0.1, 0.5, 0.3, 0.9, -0.2], "se": [0.3] * 5})


def sample_graph(modify, sampler):
    """`modify` adds to a copy of the graph, or returns another graph."""
    with MODEL.build().copy() as graph:
        result = modify(graph)
    options = {"nuts": {"max_treedepth": 2, "early_max_treedepth": 2}} if sampler == "pymc" else {}
    with interpret_graphs() if sampler == "pymc" else nullcontext():
        return pm.sample(
            8, tune=8, chains=2, cores=1, random_seed=1, quiet=True, nuts_sampler=sampler,
            model=result if isinstance(result, pm.Model) else graph,
            compute_convergence_checks=False, **options,
        )  # fmt: skip


def remove_structure(trace):
    """Return `trace` as stored by a version that did not record the graph's structure."""
    trace = trace.copy()
    data = trace["constant_data"].to_dataset()
    attrs, columns = decode_json(data["dpzoo_model"].values)
    del attrs["structure"]
    variable = ("byte", encode_json([attrs, columns]))
    trace["constant_data"] = data.drop_vars("dpzoo_model").assign(dpzoo_model=variable)
    return trace


def add_potential(graph):
    pm.Potential("penalty", -(graph["tau"] ** 2))


def add_observation(graph):
    pm.Normal("external", graph["mu0"], 0.1, observed=1.0)


def add_bias(graph):
    return pm.do(graph, {"se": graph["se"].get_value() * pm.LogNormal("inflation", 0, 0.2)})


@pytest.mark.parametrize(
    "modify, sampler, expected",
    [
        (add_potential, "nutpie", "potentials .penalty"),
        (add_potential, "pymc", "potentials .penalty"),
        (add_observation, "pymc", "observed variables .external"),
        (add_bias, "pymc", "free variables .inflation"),
    ],
)
def test_extended_graph_is_summarised_but_not_described(modify, sampler, expected, tmp_path):
    sample_graph(modify, sampler).to_netcdf(tmp_path / "trace.nc")
    trace = dz.open_trace(tmp_path / "trace.nc")
    for function in (
        *(dz.sensitivity, dz.model_of, dz.add_arviz_groups, dz.add_log_likelihood),
        *(dz.predictive_checks, dz.findings, dz.Report),
        lambda trace: dz.compare_fit({"a": trace, "b": trace}),
    ):
        with pytest.raises(ModifiedModelError, match=expected):
            function(trace)
    with pytest.raises(ModifiedModelError):
        dz.model_of(remove_structure(trace))
    median = dz.compare(trace).loc["pop_mean", "median"].item()
    assert median == pytest.approx(np.median(trace.posterior["pop_mean"]))
    assert dz.plot_forest(trace).axes


@pytest.mark.parametrize(
    "modify, expected",
    [
        (
            lambda graph: pm.Potential("bound", pm.math.switch(graph["tau"] < 1e6, 0, -np.inf)),
            "bound",
        ),
        (lambda graph: pm.do(graph, {"tau": 0.2}), "tau"),
        (lambda graph: pm.do(graph, {"mu0": 0.2}), None),
        (lambda graph: pm.observe(graph, {"tau": 0.2}), "tau"),
        (lambda graph: pm.set_data({"se": np.ones(5)}), r"\bse\b"),
    ],
)
def test_constraint_or_intervention_is_rejected(modify, expected):
    with pytest.raises(ModifiedModelError, match=expected):
        dz.model_of(sample_graph(modify, "pymc"))


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_deterministic_is_not_a_modification(sampler):
    trace = sample_graph(lambda graph: pm.Deterministic("double", 2 * graph["mu0"]), sampler)
    assert dz.model_of(trace).priors == dz.model_of(remove_structure(trace)).priors == MODEL.priors


def test_predictive_variable_is_not_a_modification():
    trace = sample_graph(lambda graph: pm.Normal("next_estimate", graph["theta_new"], 0.3), "pymc")
    assert dz.model_of(trace).priors == MODEL.priors


def test_build_works_without_the_wrapped_pymc_functions(monkeypatch):
    monkeypatch.delattr(forward, "get_vars_in_point_list")
    monkeypatch.delattr(converters, "find_constants")
    monkeypatch.setattr(metadata, "_wrap_pymc_function", metadata._wrap_pymc_function.__wrapped__)
    assert [variable.name for variable in MODEL.build().observed_RVs] == ["y"]
