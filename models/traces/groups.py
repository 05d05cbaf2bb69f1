"""The groups that ArviZ's checks need: `posterior_predictive`, `log_likelihood` and `log_prior`.

All three treat a unit's effects as part of the likelihood. So a replicate is of new units with the
same design, the log-likelihood is each unit's with its effects integrated out, and the prior is
that of the hyperparameters. Conditional on its effects, a unit fits too well to check anything.
"""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from ..errors import InputError
from ..loo.pointwise import (
    MAX_LOO_DRAWS,
    choose_draw_count,
    compute_log_likelihood,
    compute_pointwise_densities,
)
from ..replicates import draw_replicates
from ..results import Fit
from ..serialization import (
    SAMPLE_DIMS,
    convert_to_datatree,
    create_coordinates,
    create_group,
    get_dimension_labels,
)
from .log_prior import compute_log_prior
from .reconstruction import read_fit

# The limit on draws times units, within which a default fit of `MAX_UNTHINNED_UNITS` is kept whole.
MAX_STORED_VALUES, MAX_UNTHINNED_UNITS = 500_000, 50
# Replicates have a value for every row and arm, and a separate limit.
MAX_REPLICATED_VALUES, MIN_REPLICATES, MAX_REPLICATES = 2_000_000, 100, 1000
_REPLICATE_BATCH_VALUES = 100_000


def add_log_likelihood(trace: xr.DataTree, draws: int | None = None) -> xr.DataTree:
    """Return a thinned copy of a fit with a `log_likelihood`, for `az.loo` and `az.compare`.

    Parameters
    ----------
    trace : xarray.DataTree
        The result of a model's `fit()`, from either engine. It is not modified.
    draws : int, optional
        The maximum number of draws to keep over all chains, up to 4,000. The default is 4,000 for
        up to 100 units, falling to 1,000 for 400 or more, where no one unit is very influential.

    Returns
    -------
    xarray.DataTree
        The copy. Its `log_likelihood` group has one variable of shape (chain, draw, unit), in which
        each unit's effects are integrated out.

    Examples
    --------
    >>> import arviz as az, dpzoo as dz
    >>> trace = dz.BinaryMeta(dz.load("bcg"), effects="dp").fit(seed=1)
    >>> elpd = az.loo(dz.add_log_likelihood(trace)).elpd
    """
    if not isinstance(trace, xr.DataTree) or "posterior" not in trace:
        raise InputError(
            f"trace must be what a model's fit() returns, not {type(trace).__name__}",
            code="invalid_trace",
        )
    fit = read_fit(trace)
    _require_complete_posterior(fit)
    chain_count = fit.shape[0]
    if draws is None:
        draws = choose_draw_count(fit)
    if not (isinstance(draws, Integral) and chain_count <= draws <= MAX_LOO_DRAWS):
        raise InputError(
            f"draws must be an integer from {chain_count} to {MAX_LOO_DRAWS:,}, not {draws!r}",
            code="invalid_draw_count",
        )
    trace = trace.drop_nodes("log_likelihood", errors="ignore")
    trace = trace.isel(draw=fit.get_thinned_indices(draws), missing_dims="ignore").copy(deep=True)
    name, unit = fit.model.likelihood.observed_name, fit.model.unit
    coords = {dim: trace["posterior"][dim] for dim in SAMPLE_DIMS} | {unit: fit.unit_labels}
    variable = ((*SAMPLE_DIMS, unit), compute_log_likelihood(fit, draws))
    trace["log_likelihood"] = xr.Dataset({name: variable}, coords)
    return trace


def _require_complete_posterior(fit: Fit) -> None:
    if missing := [name for name in fit.model.layout.dims if name not in fit.posterior]:
        raise InputError(
            f"the log-likelihood needs {', '.join(missing)}, which this trace lacks",
            code="incomplete_trace",
        )
    for name, (dim, *_) in fit.model.predictor.latent_dims.items():
        if fit.posterior[name].shape[2:3] != fit.model.layout.draw_shapes[name][:1]:
            raise InputError(
                f"the log-likelihood needs {name} by chain, draw and every {dim}",
                code="incomplete_trace",
            )


def add_arviz_groups(trace: xr.DataTree) -> xr.DataTree:
    """Return a copy of a fit with the groups that ArviZ's checks need.

    Parameters
    ----------
    trace : xarray.DataTree
        The result of a model's `fit()`, or of `pm.sample` on its `build()`. It is not modified.

    Returns
    -------
    xarray.DataTree
        The copy, with `posterior_predictive`, `log_likelihood` and `log_prior`. With over 50 units
        it is thinned to the draws that `add_log_likelihood` keeps.

    Examples
    --------
    >>> import arviz as az, dpzoo as dz
    >>> trace = dz.add_arviz_groups(dz.NormalLocation(dz.load("teacher")).fit(seed=1))
    >>> sensitivity = az.psense_summary(trace, var_names=["pop_mean", "tau"])
    """
    fit = read_fit(trace)
    layout = fit.model.layout
    result = create_complete_trace(replace(fit, posterior=layout.select_posterior(fit.posterior)))
    # Copy the variables and groups that the user added.
    draw_indices = fit.get_thinned_indices(_get_max_stored_draws(fit))
    for name in fit.posterior.keys() - layout.dims.keys():
        result["posterior"][name] = trace["posterior"][name].isel(draw=draw_indices).variable
    for name in trace.children.keys() - result.children.keys():
        result[name] = trace[name].copy()
    return result


def create_complete_trace(fit: Fit) -> xr.DataTree:
    """Convert `fit` to a trace with the three groups, as the commands save it."""
    fit, unit_log_likelihood, _ = compute_pointwise_densities(fit, _get_max_stored_draws(fit))
    model, log_likelihood = fit.model, np.moveaxis(unit_log_likelihood, 0, -1)
    trace = convert_to_datatree(fit)
    _add_posterior_predictive(trace, fit)
    coords = create_coordinates(get_dimension_labels(fit))
    variable = ((*SAMPLE_DIMS, model.unit), log_likelihood)
    trace["log_likelihood"] = create_group({model.likelihood.observed_name: variable}, coords)
    trace["log_prior"] = create_group(compute_log_prior(fit), coords)
    return trace


def _add_posterior_predictive(trace: xr.DataTree, fit: Fit) -> None:
    likelihood, row_dim = fit.model.likelihood, fit.model.predictor.row_dim
    draw_indices = _select_replicated_draws(fit)
    columns = _draw_replicated_columns(fit, draw_indices)
    dims = (*SAMPLE_DIMS, row_dim)
    variables: dict[str, Any] = {name: (dims, draws) for name, draws in columns.items()}
    labels = get_dimension_labels(fit) | {"draw": draw_indices}
    if likelihood.arm_labels:
        # Add the arms as one variable too, as the log-likelihood and the PyMC graph have them.
        name, arm_columns = likelihood.observed_name, likelihood.observed_columns
        labels["arm"] = likelihood.arm_labels
        variables[name] = ((*dims, "arm"), np.stack([columns[arm] for arm in arm_columns], -1))
        observed = np.column_stack([likelihood.data[arm] for arm in arm_columns])
        arm_coords = {"arm": list(likelihood.arm_labels)}
        trace["observed_data"][name] = xr.DataArray(observed, arm_coords, (row_dim, "arm"))
    trace["posterior_predictive"] = create_group(variables, create_coordinates(labels))


def _draw_replicated_columns(fit: Fit, draw_indices: np.ndarray) -> dict[str, np.ndarray]:
    """Draw each observed column as (chain, draw, row), in batches that fit in the CPU's cache."""
    rng, chain_count = np.random.Generator(np.random.SFC64(0)), fit.shape[0]
    row_count = fit.model.predictor.n_rows
    batch_size = max(_REPLICATE_BATCH_VALUES // (chain_count * row_count), 1)
    batches: dict[str, list[np.ndarray]] = {}
    for start in range(0, len(draw_indices), batch_size):
        subset = fit.select_draws(draw_indices[start : start + batch_size])
        for name, draws in draw_replicates(subset, rng, math.prod(subset.shape)).items():
            batches.setdefault(name, []).append(draws.reshape(*subset.shape, row_count))
    return {name: np.concatenate(arrays, axis=1) for name, arrays in batches.items()}


def _get_max_stored_draws(fit: Fit) -> int:
    """A default fit that must be thinned keeps the draws that a report has already scored."""
    n_units = fit.model.n_units
    if n_units <= MAX_UNTHINNED_UNITS:
        return MAX_STORED_VALUES // n_units
    return choose_draw_count(fit)


def _select_replicated_draws(fit: Fit) -> np.ndarray:
    """With one observed value per unit, `az.loo_pit` needs a replicate of every draw."""
    value_count = fit.model.predictor.n_rows * len(fit.model.likelihood.observed_columns)
    if value_count == fit.model.n_units:
        return np.arange(fit.shape[1])
    replicate_count = min(max(MAX_REPLICATED_VALUES // value_count, MIN_REPLICATES), MAX_REPLICATES)
    return fit.get_thinned_indices(replicate_count)
