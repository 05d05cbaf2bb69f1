"""The mean of a DP's G given all the units' effects but one.

Leave-one-out weights give the posterior of the hyperparameters and of the other units' effects. A
fit's draws of G are also conditional on the left-out unit's effect, so G is drawn again without it.
The units of a cluster are exchangeable, so one draw for each atom serves all its members.
"""

import numpy as np

from ..random_effects.dirichlet import DPEffects
from ..random_effects.population import Population, create_base_measure
from ..random_effects.stick_breaking import tabulate_atoms
from ..types import Values


class LeaveOutPopulation:
    """G without each unit, for the posterior draws along the first axis of `values`."""

    def __init__(self, rng: np.random.Generator, distribution: DPEffects, values: Values) -> None:
        self.atom_index, self.sizes = tabulate_atoms(values["cluster"], distribution.n_atoms)
        self.n_clusters = np.count_nonzero(self.sizes, axis=1)
        population = distribution.draw_population(rng, values)
        if distribution.n_atoms:
            scale = np.sqrt(distribution.get_between_fraction(values))[:, None]
            new_atom = create_base_measure(values)._replace(scale=scale).draw_effects(rng, 1)
            atoms = population.location[:, : distribution.n_atoms]
            self.means = _draw_truncated_means(rng, self.sizes, values["alpha"], atoms, new_atom)
        else:
            self.means = _draw_untruncated_means(rng, self.sizes, population)

    def get_draws(self, unit: int) -> dict[str, np.ndarray]:
        """Return `pop_mean` as (draw, coef), and `n_clusters`, without `unit`."""
        index = np.arange(len(self.sizes)), self.atom_index[:, unit]
        is_singleton = self.sizes[index] == 1
        return {"pop_mean": self.means[index], "n_clusters": self.n_clusters - is_singleton}


def _draw_untruncated_means(
    rng: np.random.Generator, sizes: np.ndarray, population: Population
) -> np.ndarray:
    """Return the mean of G without one member of each atom: (draw, atom, coef).

    The weights are normalized Gamma(n_k) variables, and Gamma(n_k) Beta(n_k - 1, 1) is
    Gamma(n_k - 1). So the member's part of its atom's weight is Beta(1, n_k - 1).
    """
    atom_count = sizes.shape[1]
    with np.errstate(divide="ignore"):
        fraction = -np.expm1(-rng.standard_exponential(sizes.shape) / np.maximum(sizes - 1, 0))
    removed = (fraction * population.weight[:, :atom_count])[..., None]
    mean = population.weight[:, None] @ population.location
    return mean + removed / (1 - removed) * (mean - population.location[:, :atom_count])


def _draw_truncated_means(
    rng: np.random.Generator,
    sizes: np.ndarray,
    alpha: np.ndarray,
    atoms: np.ndarray,
    new_atom: np.ndarray,
) -> np.ndarray:
    """Return the mean of G without one member of each stick: (draw, stick, coef).

    Stick fraction r is Beta(1 + n_r, alpha + n_>r). A member of stick c is removed from n_>r for
    r < c, and from n_c. If that empties the stick, its atom is `new_atom`, from the base measure.
    """
    later_sizes = sizes.sum(axis=1, keepdims=True) - sizes.cumsum(axis=1)

    def draw_fractions(members: np.ndarray, later: np.ndarray) -> np.ndarray:
        fractions = rng.beta(1 + np.maximum(members, 0), alpha[:, None] + np.maximum(later, 0))
        fractions[:, -1] = 1.0
        return fractions[..., None]

    before, at = draw_fractions(sizes, later_sizes - 1), draw_fractions(sizes - 1, later_sizes)
    after = draw_fractions(sizes, later_sizes)
    later_means = np.zeros_like(atoms)  # of G restricted to the sticks after each one
    for r in range(atoms.shape[1] - 1, 0, -1):
        later_means[:, r - 1] = after[:, r] * atoms[:, r] + (1 - after[:, r]) * later_means[:, r]
    remainders = np.cumprod(np.insert(1 - before[:, :-1], 0, 1.0, axis=1), axis=1)
    terms = remainders * before * atoms
    remaining_atoms = np.where(sizes[..., None] == 1, new_atom, atoms)
    tail_means = at * remaining_atoms + (1 - at) * later_means
    return terms.cumsum(axis=1) - terms + remainders * tail_means
