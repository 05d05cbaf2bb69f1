"""Student's t effects, which downweight outlying units."""

from typing import ClassVar

import numpy as np

from ..priors.base import Priors
from ..priors.real import Fixed
from ..priors.specs import DEGREES_OF_FREEDOM
from ..types import Dims, Values
from .base import RandomEffects
from .population import Population, create_base_measure

_DEFAULT_DF = Fixed(4.0)


class StudentTEffects(RandomEffects):
    """theta_i ~ t with mean mu0 and SD tau, which is Normal(mu0, tau² (df - 2) / (df weight_i))
    with weight_i ~ Gamma(df / 2, df / 2). A weight well below 1 marks an outlier."""

    name, title = "t", "t effects"
    parameter_specs = {"df": DEGREES_OF_FREEDOM}
    default_priors: ClassVar[Priors] = {"df": _DEFAULT_DF}
    has_unit_weights = supports_networks = True

    @property
    def tau_factor(self) -> float:
        """The SD over the scale, so that the scale has the prior of a normal distribution's SD."""
        prior = self.priors["df"]
        df = prior.value if isinstance(prior, Fixed) else _DEFAULT_DF.value
        return float(1 - 2 / df) ** -0.5

    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        scale = "SD tau" if scale_name == "tau" else scale_name
        return (f"theta_i ~ StudentT(df, mean mu0, {scale})",)

    def draw_population(self, rng: np.random.Generator, values: Values) -> Population:
        return create_base_measure(values)._replace(df=values["df"])

    def get_dims(self, unit: str, coef_dims: tuple[str, ...]) -> Dims:
        return {"df": (), "weight": (unit,)}
