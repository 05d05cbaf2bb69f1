"""The meta-analytic-predictive (MAP) prior: a meta-analysis's prediction for a new control arm."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engines import sample_posterior
from ..errors import ConvergenceWarning, InputError
from ..io import Table
from ..likelihoods.two_arms import TwoArmLikelihood
from ..measures import MEASURES
from ..messages import Diagnostic
from ..model import Model
from ..number_format import round_relative
from ..priors.grammar import PriorsInput
from ..results import Fit
from ..traces.conversion import ensure_fit
from ..zoo import NormalLocation, OneArm
from .arguments import parse_count, parse_patient_scale
from .families import BETA, GAMMA, NORMAL, ConjugateFamily
from .mixture_fit import KNOT_PROBABILITIES, MAX_FITTED_COMPONENTS, fit_mixture
from .mixture_prior import REPORTED_PROBABILITIES, Derivation, MixturePrior
from .predictive import (
    MAX_POSTERIOR_DRAWS,
    compute_predictive_quantiles,
    is_trace,
    validate_at,
)

_FAMILIES_BY_MEASURE = {
    MEASURES[key].display_name: family
    for key, family in {"proportion": BETA, "rate": GAMMA, "mean": NORMAL, "effect": NORMAL}.items()
}
_MAX_LONG_RUN_STUDIES = 50  # with more, the prediction is precise after a default run
_LONG_RUN_THIN = 3
# Beyond either error the mixture is a poor approximation, and gives a warning.
_MAX_CDF_ERROR, _MAX_LOG_ODDS_ERROR = 0.02, math.log(2)
# These notes describe the effect size that a meta-analysis would compute from the table.
_EFFECT_NOTES = ("reading.means", "reading.arm_difference")


def derive_map_prior(
    source: Any,
    *,
    effects: str | None = None,
    priors: PriorsInput = None,
    seed: int | None = None,
    at: Mapping[str, Any] | None = None,
    sigma: float | None = None,
    exposure: float | None = None,
    components: int | None = None,
    **options: Any,
) -> MixturePrior:
    """Derive the meta-analytic-predictive prior of a new trial's control arm.

    Parameters
    ----------
    source : trace, table or path
        A one-arm fit of proportions, rates or means, which is used as it is. Or the historical
        trials, as any table or file that `read` accepts or as a two-arm fit of counts; their
        control arms are then fitted here.
    effects : str, optional
        The distribution of the control arms' true values, as for `OneArm`. By default "normal".
    priors : mapping, optional
        The priors of that meta-analysis, such as `{"tau": "halfnormal(1)"}`.
    seed : int, optional
        The seed of that meta-analysis. By default 1, so that a table always gives the same prior.
    at : dict, optional
        The new trial's value of each moderator of a one-arm fit.
    sigma : float, optional
        For means, the SD of one patient's outcome. By default it is pooled from a table's SDs.
    exposure : float, optional
        For rates, one new patient's follow-up, in the table's unit of time. By default 1.
    components : int, optional
        The number of components, up to 8. By default, the fewest that match the predictive
        distribution function within 0.003, and its tail probabilities within about 15%.
    **options
        The keywords of `tidy`, for reading a table.

    Returns
    -------
    MixturePrior
        A beta, gamma or normal mixture on the outcome's scale, with its `fit_quality`.

    Warns
    -----
    ConvergenceWarning
        If the draws failed a convergence check, or the mixture fits poorly.

    Examples
    --------
    >>> import dpzoo as dz
    >>> prior = dz.derive_map_prior(dz.load("magnesium"))
    >>> round(prior.mean, 2)
    0.13
    """
    validate_at(at)
    if components is not None:
        components = parse_count("components", components, 1, MAX_FITTED_COMPONENTS)
    fit = ensure_fit(source) if is_trace(source) else None
    if fit and not isinstance(fit.model.likelihood, TwoArmLikelihood):
        settings = {"effects": effects, "priors": priors, "seed": seed} | options
        if specified := [name for name, value in settings.items() if value is not None]:
            raise InputError(
                f"{specified[0]} applies to a table, but source is already a one-arm fit",
                code="inapplicable_option",
            )
    else:
        model, pooled_sd = build_control_model(
            fit.model.table if fit else source, effects or "normal", priors, **options
        )
        fit, sigma = sample_for_prediction(model, seed), sigma or pooled_sd
    prior = approximate_prediction(fit, at, sigma, exposure, components)
    for diagnostic in prior.derivation.diagnostics if prior.derivation else ():
        warnings.warn(str(diagnostic), ConvergenceWarning, stacklevel=3)
    return prior


def build_control_model(
    source: Any, effects: str, priors: PriorsInput, **options: Any
) -> tuple[Model, float | None]:
    """Return the one-arm model of a table's control arms and, for means, their pooled SD."""
    from ..io.options import Options
    from ..io.pipeline import read_table  # loads pandas

    table = read_table(source, "source", "control_arms", Options.from_keywords(options))
    if table.model != "control_arms":
        raise InputError(
            "source must be a table of trials with one or two arms, not of visits or a network",
            code="no_control_arms",
        )
    columns, pooled_sd = dict(table.columns), None
    is_reversed = "reverse" in (table.schema or {}).get("conversions", ())
    if is_reversed or (table.measure == "smd" and "mean" in columns):
        raise InputError(
            "the studies measure the outcome on different scales or in different directions, so "
            "their control arms cannot be pooled; select comparable studies",
            code="incomparable_controls",
        )
    notes = tuple(note for note in table.notes if note.code not in _EFFECT_NOTES)
    if "events" in columns:
        arms = Table("one_arm", columns, notes, measure="proportion" if "n" in columns else "rate")
        return OneArm(arms, effects, priors), None
    measure = table.measure
    if "mean" in columns:
        sd, n, measure = columns["sd"], columns["n"], "mean"
        columns |= {"y": columns["mean"], "se": sd / np.sqrt(n)}
        pooled_sd = math.sqrt(np.average(sd**2, weights=n - 1))
    estimates = {name: columns[name] for name in columns if name in ("study", "y", "se")}
    model = NormalLocation(
        Table("normal_location", estimates, notes, measure=measure), effects, priors
    )
    _select_family(model)
    return model, pooled_sd and round_relative(pooled_sd, pooled_sd)


def sample_for_prediction(model: Model, seed: int | None) -> Fit:
    """Sample for longer than by default where that is cheap, since the tails depend on tau's.

    The default `seed` is 1, so that a table always gives the same prediction.
    """
    seed = 1 if seed is None else seed
    if model.n_units <= _MAX_LONG_RUN_STUDIES:
        draws = MAX_POSTERIOR_DRAWS // 4
        fit = sample_posterior(model, "gibbs", draws, 4, seed, thin=_LONG_RUN_THIN)
        if not fit.diagnostics:
            return fit
    return sample_posterior(model, seed=seed)


def approximate_prediction(
    fit: Fit,
    at: Mapping[str, Any] | None = None,
    sigma: float | None = None,
    exposure: float | None = None,
    component_count: int | None = None,
) -> MixturePrior:
    """Fit a conjugate mixture to the prediction of the one-arm `fit`, without any warning."""
    fit.require_unmodified()
    family = _select_family(fit.model)
    sigma = parse_patient_scale("sigma", sigma, family)
    exposure = parse_patient_scale("exposure", exposure, family)
    probabilities = np.concatenate([KNOT_PROBABILITIES, REPORTED_PROBABILITIES])
    knots, quantiles = np.split(
        compute_predictive_quantiles(fit, probabilities, at), [len(KNOT_PROBABILITIES)]
    )
    prior = MixturePrior.from_mixture(fit_mixture(family, knots, component_count), sigma, exposure)
    derivation = Derivation(fit.model, fit.seed, prior.mixture, knots, quantiles, fit.diagnostics)
    errors = derivation.errors
    if errors.cdf > _MAX_CDF_ERROR or errors.log_odds > _MAX_LOG_ODDS_ERROR:
        fields = {"cdf_error": errors.cdf, "tail_ratio": math.exp(errors.log_odds)}
        warning = Diagnostic("warning", "trial_design.poor_mixture_fit", fields)
        derivation = derivation._replace(diagnostics=(*fit.diagnostics, warning))
    prior.derivation = derivation
    return prior


def _select_family(model: Model) -> ConjugateFamily:
    measure = model.likelihood.measure.display_name
    if measure not in _FAMILIES_BY_MEASURE:
        raise InputError(
            f"source holds each study's {measure}, and not its control arm; give the table or file "
            "that has the arms' own numbers",
            code="no_control_arms",
        )
    return _FAMILIES_BY_MEASURE[measure]
