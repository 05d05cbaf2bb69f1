"""The Pólya urn: the distribution of one unit's cluster, given the other units' clusters.

The weights of G are integrated out. A draw of G would include an outlier's atom, and so predict it.
"""

from typing import NamedTuple

import numpy as np

from .stick_breaking import tabulate_atoms


class PolyaUrn(NamedTuple):
    """The occupied atoms of each draw in stick-breaking order, padded with empty ones."""

    size: np.ndarray  # (atom, draw): the number of units
    log_size: np.ndarray
    stick_index: np.ndarray  # (atom, draw)
    member_index: np.ndarray  # (atom, draw): any one of the atom's units
    atom_index: np.ndarray  # (unit, draw)
    alpha: np.ndarray  # (draw,)

    @classmethod
    def from_clusters(cls, cluster: np.ndarray, alpha: np.ndarray) -> PolyaUrn:
        """Tabulate the labels `cluster`, of shape (draw, unit)."""
        atom_index, counts = tabulate_atoms(cluster, None)
        member_index = np.zeros_like(counts)
        np.put_along_axis(member_index, atom_index, np.arange(cluster.shape[1]), axis=1)
        stick_index = np.take_along_axis(cluster, member_index, axis=1) * (counts > 0)
        size = np.array(counts.T, float, order="C")
        log_size = np.log(size, out=np.full(size.shape, -np.inf), where=size > 0)
        return cls(size, log_size, stick_index.T.copy(), member_index.T, atom_index.T, alpha)

    def compute_log_weights(
        self, unit: int | None, n_atoms: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log probability of each occupied atom, and of any unoccupied one.

        They are for `unit` or, if that is None, for a new unit. In the untruncated DP they are
        proportional to n_k and alpha. Truncated at `n_atoms`, a stick with n_r other units on it
        and N_r on or beyond it has the mean fraction (1 + n_r) / (1 + alpha + N_r); the last has 1.
        """
        alpha, n_others = self.alpha, len(self.atom_index)
        if unit is None:
            left_out = (np.zeros(0, int), np.zeros(0, int))
        else:
            left_out = (self.atom_index[unit], np.arange(len(alpha)))
            n_others -= 1
        if not n_atoms:
            log_total = np.log(n_others + alpha)
            log_weight = self.log_size - log_total
            log_weight[left_out] += np.log1p(-1 / self.size[left_out])
            return log_weight, np.log(alpha) - log_total
        size = self.size.copy()
        size[left_out] -= 1
        is_listed = self.size > 0
        total = 1 + alpha + size[::-1].cumsum(axis=0)[::-1]
        # The probability of passing the empty sticks between the previous atom and this one.
        empty_count = is_listed * (np.diff(self.stick_index, axis=0, prepend=-1) - 1)
        survival = (1 - 1 / total) ** empty_count
        fraction = is_listed * np.where(self.stick_index == n_atoms - 1, 1.0, (1 + size) / total)
        remainder = np.cumprod(np.insert(survival * (1 - fraction), 0, 1.0, axis=0), axis=0)
        weight = remainder[:-1] * survival * fraction
        empty_weight = remainder[:-1] * (1 - survival) + weight * (size == 0)
        return np.log(weight * (size > 0)), np.log(remainder[-1] + empty_weight.sum(axis=0))
