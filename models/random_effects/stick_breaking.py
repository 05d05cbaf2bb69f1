"""A DP's stick-breaking weights given the cluster labels, vectorized over posterior draws."""

import math

import numpy as np

_MAX_UNOCCUPIED_ATOMS = 150


def draw_posterior_weights(
    rng: np.random.Generator, cluster: np.ndarray, alpha: np.ndarray, n_atoms: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (draw, atom), and each unit's atom index (draw, unit).

    The last weight is the total of all the atoms that are not listed. Truncated at `n_atoms`, stick
    fraction r is Beta(1 + n_r, alpha + n_>r). Otherwise the occupied atoms and an independent DP
    have Dirichlet(n_1, ..., n_K, alpha) weights, and that DP is drawn by stick-breaking.
    """
    (atom_index, sizes), alpha = tabulate_atoms(cluster, n_atoms), alpha[:, None]
    if n_atoms:
        fractions = rng.beta(1 + sizes, alpha + atom_index.shape[1] - sizes.cumsum(axis=1))
        fractions[:, -1] = 1.0
        return _compute_stick_weights(fractions), atom_index
    weights = rng.standard_gamma(np.hstack([sizes, alpha]))
    weights /= weights.sum(axis=1, keepdims=True)
    unoccupied_count = min(math.ceil(5 * alpha.max()) + 5, _MAX_UNOCCUPIED_ATOMS)
    unoccupied = _compute_stick_weights(rng.beta(1, alpha, (len(alpha), unoccupied_count)))
    return np.hstack([weights[:, :-1], weights[:, -1:] * unoccupied]), atom_index


def tabulate_atoms(cluster: np.ndarray, n_atoms: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's atom index (draw, unit), and each atom's unit count (draw, atom).

    With `n_atoms`, the index is the label in `cluster`. Otherwise unoccupied labels are skipped.
    """
    label_count = n_atoms or int(cluster.max()) + 1
    keys = cluster + label_count * np.arange(len(cluster))[:, None]
    flat_counts = np.bincount(keys.ravel(), minlength=label_count * len(cluster))
    counts = flat_counts.reshape(-1, label_count)
    if n_atoms:
        return cluster, counts
    ranks = (counts > 0).cumsum(axis=1, dtype=np.int32) - 1
    sizes = np.zeros((len(cluster), ranks.max() + 1), np.int64)
    draws, labels = counts.nonzero()
    sizes[draws, ranks[draws, labels]] = counts[draws, labels]
    return ranks.take(keys), sizes


def _compute_stick_weights(fractions: np.ndarray) -> np.ndarray:
    """Return w_r = v_r prod_{s<r} (1 - v_s) for the `fractions` v, followed by the remainder."""
    remainders = np.cumprod(np.insert(1 - fractions, 0, 1.0, axis=1), axis=1)
    return remainders * np.insert(fractions, fractions.shape[1], 1.0, axis=1)
