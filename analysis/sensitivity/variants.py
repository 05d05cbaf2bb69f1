"""The model variants of a sensitivity analysis, each with one change from the original model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.likelihoods.base import Likelihood
from dpzoo.models.likelihoods.estimates import validate_rho
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.messages import Remedy
from dpzoo.models.model import Model
from dpzoo.models.priors.base import Prior
from dpzoo.models.priors.grammar import parse_prior
from dpzoo.models.priors.mixture import NormalMixture
from dpzoo.models.priors.positive import HalfCauchy, HalfNormal, HalfPrior, LogNormal
from dpzoo.models.priors.real import Normal
from dpzoo.models.priors.specs import SCALE

# Values of the column `check`, which otherwise names the parameter whose prior changes.
ORIGINAL_CHECK = "as fitted"
LEAVE_OUT_CHECK = "without"
RHO_CHECK = "rho"
_BASELINES_CHECK = "baselines"

_MIN_LEAVE_OUT_UNITS, _MAX_LEAVE_OUT_UNITS = 3, 500


class Variant(NamedTuple):
    """One refit: its `check`, `setting` and `method` in the table, and its model's constructor.

    `unit` is the index of the unit that it leaves out, if any.
    """

    check: str
    setting: str
    method: str
    create_model: Callable[[], Model]
    unit: int | None = None


def format_variant_label(row: Any) -> str:
    """Describe a variant or its table row, as in "alpha = 2" or "without Aronson 1948"."""
    if row.check == _BASELINES_CHECK:
        return str(row.setting)
    if row.check in (ORIGINAL_CHECK, LEAVE_OUT_CHECK):
        return f"{row.check} {row.setting}".strip()
    is_distribution = row.setting.endswith(")")
    return f"{row.check} {'~' if is_distribution else '='} {row.setting}"


def iter_variants(
    models: Mapping[str, Model],
    shape_priors: Mapping[str, Sequence[Any]],
    tau_priors: Sequence[Any] | None,
    rhos: Sequence[float],
    baselines: bool,
    leave_out: bool,
) -> Iterator[Variant]:
    """Yield every variant. An invalid prior raises `InputError` here, before any sampling.

    `shape_priors` maps a parameter of G, such as alpha, to the priors to try in the models that
    have it. The other arguments are those of `sensitivity`.
    """
    for method, model in models.items():
        yield Variant(ORIGINAL_CHECK, "", method, model.replace)
    for (name, priors), (method, model) in product(shape_priors.items(), models.items()):
        if name in model.priors:
            yield from _iter_prior_variants(method, model, name, priors)
    for method, model in models.items():
        if model.distribution.has_heterogeneity:
            yield from _iter_scale_variants(method, model, tau_priors)
    for method, model in models.items():
        yield from _iter_location_variants(method, model)
    for method, model in models.items():
        yield from _iter_rho_variants(method, model, rhos)
    if baselines:
        for method, model in models.items():
            for setting, changes in _get_baseline_alternatives(model.likelihood).items():
                create_model = partial(model.replace, priors=changes)
                yield Variant(_BASELINES_CHECK, setting, method, create_model)
    if leave_out:
        for method, model in models.items():
            yield from _iter_leave_out_variants(method, model)


def _iter_scale_variants(
    method: str, model: Model, tau_priors: Sequence[Any] | None
) -> Iterator[Variant]:
    if tau_priors is not None:
        yield from _iter_prior_variants(method, model, "tau", tau_priors)
        return
    yield from _iter_prior_variants(method, model, *list_alternative_scale_priors(model))
    if model.predictor.is_nested and isinstance(model.priors["tau_within"], HalfPrior | LogNormal):
        priors = _rescale_prior(model.priors["tau_within"], (0.5, 2))
        yield from _iter_prior_variants(method, model, "tau_within", priors)


def _iter_location_variants(method: str, model: Model) -> Iterator[Variant]:
    """Halve and double the SDs of each mixture prior, and of a common effect's normal prior."""
    for name, prior in model.priors.items():
        is_common_effect = name.startswith("mu0") and not model.distribution.has_heterogeneity
        if isinstance(prior, NormalMixture):
            priors: list[Prior] = [
                NormalMixture.from_components(list(prior.weights), list(components))
                for components in zip(
                    *(_rescale_prior(normal, (0.5, 2)) for normal in prior.components), strict=True
                )
            ]
            yield from _iter_prior_variants(method, model, name, priors)
        elif is_common_effect and isinstance(prior, Normal):
            yield from _iter_prior_variants(method, model, name, _rescale_prior(prior, (0.5, 2)))


def _iter_rho_variants(method: str, model: Model, rhos: Sequence[float]) -> Iterator[Variant]:
    for rho in dict.fromkeys(rhos) if model.likelihood.depends_on_rho else ():
        validate_rho(rho, has_standard_errors=True)
        if rho != model.options.get("rho", 0):
            yield Variant(RHO_CHECK, f"{rho:g}", method, partial(model.replace, rho=rho))


def _iter_leave_out_variants(method: str, model: Model) -> Iterator[Variant]:
    if model.n_units > _MAX_LEAVE_OUT_UNITS:
        raise InputError(
            f"leaving out each {model.unit} takes at most {_MAX_LEAVE_OUT_UNITS} of them, not "
            f"{model.n_units:,}",
            code="too_many_units",
            remedies=[Remedy({"leave_out": False})],
        )
    if model.n_units >= _MIN_LEAVE_OUT_UNITS:
        for unit, label in enumerate(model.predictor.labels):
            create_model = partial(model.without_unit, label)
            yield Variant(LEAVE_OUT_CHECK, str(label), method, create_model, unit)


def _iter_prior_variants(
    method: str, model: Model, name: str, specs: Sequence[Any]
) -> Iterator[Variant]:
    if isinstance(specs, str) or not np.iterable(specs):
        raise InputError(
            f"the priors to try for {name} must be a list, not {specs!r}", code="invalid_prior_list"
        )
    for prior in dict.fromkeys(map(parse_prior, specs)):
        create_model = partial(model.replace, priors={name: prior})
        create_model()  # validates the prior
        yield Variant(name, str(prior), method, create_model)


def _get_baseline_alternatives(likelihood: Likelihood) -> dict[str, dict[str, Any]]:
    """Return other priors on the trials' baselines, by name."""
    if not isinstance(likelihood, TwoArmLikelihood):
        return {}
    return {"independent baselines": {"nu0": likelihood.default_baseline_mean, "tau_nu": 10.0}}


def list_alternative_scale_priors(model: Model) -> tuple[str, Sequence[Prior]]:
    """Return the name of the effects' scale parameter, and the default priors to try for it.

    Their scales are multiples of that of the model's prior, so they follow the data's units.
    """
    name = next(name for name in ("cov", "tau", "tau_scaled") if name in model.priors)
    prior = model.priors[name]
    if name == "cov":
        return name, _rescale_prior(prior, (0.25, 4))
    if prior.is_fixed:
        return name, _rescale_prior(prior, (0.5, 2))
    reference = prior if isinstance(prior, HalfPrior) else _get_default_prior(model, name)
    priors = _rescale_prior(prior, (0.5, 2)) if isinstance(prior, LogNormal) else []
    priors += _rescale_prior(reference, (0.5, 1, 2))
    priors += [HalfNormal(reference.args[-1]), HalfCauchy(reference.args[-1])]
    if model.likelihood.measure.is_ratio and SCALE.paper_prior:
        priors.append(SCALE.paper_prior)
    return name, [alternative for alternative in priors if alternative != prior]


def _get_default_prior(model: Model, name: str) -> Prior:
    priors = {"preset": "default"}
    if name == "tau" and "corr" in model.parameter_specs:
        # A prior on corr keeps a longitudinal model's default priors on the original time scale.
        priors["corr"] = "lkj(1)"
    return model.replace(priors=priors).priors[name]


def _rescale_prior(prior: Prior, factors: Sequence[float]) -> list[Prior]:
    """Return a copy of `prior` for each factor, with its scale multiplied by that.

    The scale is a lognormal's median, and any other prior's last argument.
    """
    if isinstance(prior, LogNormal):
        return [prior.scale_by(factor) for factor in factors]
    *shape_arguments, scale = prior.args
    return [
        type(prior)(*shape_arguments, *parse_prior(np.multiply(scale, factor)).args)
        for factor in factors
    ]
