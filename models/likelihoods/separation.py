"""Detection of separation: directions of the coefficients in which the likelihood never decreases.

The maximum likelihood estimate is infinite in such a direction, so only the prior bounds the
posterior. Separation is found from the design and the data, by linear programming.
"""

import numpy as np

from ..messages import Diagnostic
from ..predictors.base import Predictor

_TOLERANCE = 1e-6  # for a design with orthonormal columns
_SUBSAMPLE_SIZE = 2_000


def find_separation(
    predictor: Predictor, unbounded_below: np.ndarray, unbounded_above: np.ndarray
) -> tuple[Diagnostic, ...]:
    """Return a warning that names the coefficients with no finite estimate, if there are any.

    `unbounded_below` marks the rows whose likelihood does not decrease as eta tends to -inf, and
    `unbounded_above` those for +inf. A row with both carries no information about eta.
    """
    is_unbounded = find_unbounded_coefficients(
        predictor.scaled_matrix, predictor.basis, unbounded_below, unbounded_above
    )
    names = np.array(predictor.coefs + predictor.terms)[is_unbounded]
    if not names.size:
        return ()
    terms = [predictor.format_term(str(name)) for name in names]
    return (Diagnostic("warning", "model.separation", {"terms": terms}),)


def find_unbounded_coefficients(
    design: np.ndarray, basis: np.ndarray, unbounded_below: np.ndarray, unbounded_above: np.ndarray
) -> np.ndarray:
    """Mark the elements of `basis` @ (the coefficients of `design`) with no finite estimate."""
    informative = ~(unbounded_below & unbounded_above)
    design = design[informative]
    signs = (unbounded_above.astype(int) - unbounded_below)[informative]
    # If a subset of the rows bounds every direction, so do all rows.
    step = len(design) // _SUBSAMPLE_SIZE
    if step > 1 and not _find_unbounded_directions(design[::step], signs[::step]).size:
        return np.zeros(len(basis), bool)
    basis = basis / np.linalg.norm(basis, axis=1, keepdims=True)
    return np.linalg.norm(basis @ _find_unbounded_directions(design, signs), axis=1) > _TOLERANCE


def _find_unbounded_directions(design: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """An orthonormal basis, as columns, of the null space of the rows that are not separated."""
    while (separated := _find_separated_rows(design, signs)).any():
        design, signs = design[~separated], signs[~separated]
    return _compute_null_space(design)


def _find_separated_rows(design: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rows whose eta one direction moves towards `signs`, while it moves no row against its
    sign and leaves the rows with sign 0 unchanged."""
    margins = signs[:, None] * design @ _compute_null_space(design[signs == 0])
    if not margins.size:
        return np.zeros(len(design), bool)
    from scipy.optimize import linprog

    constraints = np.unique(margins, axis=0)
    solution = linprog(-margins.sum(0), -constraints, np.zeros(len(constraints)), bounds=(-1, 1))
    return margins @ solution.x > _TOLERANCE if solution.success else np.zeros(len(design), bool)


def _compute_null_space(matrix: np.ndarray) -> np.ndarray:
    _, singular_values, vectors = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    return vectors[np.count_nonzero(singular_values > _TOLERANCE) :].T
