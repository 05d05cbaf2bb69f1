"""The mutable arrays of one chain. `structure.py` defines the contrasts, loadings and entries."""

from typing import NamedTuple

import numpy as np

from ...jit.decorators import jit_kernel
from ...likelihoods.network import BaselinePrior
from ..prior_records import PriorRecord
from .sparse_cholesky import SparsePattern
from .structure import ArmData, Indices, Structure

KNOT_COUNT, CELLS_PER_KNOT, SLOT_COUNT = 32, 4, 4096


class Surrogate(NamedTuple):
    """A quadratic log-likelihood for each arm, and what follows from those.

    An arm's is slope x - curvature x² / 2, where x = eta - centre. With nu marginalized, a study's
    is the sum of score u - information u² / 2 over its contrasts u, whose directions are `basis`.
    Given those, eta = intercept + loadings u + baseline_sd z, where z is standard normal.
    """

    centre: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    intercept: np.ndarray
    baseline_sd: np.ndarray
    basis: np.ndarray
    loadings: np.ndarray
    score: np.ndarray
    information: np.ndarray
    entries: np.ndarray
    products: np.ndarray


class Conditional(NamedTuple):
    """The surrogate posterior given tau and the variance factors. All fields are views of `buffer`.

    `log_density` is the marginal one of `log_tau`. `cells` and `inverse_pivots` factorize the
    coefficients' precision. A contrast with the prior mean m has the posterior
    Normal(`prior_fraction` m + `sd`² score, `sd`).
    """

    buffer: np.ndarray
    log_tau: np.ndarray
    log_density: np.ndarray
    prior_fraction: np.ndarray
    sd: np.ndarray
    cells: np.ndarray
    inverse_pivots: np.ndarray


class Point(NamedTuple):
    """The coefficients and the standardized latent variables. All fields are views of `buffer`.

    `means` are the contrasts' prior means. `log_weights` are each study's exact log-likelihood
    minus the surrogate's.
    """

    buffer: np.ndarray
    coefficients: np.ndarray
    means: np.ndarray
    baseline_noise: np.ndarray
    contrast_noise: np.ndarray
    log_weights: np.ndarray


class TauProposal(NamedTuple):
    """A histogram of the log scale between `bounds`, with its `mean` and `sd`.

    Cell c has `counts[c]` of the equally likely `slots`, from `first_slots[c]` on.
    """

    bounds: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    knots: np.ndarray
    counts: np.ndarray
    first_slots: np.ndarray
    slots: np.ndarray


class State(NamedTuple):
    """`df` is infinite unless the effects are t. `eta` is from the last point that was evaluated.

    A sweep adds random-walk moves with the probability `random_walk_rate`. `noise_schedule` has
    the period of the studies' updates, and the sweeps until the next. `score_moments` is for
    warm-up, and the arrays named `_values` are scratch space.
    """

    data: ArmData
    indices: Indices
    pattern: SparsePattern
    matrix: np.ndarray
    prior_mean: np.ndarray
    prior_precision: np.ndarray
    prior_cells: np.ndarray
    outputs: np.ndarray
    baseline_prior: BaselinePrior
    tau_prior: PriorRecord
    df_prior: PriorRecord
    surrogate: Surrogate
    conditional: Conditional
    proposed_conditional: Conditional
    point: Point
    proposed_point: Point
    tau_proposal: TauProposal
    df: np.ndarray
    variance_factors: np.ndarray
    eta: np.ndarray
    random_walk_rate: np.ndarray
    noise_schedule: np.ndarray
    score_moments: np.ndarray
    arm_values: np.ndarray
    contrast_values: np.ndarray
    study_values: np.ndarray


def create_state(
    structure: Structure,
    baseline_prior: BaselinePrior,
    tau_prior: PriorRecord,
    df_prior: PriorRecord,
) -> State:
    """Allocate a state whose surrogate is the arms' estimates. The caller sets tau and df."""
    data, indices, pattern, design, prior_cells, basis = structure
    arm_count, coefficient_count = design.matrix.shape
    study_count, contrast_count = len(indices.unit_of_study), len(indices.study_of_contrast)
    surrogate = Surrogate(
        data.estimate.copy(),
        np.zeros(arm_count),
        data.precision.copy(),
        np.zeros(arm_count),
        np.zeros(arm_count),
        basis.copy(),
        np.zeros(len(basis)),
        np.zeros(contrast_count),
        np.zeros(contrast_count),
        np.zeros(len(indices.entry_contrast)),
        np.zeros(len(indices.product_contrast)),
    )
    conditional_sizes = 1, 1, contrast_count, contrast_count, len(prior_cells), coefficient_count
    point_sizes = coefficient_count, contrast_count, study_count, contrast_count, study_count
    cell_count = (KNOT_COUNT - 1) * CELLS_PER_KNOT
    tau_proposal = TauProposal(
        np.zeros(2),
        np.zeros(1),
        np.zeros(1),
        np.zeros(KNOT_COUNT),
        np.zeros(cell_count),
        np.zeros(cell_count),
        np.zeros(SLOT_COUNT, np.uint8),
    )
    return State(
        data=data,
        indices=indices,
        pattern=pattern,
        **design._asdict(),
        prior_cells=prior_cells,
        baseline_prior=baseline_prior,
        tau_prior=tau_prior,
        df_prior=df_prior,
        surrogate=surrogate,
        conditional=Conditional(*_allocate_views(conditional_sizes)),
        proposed_conditional=Conditional(*_allocate_views(conditional_sizes)),
        point=Point(*_allocate_views(point_sizes)),
        proposed_point=Point(*_allocate_views(point_sizes)),
        tau_proposal=tau_proposal,
        df=np.zeros(1),
        variance_factors=np.ones(study_count),
        eta=np.zeros(arm_count),
        random_walk_rate=np.zeros(1),
        noise_schedule=np.ones(2, np.int64),
        score_moments=np.zeros((4, arm_count)),
        arm_values=np.zeros(arm_count),
        contrast_values=np.zeros(contrast_count),
        study_values=np.zeros(study_count),
    )


def _allocate_views(sizes: tuple[int, ...]) -> list[np.ndarray]:
    """Return a buffer, and then a view of it of each size."""
    buffer = np.zeros(sum(sizes))
    return [buffer, *np.split(buffer, np.cumsum(sizes[:-1]))]


@jit_kernel
def copy_array(source: np.ndarray, destination: np.ndarray) -> None:
    for k in range(len(source)):
        destination[k] = source[k]
