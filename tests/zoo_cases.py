"""Small test models that cover every likelihood and predictor."""

from functools import cache

import numpy as np

import dpzoo as dz

EFFECTS_NAMES = ("normal", "t", "dp", "mixture")
META_ONLY_EFFECTS = ("skew_t", "common")


def _load_unbalanced_orthodont():
    """Load the orthodont data without the last subject's last two visits."""
    return dz.load("orthodont")[:-2]


def _load_nested_trials():
    """Load the BCG trials, with each consecutive pair nested in one study."""
    trials = dz.load("bcg")
    return trials.assign(study=[f"site {j // 2}" for j in range(len(trials))])


# Maps a case name to a function that returns (model class, data, keyword arguments).
MODEL_CASES = {
    "estimates": lambda: (dz.NormalLocation, dz.load("teacher"), {}),
    "no errors": lambda: (dz.NormalLocation, {"y": [0.1, 2.0, -1.0, 0.7]}, {}),
    "nested": lambda: (dz.NormalLocation, dz.load("schools"), {}),
    "correlated": lambda: (dz.NormalLocation, dz.load("schools")[:14][::-1], {"rho": 0.6}),
    "odds": lambda: (dz.BinaryMeta, dz.load("catheters"), {}),
    "risks": lambda: (dz.BinaryMeta, _load_nested_trials(), {"measure": "rr", "fixed": "latitude"}),
    "differences": lambda: (dz.BinaryMeta, dz.load("magnesium"), {"measure": "rd"}),
    "rates": lambda: (dz.RateMeta, dz.load("warfarin"), {}),
    "proportions": lambda: (dz.OneArm, dz.load("vasospasm"), {}),
    "one rate": lambda: (dz.OneArm, {"events": [0, 3, 9], "time": [10.0, 25.5, 30.0]}, {}),
    "lines": lambda: (dz.Longitudinal, _load_unbalanced_orthodont(), {"fixed": "sex"}),
    "known": lambda: (
        dz.Longitudinal,
        _load_unbalanced_orthodont(),
        {"priors": {"residual_cov": np.eye(4) + 0.5}},
    ),
    "binary": lambda: (
        dz.Longitudinal,
        _load_unbalanced_orthodont().assign(y=lambda d: 1 + (d["y"] > 24)),
        {},
    ),
    "counts": lambda: (
        dz.Longitudinal,
        dz.load("epilepsy")[:60],
        {"family": "count", "random": "1", "fixed": "time"},
    ),
}
# Each meta-only distribution with estimates, nesting, moderators, two arms and one arm.
META_ONLY_CASES = [
    (case, effects)
    for case in ("no errors", "nested", "risks", "one rate")
    for effects in META_ONLY_EFFECTS
]


@cache
def _read_case(case):
    """Return `MODEL_CASES[case]()` with its data as a validated, read-only table."""
    model_class, data, options = MODEL_CASES[case]()
    return model_class, model_class(data, **options).table, options


def build_small_model(case, effects, truncation=4):
    """Build the model of `MODEL_CASES[case]` with the effects distribution `effects`."""
    model_class, table, options = _read_case(case)
    return model_class(table, effects, truncation=truncation, **options)


def select_first_rows(model, row_count):
    """Return `model`, with the same priors, for the first `row_count` rows of its data."""
    return model.with_columns({name: x[:row_count] for name, x in model.table.columns.items()})


def assert_arviz_compatible(fit):
    """Assert that ArviZ's main functions return finite results after `add_arviz_groups`."""
    import arviz as az  # takes a second, and most importers of this module do not need it

    trace, model = dz.add_arviz_groups(fit), dz.model_of(fit)
    observed, predicted = trace.observed_data, trace.posterior_predictive
    assert {k: v.dims[2:] for k, v in predicted.items()} == {k: v.dims for k, v in observed.items()}
    assert all(predicted[k].shape[2:] == v.shape for k, v in observed.items())
    assert set(trace.log_likelihood) <= set(observed)
    assert set(trace.log_prior) == {k for k, prior in model.priors.items() if not prior.is_fixed}
    var_names = [name for name in ("pop_mean", "tau") if name in trace.posterior]
    summary = az.summary(trace, var_names=var_names, round_to="none")
    assert np.isfinite(summary.to_numpy(float)).all()
    sensitivity = az.psense_summary(trace, var_names=var_names)
    assert np.isfinite(sensitivity[["prior", "likelihood"]].to_numpy()).all()
    loo_result = az.loo(trace)
    assert np.isfinite(loo_result.elpd) and loo_result.elpd_i.shape == (model.n_units,)
    az.plot_ppc_dist(trace, num_samples=3, kind="ecdf", backend="none")
    az.plot_trace(trace, var_names=var_names, backend="none")
    az.plot_dist(trace, var_names=var_names, backend="none")
