"""The arms' linear predictors from a trial's baseline nu and effect eta.

On the log-odds or log-rate scale the arms are nu ± d / 2, where d is the link difference. For odds
ratios and rate ratios, d = eta. For risk ratios and risk differences, d is the value that gives the
two risks that ratio or difference (Richardson, Robins and Wang 2017), so both risks are in (0, 1)
for every (nu, eta). The functions accept arrays and tensors, and are also compiled for scalars.
"""

from typing import Any

import numpy as np


def compute_arm_links(nu: Any, link_difference: Any) -> tuple[Any, Any]:
    """Return the linear predictors of the treated arm and the control arm."""
    return nu + link_difference / 2, nu - link_difference / 2


def invert_link_contrast(nu: Any, eta: Any) -> Any:
    """Return d for a log odds ratio or log rate ratio `eta`."""
    return eta


def invert_risk_ratio(nu: Any, eta: Any) -> Any:
    """Return d such that p_t / p_c = e^eta. It solves sinh((d - eta) / 2) = e^nu sinh(eta / 2)."""
    return eta + 2 * np.arcsinh(np.exp(nu) * np.sinh(eta / 2))


def invert_risk_difference(nu: Any, eta: Any) -> Any:
    """Return d such that p_t - p_c = tanh eta. It solves sinh(d / 2 - eta) = cosh(nu) sinh(eta)."""
    return 2 * eta + 2 * np.arcsinh(np.cosh(nu) * np.sinh(eta))
