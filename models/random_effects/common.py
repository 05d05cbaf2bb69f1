"""One effect that all studies share."""

import numpy as np

from ..types import Values
from .base import RandomEffects
from .population import Population, create_base_measure


class CommonEffect(RandomEffects):
    """theta_i = mu0: the common-effect, or fixed-effect, model. It accepts a single study."""

    name, title = "common", "a common effect"
    has_heterogeneity = supports_vectors = False
    supports_networks = True

    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        return ("theta_i = mu0",)

    def draw_population(self, rng: np.random.Generator, values: Values) -> Population:
        return create_base_measure(values)
