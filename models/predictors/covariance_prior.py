"""The prior on the base covariance of vector effects, in the form that both engines read."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..priors.base import Prior, Priors
from ..priors.matrix import LKJ, InverseWishart, validate_positive_definite
from ..priors.real import Fixed
from .base import Predictor

UNIFORM_CORR = LKJ(1.0)


class CovariancePrior(NamedTuple):
    """Inverse-Wishart(`df`, diag(`psi`)) if `df` is not 0. Otherwise the SDs have the priors `tau`,
    and the correlation is `corr` or, if that is None, LKJ(`eta`)."""

    tau: list[Prior]
    eta: float
    corr: np.ndarray | None
    df: float
    psi: np.ndarray
    from_internal: np.ndarray  # maps the basis to the coefficients that the prior applies to


def create_covariance_prior(predictor: Predictor, priors: Priors) -> CovariancePrior:
    labels, order = predictor.coefs, predictor.n_coefs
    basis, no_psi = predictor.basis[:order, :order].copy(), np.zeros(order)
    match priors.get("cov"):
        case Fixed(value):
            matrix = validate_positive_definite("cov", value, order)
            sds = np.sqrt(np.diag(matrix))
            fixed_sds: list[Prior] = [Fixed(float(sd)) for sd in sds]
            return CovariancePrior(fixed_sds, 1.0, matrix / np.outer(sds, sds), 0.0, no_psi, basis)
        case InverseWishart(df) as prior:
            psi = np.array([element.scale for element in prior.split_elements("cov", labels)])
            if np.ndim(df) or df <= order - 1:
                raise InputError(
                    f"cov: inverse_wishart needs one df above {order - 1}",
                    code="invalid_prior_argument",
                )
            return CovariancePrior([Fixed(1.0)] * order, 1.0, None, df, psi, basis)
    suffix = "" if "tau" in priors else "_scaled"
    taus = priors[f"tau{suffix}"].split_elements("tau", labels)
    corr, basis = priors.get(f"corr{suffix}", UNIFORM_CORR), np.eye(order) if suffix else basis
    if isinstance(corr, Fixed):
        return CovariancePrior(taus, 1.0, _parse_correlation(corr.value, order), 0.0, no_psi, basis)
    if np.ndim(corr.args[0]):
        raise InputError("corr: lkj takes one number", code="invalid_prior_argument")
    return CovariancePrior(taus, corr.args[0], None, 0.0, no_psi, basis)


def _parse_correlation(value: Any, order: int) -> np.ndarray:
    matrix = np.array(value) if np.ndim(value) else np.where(np.eye(order), 1.0, value)
    if matrix.ndim == 2 and not np.allclose(np.diag(matrix), 1):
        raise InputError("corr must have ones on its diagonal", code="invalid_matrix")
    return validate_positive_definite("corr", matrix, order)
