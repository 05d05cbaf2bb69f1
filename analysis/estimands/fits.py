"""Conversion of the `traces` argument, one trace or several by name, to `Fit` objects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.model import Model
from dpzoo.models.results import Fit
from dpzoo.models.traces.conversion import ensure_fit

if TYPE_CHECKING:
    from xarray import DataTree

type Fits = Mapping[str, Fit]
type Traces = DataTree | Fit | Mapping[str, DataTree] | Fits


def convert_to_fit(trace: Any, *, allow_networks: bool = False) -> Fit:
    fit = ensure_fit(trace)
    if not allow_networks:
        reject_network(fit.model)
    return fit


def reject_network(model: Model) -> None:
    """Raise `InputError` if `model` is a network, for an analysis that needs one pooled effect."""
    if model.predictor.is_network:
        raise InputError(
            "this function needs one pooled effect, and a network has one for each pair of "
            "treatments. Use dz.compare_treatments, dz.rank_treatments and dz.split_nodes, or "
            "`dpzoo network` for the whole report",
            code="network_unsupported",
        )


def is_named_collection(traces: object) -> TypeGuard[Mapping[str, Any]]:
    """Whether `traces` maps names to traces. A single trace is also a mapping, of its groups."""
    return isinstance(traces, Mapping) and not hasattr(traces, "attrs")


def convert_to_fits(traces: Traces, *, allow_networks: bool = False) -> dict[str, Fit]:
    """Convert one trace, or several by name, which must have the same data and effect measure."""
    if not is_named_collection(traces):
        fit = convert_to_fit(traces, allow_networks=allow_networks)
        return {fit.model.effects: fit}
    fits = {
        str(name): convert_to_fit(trace, allow_networks=allow_networks)
        for name, trace in traces.items()
    }
    if not fits:
        raise InputError(
            "traces must contain at least one fit, as in {'normal': a, 'dp': b}",
            code="too_few_fits",
        )
    (primary_name, primary_fit), *others = fits.items()
    for name, fit in others:
        if not _have_same_data(primary_fit.model, fit.model):
            raise InputError(
                f"{primary_name!r} and {name!r} were not fitted to the same data",
                code="different_data",
            )
    return fits


def convert_to_unmodified_fits(traces: Traces, *, allow_networks: bool = False) -> dict[str, Fit]:
    """Convert `traces` for a caller that refits or describes the model: reject a modified graph."""
    fits = convert_to_fits(traces, allow_networks=allow_networks)
    for fit in fits.values():
        fit.require_unmodified()
    return fits


def get_primary_fit(fits: Fits) -> Fit:
    """Return the first fit, which is the reference for the others."""
    return next(iter(fits.values()))


def get_largest_fit(fits: Fits) -> Fit:
    """Return the fit with the most covariates; the first, if several tie."""
    return max(fits.values(), key=lambda fit: len(fit.model.predictor.covariate_space.covariates))


def select_heterogeneous_fits(fits: Fits) -> dict[str, Fit]:
    """Return the fits whose effects differ between units, which excludes a common effect."""
    return {name: fit for name, fit in fits.items() if fit.model.distribution.has_heterogeneity}


def has_moderators(fit: Fit) -> bool:
    """Whether `fit` is a meta-regression, so that its heterogeneity is residual."""
    return bool(fit.model.predictor.terms) and not fit.model.predictor.time_column


def get_clustered_fit(traces: Traces) -> Fit:
    """Return the only fit in `traces` that has cluster labels."""
    clustered_fits = [fit for fit in convert_to_fits(traces).values() if fit.cluster is not None]
    if len(clustered_fits) != 1:
        raise InputError(
            "traces must contain exactly one fit with DP or mixture effects, "
            f"not {len(clustered_fits)}",
            code="no_unique_clustered_fit",
        )
    return clustered_fits[0]


def get_refit_seed(fit: Fit) -> int:
    """Return the seed of `fit` if it is an integer, and otherwise 0, so refits are reproducible."""
    return int(fit.seed) if str(fit.seed).isdecimal() else 0


def validate_prob(prob: float) -> float:
    """Return the interval probability `prob`, or raise `InputError` if it is outside (0, 1)."""
    if not 0 < prob < 1:
        raise InputError(
            f"an interval's probability must be between 0 and 1, such as 0.95, not {prob}",
            code="invalid_prob",
        )
    return prob


def _have_same_data(model: Model, other: Model) -> bool:
    """Whether two models have the same units, observations and effect measure."""
    columns, other_columns = model.data_columns, other.data_columns
    compared_names = (
        model.unit,
        *(["treatment"] if model.predictor.is_network else []),
        *model.likelihood.observed_columns,
        *(other_columns.keys() & model.likelihood.known_columns),
    )
    if model.likelihood.measure.effect_name != other.likelihood.measure.effect_name:
        return False
    return all(
        np.array_equal(columns[name], other_columns.get(name, ())) for name in compared_names
    )
