"""The specification of a network, its traces, and the functions that accept or reject them."""

import inspect
import subprocess
import sys

import arviz as az
import numpy as np
import pytest
from input_errors import raises_input_error
from montecarlo import assert_moments
from network_cases import create_arms, simulate_estimates
from scipy import stats

import dpzoo as dz
from dpzoo.models.io import Table
from dpzoo.models.io.effect_sizes import compute_hedges_g
from dpzoo.models.traces.files import save_trace
from dpzoo.models.zoo import NetworkMeta


@pytest.fixture(scope="module")
def trace():
    return NetworkMeta(dz.load("smoking")).fit(seed=1, draws=1000)


@pytest.mark.parametrize("effects", ["skew_t", "dp", "mixture"])
def test_skewed_and_clustered_effects_are_rejected(effects):
    with raises_input_error("unsupported_model"):
        NetworkMeta(dz.load("smoking"), effects)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"reference": "Z"}, "unknown_treatment"),
        ({"priors": {"d": "normal(1, 2)"}}, "inapplicable_prior"),
        ({"priors": {"mu0": "normal(0, 2)"}}, "invalid_priors"),
        ({"priors": {"beta": "normal(0, 2)"}}, "unused_prior"),
        ({"fixed": "late", "reference": "A"}, "rank_deficient_design"),
    ],
)
def test_invalid_specification_is_rejected(options, code):
    arms = simulate_estimates()
    with raises_input_error(code):
        NetworkMeta(arms.assign(late=1.0 * (arms.study == "s9")), **options)


@pytest.mark.parametrize(
    "studies", [["AB"] * 1001, [("A", f"t{i}") for i in range(100)], ["AB" * 16, "AB"]]
)
def test_network_past_a_limit_is_rejected(studies):
    study = np.repeat(np.arange(len(studies)), list(map(len, studies)))
    labels = {"study": study.astype(str), "treatment": [name for arms in studies for name in arms]}
    columns = {name: np.array(values, object) for name, values in labels.items()}
    ones = np.ones(len(study))
    with raises_input_error("network_too_large"):
        NetworkMeta(Table("network_meta", columns | {"y": ones, "se": ones}))


def test_default_reference_is_a_control_or_else_the_most_studied():
    arms = simulate_estimates()
    assert NetworkMeta(arms).predictor.treatments == list("ABCDE")
    renamed = arms.replace({"treatment": {"E": "Placebo"}})
    assert NetworkMeta(renamed).predictor.reference == "Placebo"
    assert NetworkMeta(renamed, reference=" c").predictor.reference == "C"


def test_standardised_difference_of_two_arms_is_hedges_g():
    mean, sd, n = np.array([[1.0, 4.2], [2.0, 3.1], [7, 12]])
    arms = create_arms(["AB"], mean=mean, sd=sd, n=n)
    y, se, _ = NetworkMeta(arms, "common", measure="smd").likelihood.compute_estimates()
    expected = compute_hedges_g(*(column[[arm]] for arm in (1, 0) for column in (mean, sd, n)))
    np.testing.assert_allclose([y[1] - y[0], np.hypot(*se)], np.ravel(expected))


def test_tree_leaves_tau_unidentified():
    model = NetworkMeta(simulate_estimates(("AB", "ACD")))
    assert model.unidentified == {"tau"}
    assert "network_model.tau_not_identified" in [note.code for note in model.notes]
    assert not NetworkMeta(simulate_estimates()).unidentified


def test_treatment_without_events_is_named():
    arms = create_arms(("AB", "AB", "AC", "BC"), events=[3, 0, 4, 2, 5, 0, 1, 0], n=30)
    [warning] = NetworkMeta(arms, reference="C").likelihood.warnings
    assert (warning.code, warning.fields["names"]) == ("network_model.separation", ["C"])
    assert not NetworkMeta(dz.load("smoking")).likelihood.warnings


@pytest.mark.parametrize("effects", ["normal", "t"])
def test_contrasts_in_a_new_study_have_sd_tau(effects):
    predictor = NetworkMeta(simulate_estimates()).predictor
    values = {"d": np.tile(np.arange(5.0), (4, 5000, 1)), "tau": np.full((4, 5000), 0.7)}
    values |= {"df": np.full((4, 5000), 7.0)} if effects == "t" else {}
    draws = predictor.draw_new_effects(np.random.default_rng(1), values)
    assert_moments(draws[..., 1], 1, 0.7)
    assert_moments(draws[..., 4] - draws[..., 2], 2, 0.7)


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: NetworkMeta(dz.load("smoking").assign(time=2.0), "t", {"df": "gamma(2, 0.1)"}),
        lambda: NetworkMeta(dz.load("smoking").assign(time=2.0), measure="or"),
        lambda: NetworkMeta(dz.load("glucose"), "common", measure="smd", reference="metformin"),
        lambda: NetworkMeta(simulate_estimates(), fixed="dose", reference="C"),
    ],
)
def test_saved_trace_keeps_its_model_and_works_in_arviz(create_model, tmp_path):
    model = create_model()
    save_trace(dz.add_arviz_groups(model.fit(seed=1, draws=500)), tmp_path / "trace.nc")
    trace = dz.open_trace(tmp_path / "trace.nc")
    stored = dz.model_of(trace)
    assert (stored.priors, stored.equations) == (model.priors, model.equations)
    np.testing.assert_allclose(
        stored.likelihood.compute_estimates(), model.likelihood.compute_estimates()
    )
    assert trace["posterior"]["treatment"].values.tolist() == model.predictor.treatments
    assert not trace["posterior"]["d"].sel(treatment=model.predictor.reference).any()
    assert az.summary(trace, var_names=["d"], kind="stats").shape[0] == len(
        model.predictor.treatments
    )
    name = model.likelihood.observed_name
    assert trace["log_likelihood"][name].dims == ("chain", "draw", "study")
    assert trace["posterior_predictive"][name].shape[2] == model.predictor.n_rows


def test_log_prior_of_d_is_multivariate_normal(trace):
    result = dz.add_arviz_groups(trace)
    cov = 2.82**2 * (np.eye(3) + 1) / 2
    expected = stats.multivariate_normal.logpdf(result["posterior"]["d"][..., 1:], cov=cov)
    np.testing.assert_allclose(result["log_prior"]["d"], expected)


def test_chain_plots_omit_the_reference(trace):
    assert len(dz.plot_trace(trace).axes) == 4
    assert len([axes for axes in dz.plot_rank(trace).axes if axes.lines]) == 4


@pytest.mark.parametrize(
    "name",
    [
        *("compare", "unit_effects", "predict", "outliers", "sensitivity"),
        *("predictive_checks", "clustering", "classical", "plot_funnel"),
        *("plot_effects", "plot_bubble", "plot_curves", "plot_weights", "plot_predictive"),
    ],
)
def test_function_of_one_pooled_effect_rejects_a_network(trace, name):
    function = getattr(dz, name)
    parameters = inspect.signature(function, annotation_format=4).parameters.values()
    extra = [{} for p in list(parameters)[1:] if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    with raises_input_error("network_unsupported"):
        function(trace, *extra)


def test_sensitivity_rejects_an_unfitted_network():
    with raises_input_error("network_unsupported"):
        dz.sensitivity(NetworkMeta(dz.load("smoking")))


def test_other_models_do_not_import_the_network_sampler():
    script = (
        "import sys, numpy as np, dpzoo as dz;"
        "dz.NormalLocation({'y': np.arange(4.0), 'se': np.ones(4)}).sample(draws=10);"
        "sys.exit('dpzoo.models.gibbs.network' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
