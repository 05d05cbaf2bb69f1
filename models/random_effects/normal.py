"""Normal effects."""

import numpy as np

from ..types import Values
from .base import RandomEffects
from .population import Population, create_base_measure


class NormalEffects(RandomEffects):
    """theta_i ~ Normal(mu0, tau)."""

    name, title = "normal", "normal effects"
    supports_networks = True

    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        return (f"theta_i ~ Normal(mu0, {scale_name})",)

    def draw_population(self, rng: np.random.Generator, values: Values) -> Population:
        return create_base_measure(values)
