"""Combining a user's priors with the defaults of a model's three parts."""

from collections.abc import Mapping, Set
from typing import Any

from .errors import InputError
from .likelihoods.base import Likelihood
from .predictors.hyperpriors import PriorScales, create_hyperpriors
from .priors.base import Prior, Priors
from .random_effects import EFFECTS_PARAMETER_SPECS
from .random_effects.base import RandomEffects

# A single random term has no correlation, and a common effect no tau, so these may go unused.
_OPTIONAL_PRIORS = {"corr", "corr_scaled", "tau"}
_REASONS_FOR_ABSENCE = {
    "beta": "there are no fixed terms",
    "sigma": "the data have standard errors, or are events",
    "tau_within": "it needs several rows per study, with known errors or events",
}


def resolve_priors(
    likelihood: Likelihood, effects: RandomEffects, user_priors: Priors, explicit_names: Set[str]
) -> dict[str, Prior]:
    """Return every parameter's prior.

    The `user_priors` that are not in `explicit_names` come from a preset, and are dropped where
    they do not apply.
    """
    for name, replaced in _get_replaced_priors(likelihood).items():
        if name not in user_priors:
            continue
        if conflicts := sorted(explicit_names & set(replaced)):
            raise InputError(
                f"{name} takes the place of {' and '.join(conflicts)}", code="conflicting_priors"
            )
        user_priors = {k: prior for k, prior in user_priors.items() if k not in replaced}
    scales = _compute_prior_scales(likelihood, effects)
    priors = create_hyperpriors(likelihood.predictor).resolve_priors(user_priors, scales)
    if not effects.has_heterogeneity:
        del priors["tau"]
    priors |= likelihood.resolve_priors(user_priors, effects)
    optional = _OPTIONAL_PRIORS if effects.has_heterogeneity else {*_OPTIONAL_PRIORS, "tau_within"}
    if unused := explicit_names - {*priors, *EFFECTS_PARAMETER_SPECS, *optional}:
        name = min(unused)
        reason = _REASONS_FOR_ABSENCE.get(name, f"the model's are {', '.join(priors)}")
        raise InputError(f"{name} takes no prior here: {reason}", code="unused_prior")
    return priors | dict(effects.priors)


def _compute_prior_scales(likelihood: Likelihood, effects: RandomEffects) -> PriorScales:
    tail_factor = effects.compute_tail_factor(likelihood.predictor.n_units)
    return likelihood.prior_scales._replace(tail_factor=tail_factor, tau_factor=effects.tau_factor)


def find_data_scaled_priors(
    likelihood: Likelihood, effects: RandomEffects, default_names: Set[str]
) -> frozenset[str]:
    """Return those of the default priors `default_names` that depend on the observed outcomes."""
    parameters = likelihood.data_scaled_parameters
    if _compute_prior_scales(likelihood, effects).tail_widening > 1:
        parameters = parameters | {"tau"}
    return frozenset(name for name in default_names if name.removesuffix("_scaled") in parameters)


def override_priors(
    likelihood: Likelihood, user_priors: Priors, resolved: Priors, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `overrides`, and those earlier `user_priors` that are compatible with them."""
    replacements = _get_replaced_priors(likelihood)
    displaced = {name for name, replaced in replacements.items() if overrides.keys() & replaced}
    displaced.update(*(replacements.get(name, ()) for name in overrides))
    retained = set(EFFECTS_PARAMETER_SPECS)
    if "preset" not in overrides:
        retained |= {*resolved, "tau"} - displaced
    return {name: prior for name, prior in user_priors.items() if name in retained} | {**overrides}


def _get_replaced_priors(likelihood: Likelihood) -> dict[str, tuple[str, ...]]:
    hyperpriors = create_hyperpriors(likelihood.predictor)
    return {**hyperpriors.replaced_priors, **likelihood.replaced_priors}
