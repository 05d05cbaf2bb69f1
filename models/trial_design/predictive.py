"""The predictive distribution of a new study's effect, from a fitted meta-analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arguments import reject_argument
from ..errors import InputError
from ..messages import Diagnostic, Option
from ..model import Model
from ..predictors.meta import MetaPredictor
from ..results import Fit

MAX_POSTERIOR_DRAWS = 40_000
_EFFECTS_PER_DRAW = 25
_MAX_STORED_VALUES = 8_000_000


def is_trace(value: Any) -> bool:
    return isinstance(value, Fit) or type(value).__name__ == "DataTree"


def validate_at(at: Any) -> None:
    if not isinstance(at, Mapping | None):
        reject_argument("at", "a dict with one value for each moderator", at)


def list_model_notes(model: Model) -> tuple[Diagnostic, ...]:
    """Return what a reader of a prediction should know about its data and model."""
    return model.notes + model.likelihood.warnings


def compute_predictive_quantiles(
    fit: Fit, probabilities: np.ndarray, at: Mapping[str, Any] | None = None
) -> np.ndarray:
    """Return quantiles of a new study's eta, at the covariate values `at`.

    The distribution is the average of G over the posterior. Each draw of G is represented by many
    effects, whose noise is then small beside the posterior's own Monte Carlo error. Their seed is
    fixed, so that a trace always gives the same result.
    """
    model, rng = fit.model, np.random.default_rng(0)
    if not isinstance(model.predictor, MetaPredictor):
        raise InputError(
            f"a new trial is predicted from a pairwise or one-arm meta-analysis, "
            f"not from {model.name}",
            code="unsupported_model",
        )
    if not fit.is_identified("theta_new"):
        raise InputError(
            "without standard errors the data cannot separate between-study from sampling "
            "variation, so a new study cannot be predicted; give the table a column se",
            code="unidentified_prediction",
        )
    max_draws = min(MAX_POSTERIOR_DRAWS, _MAX_STORED_VALUES // model.n_units)
    effects = fit.draw_population(rng, max_draws).draw_effects(rng, _EFFECTS_PER_DRAW)[..., 0]
    if "tau_within" in model.layout.all_dims:
        tau_within = fit.get_thinned_draws("tau_within", max_draws)
        effects += tau_within[:, None] * rng.standard_normal(effects.shape)
    validate_at(at)
    space = model.predictor.covariate_space
    point = space.parse_point(at or {})
    if model.predictor.terms:
        if missing := [name for name in space.covariates if name not in point]:
            raise InputError(
                f"the fit has moderators, so give the new trial's {', '.join(missing)} in "
                f"{Option('at')}",
                code="missing_covariate",
            )
        terms = space.compute_design_rows([point])[0, 1:]
        effects += (fit.get_thinned_draws("beta", max_draws) @ terms)[:, None]
    ordered = np.sort(effects, axis=None)
    return ordered[(probabilities * len(ordered)).astype(int)]
