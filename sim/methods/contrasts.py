"""The estimand `contrast`: the difference in the mean of eta between two rows of covariates.

A study specifies both rows in one mapping, such as {"arm": [1, 0], "time": 12}.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.predictors.base import Predictor

from ..generators.design import GeneratedData


def compute_true_contrast(contrast: Mapping[str, Any], data: Any) -> dict[str, float]:
    """Compute the truth's `contrast` entry for a built-in design. A user generator supplies it."""
    if not isinstance(data, GeneratedData):
        return {}
    covariates = resolve_covariates(contrast, data)
    if not covariates:
        return {}
    for name, values in covariates.items():
        if name not in data or values.dtype.kind not in "iuf":
            raise InputError(
                f"contrast: give numbers for columns among {', '.join(data)}, not {name}",
                code="invalid_contrast_column",
            )
    first, second = np.broadcast_to(data.design.compute_mean(covariates), 2)
    return {"contrast": float(first - second)}


def compute_contrast_weights(
    contrast: Mapping[str, Any], data: Any, predictor: Predictor
) -> np.ndarray:
    """Compute the weights on (pop_mean, beta). All are 0 if both rows have the same terms."""
    covariates = resolve_covariates(contrast, data)
    if not covariates:
        return np.zeros(0)
    unknown = [name for name in covariates if name not in predictor.columns]
    if unknown:
        suggestion = suggest_name(unknown[0], predictor.columns)
        raise InputError(
            f"contrast: the data have no {unknown[0]!r}; {suggestion}",
            code="invalid_contrast_column",
        )
    _require_covariates(predictor.expansion.variables, covariates)
    first, second = predictor.expansion.evaluate_rows(covariates)
    return first - second


def resolve_covariates(contrast: Mapping[str, Any], data: Any) -> dict[str, np.ndarray]:
    """Map each covariate to its two values. An empty `contrast` selects the design's default."""
    default = data.design.default_contrast if isinstance(data, GeneratedData) else {}
    contrast = contrast or default
    _require_covariates(default, contrast)
    return {name: np.broadcast_to(value, 2) for name, value in contrast.items()}


def _require_covariates(names: Iterable[str], contrast: Mapping[str, Any]) -> None:
    missing = sorted(set(names) - contrast.keys())
    if missing:
        raise InputError(
            f"contrast: give a value for {' and '.join(missing)}", code="missing_contrast_value"
        )
