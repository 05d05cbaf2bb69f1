"""The mean of a network's delta as a linear model, with a normal prior on its coefficients.

The consistency model, a node split and unrelated mean effects differ only in this design. No design
depends on the order of the rows or, without terms, on the reference.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..priors.base import Priors
from .network import NetworkPredictor

_SHIFT_SD_RATIO = 3.0  # a free shift's prior SD, over that of a contrast


class NetworkDesign(NamedTuple):
    """delta = `matrix` @ coefficients + e. `outputs` @ coefficients are the recorded quantities."""

    matrix: np.ndarray
    prior_mean: np.ndarray
    prior_precision: np.ndarray
    outputs: np.ndarray


class StandardizedEffects(NamedTuple):
    """delta = `matrix` @ (d[1:], beta) + e, and a priori (d[1:], beta) = `mean` + `factor` @ z.

    z is standard normal.
    """

    matrix: np.ndarray
    mean: np.ndarray
    factor: np.ndarray


def create_consistency_design(predictor: NetworkPredictor, priors: Priors) -> NetworkDesign:
    """The outputs are d, and then beta."""
    design, levels = _create_level_design(predictor.columns["treatment"], priors)
    effects = np.array(
        [levels[name] - levels[predictor.reference] for name in predictor.treatments]
    )
    design = _append_terms(design._replace(outputs=effects), predictor, priors)
    to_beta = design.outputs[len(effects) :]
    design.outputs[1 : len(effects)] -= predictor.mean_terms @ to_beta
    return design


def standardize_effects(predictor: NetworkPredictor, priors: Priors) -> StandardizedEffects:
    design = create_consistency_design(predictor, priors)
    outputs = design.outputs[1:]
    root = np.linalg.solve(np.linalg.cholesky(design.prior_precision), outputs.T)
    levels = np.eye(len(predictor.treatments))[predictor.treatment_of_row, 1:]
    matrix = np.hstack([levels, predictor.interact_terms(predictor.fixed_matrix)])
    return StandardizedEffects(matrix, outputs @ design.prior_mean, np.linalg.qr(root, mode="r").T)


def create_split_design(
    predictor: NetworkPredictor, priors: Priors, treatment: str, comparator: str
) -> NetworkDesign:
    """Give the pair its own effect in the studies that have both treatments.

    The other arms of such a study share a free shift, so they inform the network only by their
    contrasts with each other (van Valkenhoef et al. 2016). The two sources are then separate, and
    neither treatment is special. The first two outputs are the direct and the indirect effect of
    `treatment` against `comparator`, at the mean of the terms.
    """
    names, studies = predictor.columns["treatment"], predictor.unit_of_row
    design, levels = _create_level_design(names, priors)
    is_direct = np.isin(studies, find_direct_studies(predictor, treatment, comparator))
    first, second = sorted((treatment, comparator))
    signs = is_direct * ((names == second).astype(float) - (names == first))
    matrix, is_other = design.matrix, is_direct & (signs == 0)
    matrix[signs != 0] = (matrix[names == first][0] + matrix[names == second][0]) / 2
    labels = predictor.columns["study"]
    shifts = is_other[:, None] & (labels[:, None] == np.unique(labels[is_other]))
    sd = priors["d"].args[1] * np.append(1.0, np.full(shifts.shape[1], _SHIFT_SD_RATIO))
    outputs = np.zeros((2, len(levels) + len(sd)))
    outputs[0, len(levels)] = 1 if treatment == second else -1
    outputs[1, : len(levels)] = levels[treatment] - levels[comparator]
    design = NetworkDesign(
        np.column_stack([matrix, signs / 2, shifts]),
        np.zeros(outputs.shape[1]),
        _join_diagonal_blocks(design.prior_precision, np.diag(sd**-2.0)),
        outputs,
    )
    return _append_terms(design, predictor, priors)


def create_one_sided_split_design(
    predictor: NetworkPredictor, priors: Priors, treatment: str, comparator: str, detached: str
) -> NetworkDesign:
    """Give `detached`, one of the pair, its own level in the studies that have both treatments.

    This is multinma's split (Dias et al. 2010). It has the outputs of `create_split_design`. A
    multi-arm study informs both sources, so the result depends on which treatment is detached.
    """
    names, studies = predictor.columns["treatment"], predictor.unit_of_row
    is_direct = np.isin(studies, find_direct_studies(predictor, treatment, comparator))
    node = ""  # no treatment has an empty name
    design, levels = _create_level_design(
        np.where(is_direct & (names == detached), node, names), priors
    )
    direct_levels = levels | {detached: levels[node]}
    outputs = np.array([rows[treatment] - rows[comparator] for rows in (direct_levels, levels)])
    return _append_terms(design._replace(outputs=outputs), predictor, priors)


def create_unrelated_design(
    predictor: NetworkPredictor, priors: Priors, precedence: Sequence[str]
) -> NetworkDesign:
    """Give each comparison with a study's baseline its own mean. The only outputs are beta.

    The baseline is the study's first treatment in `precedence`.
    """
    ranks = np.array([precedence.index(name) for name in predictor.treatments])
    rank_of_row = ranks[predictor.treatment_of_row]
    baselines = np.full(predictor.n_units, len(ranks))
    np.minimum.at(baselines, predictor.unit_of_row, rank_of_row)
    baseline_of_row = baselines[predictor.unit_of_row]
    keys = baseline_of_row * len(ranks) + rank_of_row
    matrix = 1.0 * (keys[:, None] == np.unique(keys[rank_of_row != baseline_of_row]))
    count = matrix.shape[1]
    precision = np.eye(count) / priors["d"].args[1] ** 2
    design = NetworkDesign(matrix, np.zeros(count), precision, np.zeros((0, count)))
    return _append_terms(design, predictor, priors)


def find_direct_studies(predictor: NetworkPredictor, first: str, second: str) -> np.ndarray:
    """Return the indices of the studies that have both treatments."""
    indices = map(predictor.treatments.index, (first, second))
    return np.intersect1d(
        *(predictor.unit_of_row[predictor.treatment_of_row == i] for i in indices)
    )


@cache
def create_contrast_basis(arm_count: int) -> np.ndarray:
    """Return Helmert's orthonormal contrasts. Row r compares arm r + 1 with those before."""
    count, arm = np.arange(1, arm_count)[:, None], np.arange(arm_count)
    return ((arm == count) * count - (arm < count)) / np.sqrt(count * (count + 1))


def _create_level_design(
    node_of_row: np.ndarray, priors: Priors
) -> tuple[NetworkDesign, dict[str, np.ndarray]]:
    """Return a design with independent levels, and each node's level as a row of coefficients.

    One coefficient is the level of the node with the most arms, and the others are differences from
    it. The data say nothing about that first one, so its small precision is never added to a large
    one and lost to rounding. The prior precision is an arrow matrix, and so stays sparse.
    """
    nodes, index_of_row = np.unique(node_of_row, return_inverse=True)
    anchor, identity = np.bincount(index_of_row).argmax(), np.eye(len(nodes))
    matrix, to_levels = identity[index_of_row], identity.copy()
    matrix[:, anchor], to_levels[:, anchor] = 0, 1
    precision = to_levels.T @ to_levels * (2 / priors["d"].args[1] ** 2)
    design = NetworkDesign(matrix, np.zeros(len(nodes)), precision, to_levels)
    return design, dict(zip(nodes.tolist(), to_levels, strict=True))


def _append_terms(
    design: NetworkDesign, predictor: NetworkPredictor, priors: Priors
) -> NetworkDesign:
    """Add coefficients for the centred and scaled terms, and beta as further outputs."""
    terms = predictor.terms
    if not terms:
        return design
    name = "beta" if "beta" in priors else "beta_scaled"
    mean, sd = np.array([prior.moments for prior in priors[name].split_elements(name, terms)]).T
    to_beta = predictor.basis[1:, 1:]
    if name == "beta":
        term_sd = np.linalg.norm(np.linalg.inv(to_beta), axis=0)
        to_beta, mean, sd = np.diag(1 / term_sd), mean * term_sd, sd * term_sd
    columns = predictor.interact_terms((predictor.fixed_matrix - predictor.mean_terms) @ to_beta)
    return NetworkDesign(
        np.hstack([design.matrix, columns]),
        np.append(design.prior_mean, mean),
        _join_diagonal_blocks(design.prior_precision, np.diag(sd**-2.0)),
        _join_diagonal_blocks(design.outputs, to_beta),
    )


def _join_diagonal_blocks(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """This is `scipy.linalg.block_diag`, which takes longer to import than a fit takes to run."""
    upper, lower = np.zeros((len(first), second.shape[1])), np.zeros((len(second), first.shape[1]))
    return np.block([[first, upper], [lower, second]])
