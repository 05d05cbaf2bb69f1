"""The plain PyMC models, against dpzoo's builder, SciPy, the compiled sampler and JAGS.

Compiling a model for NUTS takes up to two minutes, so only three models are sampled. All six are
checked exactly, with interpreted graphs: the likelihood against the builder's, and the prior
against SciPy's densities.
"""

import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from montecarlo import assert_moments, assert_same_posterior_moments
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor_modes import interpret_graphs, sample_with_nutpie
from scipy import special, stats

import dpzoo as dz
from dpzoo.models import reference

REFERENCE_PATH = Path(__file__).parents[1] / "reference.json"
DESIGN = np.column_stack([np.ones(4), [8, 10, 12, 14]])
ALPHA = 2
TRUNCATION = 4
DATASETS = {"location": "teacher", "binary": "catheters", "longitudinal": "orthodont"}
ZOO_CLASSES = {
    "location": dz.NormalLocation,
    "binary": dz.BinaryMeta,
    "longitudinal": dz.Longitudinal,
}
# The SD of each normal prior, and the scale of each half-normal prior.
NORMAL_SDS = {
    "location": {"mu0": 1},
    "binary": {"mu0": 2.82, "nu0": 10},
    "longitudinal": {"mu0": 100},
}
HALF_NORMAL_SCALES = {
    "location": {"tau": 0.5},
    "binary": {"tau": 0.5, "tau_nu": 2},
    "longitudinal": {"tau": 5, "sigma": 3},
}


def load_arrays(family):
    """Return the positional arguments of the family's plain PyMC models."""
    data = dz.load(DATASETS[family])
    if family == "longitudinal":
        return data["y"].to_numpy().reshape(-1, len(DESIGN)), DESIGN
    columns = ["y", "se"] if family == "location" else ["events_t", "n_t", "events_c", "n_c"]
    return [data[column].to_numpy() for column in columns]


def build_plain_model(family, effects, **options):
    if family != "binary":
        options["mu0_sd"] = NORMAL_SDS[family]["mu0"]
        options |= {f"{name}_scale": scale for name, scale in HALF_NORMAL_SCALES[family].items()}
    build_model = getattr(reference, f"build_{family}_{effects}_model")
    return build_model(*load_arrays(family), **options)


def build_zoo_model(family, effects, alpha=None, truncation=None):
    priors = {name: f"normal(0, {sd})" for name, sd in NORMAL_SDS[family].items()}
    priors |= {name: f"halfnormal({scale})" for name, scale in HALF_NORMAL_SCALES[family].items()}
    if effects == "dp":
        priors["alpha"] = alpha
    return ZOO_CLASSES[family](dz.load(DATASETS[family]), effects, priors, truncation=truncation)


def compute_weights(v):
    return np.append(v, 1) * np.append(1, np.cumprod(1 - v))


def draw_builder_point(family, effects):
    """Return the variables of a prior draw from `build()`, and its "log_likelihood"."""
    options = {"alpha": ALPHA, "truncation": TRUNCATION} if effects == "dp" else {}
    model = build_zoo_model(family, effects, **options).build()
    names = ["mu0", "tau", "corr", "sigma", "nu0", "tau_nu", "nu", "theta", "pop_mean"]
    outputs = {name: model[name] for name in names if name in model.named_vars}
    (observed,) = model.observed_RVs
    log_likelihood = pm.logp(observed, model.rvs_to_values[observed], warn_rvs=False)
    outputs["log_likelihood"] = log_likelihood.sum()
    inputs = [model["stick_u"]] if effects == "dp" else []
    function = pm.compile(inputs, list(outputs.values()), random_seed=1)
    rngs = [
        variable
        for variable in function.get_shared()
        if isinstance(variable.get_value(borrow=True), np.random.Generator)
    ]
    initial_states = [rng.get_value() for rng in rngs]

    def evaluate_outputs(*arguments):
        for rng, state in zip(rngs, initial_states, strict=True):
            rng.set_value(state)
        return dict(zip(outputs, function(*arguments), strict=True))

    if effects == "normal":
        return evaluate_outputs()
    # The builder does not expose its atoms. With the random state held fixed, pop_mean is
    # weights @ atoms, so TRUNCATION different weight vectors determine them.
    sticks = np.random.default_rng(1).uniform(0.1, 0.9, (TRUNCATION, TRUNCATION - 1))
    points = [evaluate_outputs((1 - v) ** ALPHA) for v in sticks]
    weights = [compute_weights(v) for v in sticks]
    atoms = np.linalg.solve(weights, [point["pop_mean"] for point in points])
    return points[0] | {"v": sticks[0], "atoms": atoms}


def convert_to_free_variables(point, effects):
    """Add the non-centred variables and the packed Cholesky factor of the plain PyMC models."""
    name = "atoms" if effects == "dp" else "theta"
    deviations = point[name] - point["mu0"]
    if "corr" not in point:
        return point | {f"{name}_z": deviations / point["tau"]}
    cholesky = point["tau"][:, None] * np.linalg.cholesky(point["corr"])
    standardized = np.linalg.solve(cholesky, deviations.T).T
    return point | {f"{name}_z": standardized, "cholesky": cholesky[np.tril_indices(2)]}


@pytest.fixture(
    scope="module",
    params=[(family, effects) for family in DATASETS for effects in ("normal", "dp")],
    ids="-".join,
)
def evaluation(request):
    """(family, a prior draw from the builder, the plain model's values at that draw)."""
    family, effects = request.param
    options = {"alpha": ALPHA, "truncation": TRUNCATION} if effects == "dp" else {}
    with interpret_graphs():
        point = convert_to_free_variables(draw_builder_point(family, effects), effects)
        point["cluster_u"] = np.random.default_rng(2).random(len(load_arrays(family)[0]))
        model = remove_value_transforms(build_plain_model(family, effects, **options))
        names = [variable.name for variable in model.deterministics]
        outputs = dict(zip(names, model.replace_rvs_by_values(model.deterministics), strict=True))
        outputs |= {"log_prior": model.varlogp, "log_likelihood": model.observedlogp}
        function = model.compile_fn(list(outputs.values()), inputs=model.value_vars)
        values = function({variable.name: point[variable.name] for variable in model.value_vars})
    return family, point, dict(zip(outputs, values, strict=True))


def test_likelihood_and_derived_variables_equal_the_builders(evaluation):
    _, point, values = evaluation
    shared_names = values.keys() & point.keys()
    assert {"log_likelihood", "pop_mean"} <= shared_names
    for name in shared_names:
        np.testing.assert_allclose(values[name], point[name], rtol=1e-7, err_msg=name)


def test_prior_density_matches_the_documented_equations(evaluation):
    family, point, values = evaluation
    terms = [stats.norm(0, sd).logpdf(point[name]) for name, sd in NORMAL_SDS[family].items()]
    for name, scale in HALF_NORMAL_SCALES[family].items():
        terms.append(stats.halfnorm(0, scale).logpdf(point[name]))
    if "v" in point:
        terms += [stats.beta(1, ALPHA).logpdf(point["v"]), stats.norm.logpdf(point["atoms_z"])]
    else:
        terms.append(stats.norm.logpdf(point["theta_z"]))
    if family == "binary":
        terms.append(stats.norm(point["nu0"], point["tau_nu"]).logpdf(point["nu"]))
    if family == "longitudinal":
        # LKJ(1) is uniform on rho. The Jacobian is from the Cholesky factor to (tau, rho).
        jacobian = np.sqrt(1 - point["corr"][0, 1] ** 2) / point["tau"][1]
        terms.append(np.log(jacobian / 2))
    assert values["log_prior"] == pytest.approx(sum(map(np.sum, terms)))


def compute_component_log_likelihood(family, point):
    """Return each unit's log-likelihood at each atom, shaped (unit, atom)."""
    atoms = point["atoms"]
    if family == "longitudinal":
        y, design = load_arrays(family)
        return stats.norm(atoms @ design.T, point["sigma"]).logpdf(y[:, None, :]).sum(axis=2)
    columns = [array[:, None] for array in load_arrays(family)]
    if family == "location":
        y, se = columns
        return stats.norm(atoms, se).logpdf(y)
    events_t, n_t, events_c, n_c = columns
    nu = point["nu"][:, None]
    treated = stats.binom(n_t, special.expit(nu + atoms / 2)).logpmf(events_t)
    return treated + stats.binom(n_c, special.expit(nu - atoms / 2)).logpmf(events_c)


@pytest.mark.parametrize(
    "evaluation", [(family, "dp") for family in DATASETS], indirect=True, ids="-".join
)
def test_cluster_labels_invert_the_conditional_cdf(evaluation):
    family, point, values = evaluation
    log_weights = np.log(compute_weights(point["v"]))
    log_joint = log_weights + compute_component_log_likelihood(family, point)
    cdfs = special.softmax(log_joint, axis=1).cumsum(axis=1)
    expected = [np.searchsorted(cdf, u) for cdf, u in zip(cdfs, point["cluster_u"], strict=True)]
    np.testing.assert_array_equal(values["cluster"], expected)
    np.testing.assert_allclose(values["theta"], point["atoms"][expected])


@pytest.mark.parametrize(
    ("family", "effects", "sampler_options"),
    [
        ("location", "normal", {}),
        ("location", "dp", {"target_accept": 0.99}),
        ("binary", "normal", {}),
    ],
)
def test_posterior_matches_jags_and_the_compiled_sampler(family, effects, sampler_options):
    model = build_plain_model(family, effects)
    trace = sample_with_nutpie(model=model, chains=4, random_seed=1, quiet=True, **sampler_options)
    draws = {name: array.values for name, array in trace.posterior.items()}

    expected_moments = json.loads(REFERENCE_PATH.read_text())[f"{DATASETS[family]}-{effects}"]
    names = ["pop_mean", *NORMAL_SDS[family], *HALF_NORMAL_SCALES[family]]
    for name in names:
        expected = expected_moments["posterior"][name]
        moments = [expected[key] for key in ("mean", "sd", "mcse", "mcse_sd")]
        assert_moments(draws[name], *moments, name)

    options = {"alpha": 1, "truncation": 16} if effects == "dp" else {}
    compiled_trace = build_zoo_model(family, effects, **options).fit(seed=1)
    compiled_draws = {name: array.values for name, array in compiled_trace.posterior.items()}
    assert_same_posterior_moments(draws, compiled_draws, [*names, "theta"])
