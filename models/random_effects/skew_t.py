"""Skew-t effects, which downweight outliers on either side and still estimate the mean."""

import numpy as np

from ..errors import InputError
from ..priors.base import Priors
from ..priors.positive import Gamma
from ..priors.real import Fixed, Uniform
from ..priors.specs import DEGREES_OF_FREEDOM, SKEWNESS
from ..types import Dims, Values
from .population import Population
from .student import StudentTEffects

MAX_DF = 1e8


class SkewTEffects(StudentTEffects):
    """Azzalini's skew-t distribution, standardized so that mu0 is its mean and tau its SD.

    theta_i = mu0 + tau (X_i - E X) / sd(X)     X_i = (skew |U_i| + sqrt(1 - skew²) Z_i) / sqrt(W_i)

    U and Z are standard normal, and W, the unit's `weight`, is Gamma(df / 2, df / 2).
    """

    name, title = "skew_t", "skew-t effects"
    has_flexible_tails, supports_networks = True, False
    parameter_specs = {"df": DEGREES_OF_FREEDOM, "skew": SKEWNESS}
    default_priors = {"df": Gamma(2.0, 0.1), "skew": Uniform(-1.0, 1.0)}
    supports_vectors = False

    def __init__(self, priors: Priors, n_atoms: int | None = None) -> None:
        super().__init__(priors, n_atoms)
        if isinstance(priors["df"], Fixed | Uniform) and priors["df"].args[0] > MAX_DF:
            raise InputError(
                f"the df of skew-t effects must be at most {MAX_DF:g}, which gives the skew-normal "
                f"distribution, not {priors['df']}",
                code="invalid_prior_support",
            )

    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        return ("theta_i ~ SkewT(df, skew, mean mu0, SD tau)",)

    def draw_population(self, rng: np.random.Generator, values: Values) -> Population:
        return super().draw_population(rng, values)._replace(skew=values["skew"])

    def get_dims(self, unit: str, coef_dims: tuple[str, ...]) -> Dims:
        return super().get_dims(unit, coef_dims) | {"skew": ()}
