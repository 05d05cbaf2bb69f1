"""Normal errors with a known covariance among each unit's rows, evaluated by row."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..likelihoods.gaussian import CovarianceBlock
from .reparameterization import Tensor
from .variables import add_data


def add_covariance_data(blocks: Sequence[CovarianceBlock]) -> dict[str, Tensor]:
    """Add the arguments of `build_correlated_normal`, each with one entry per row.

    `visits` holds the indices of the unit's rows. `root` and `inverse` hold this row of the unit's
    Cholesky factor and of its inverse. All three are zero-padded to one width. `sd` is the row's SD
    given the unit's earlier rows.
    """
    width = max(len(factor) for _, factor in blocks)
    row_indices = np.arange(sum(len(factor) for _, factor in blocks))
    shape = (len(row_indices), width)
    arrays: dict[str, np.ndarray] = {
        "root": np.zeros(shape),
        "inverse": np.zeros(shape),
        "visits": np.zeros(shape, int),
    }
    arrays["sd"] = np.zeros(len(row_indices))
    for rows, factor in blocks:
        block = rows, slice(len(factor))
        arrays["root"][block] = factor
        arrays["inverse"][block] = np.linalg.inv(factor)
        arrays["visits"][block] = row_indices[rows]
        arrays["sd"][rows] = np.diag(factor)
    return {name: add_data(f"residual_{name}", values) for name, values in arrays.items()}


def build_correlated_normal(
    eta: Tensor, visits: Tensor, root: Tensor, inverse: Tensor, sd: Tensor
) -> Tensor:
    """Return a distribution with a log density per row, given the unit's earlier rows."""
    signature = "(r),(r,v),(r,v),(r,v),(r)->()"
    return pm.CustomDist.dist(
        eta,
        visits,
        root,
        inverse,
        sd,
        dist=_draw_rows,
        logp=_compute_log_density,
        signature=signature,
    )


def _draw_rows(eta: Tensor, visits: Tensor, root: Tensor, *_: Tensor) -> Tensor:
    return eta + (root * pm.Normal.dist(size=eta.shape)[..., visits]).sum(axis=-1)


def _compute_log_density(
    y: Tensor, eta: Tensor, visits: Tensor, root: Tensor, inverse: Tensor, sd: Tensor
) -> Tensor:
    whitened_errors = (inverse * (y - eta)[..., visits]).sum(axis=-1)
    return pm.logp(pm.Normal.dist(), whitened_errors) - pt.log(sd)
