"""The proposal for tau, from a histogram of its marginal posterior under the surrogate.

Its variable is the log of the effects' scale. For t effects that is below tau, and depends less on
df than tau does.
"""

import math

from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..mcmc_steps import draw_opposite_quantile
from ..prior_records import LOG_SCALE_LIMIT, UNIFORM
from .state import CELLS_PER_KNOT, KNOT_COUNT, SLOT_COUNT, State
from .surrogate import condition_on_tau

_LOG_DENSITY_RANGE = 8.0  # below the maximum; random walks reach the rest
_MAX_SEARCH_STEPS = 20
_QUANTILE_HALF_WIDTH = 0.55  # successive quantiles then have a correlation of about -0.5


@jit_inline
def compute_log_scale_ratio(df: float) -> float:
    """Return log(scale / tau), which is 0 for an infinite `df`."""
    return 0.5 * math.log(1 - 2 / df)


@jit_kernel
def _locate_posterior(state: State) -> float:
    """Move `bounds` until the knots just cover the posterior. Return the largest of the `knots`."""
    bounds, knots, prior = state.tau_proposal.bounds, state.tau_proposal.knots, state.tau_prior
    shift, min_x, max_x = compute_log_scale_ratio(state.df[0]), -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT
    if prior.family == UNIFORM:
        min_x, max_x = max(math.log(prior.a), min_x), math.log(prior.b)
    min_x, max_x = min_x + shift + 1e-9, max_x + shift - 1e-9
    low, high, peak = bounds[0], bounds[1], 0.0
    if not (min_x < high and low < max_x):
        low, high = min_x, max_x
    for _ in range(_MAX_SEARCH_STEPS):
        bounds[0], bounds[1] = low, high = max(low, min_x), min(high, max_x)
        step, peak = (high - low) / (KNOT_COUNT - 1), -1e300
        for k in range(KNOT_COUNT):
            value = condition_on_tau(state, state.proposed_conditional, low + k * step - shift)
            knots[k] = value if value > -1e300 else -1e300
            peak = max(peak, knots[k])
        first, last = KNOT_COUNT, 0
        for k in range(KNOT_COUNT):
            if knots[k] >= peak - _LOG_DENSITY_RANGE:
                first, last = min(first, k), k
        extends_down, extends_up = (
            first == 0 and low > min_x,
            last == KNOT_COUNT - 1 and high < max_x,
        )
        if not (extends_down or extends_up) and 2 * (last - first) >= KNOT_COUNT:
            break
        high = low + step * (last + (KNOT_COUNT // 2 if extends_up else 1.5))
        low += step * (first - (KNOT_COUNT // 2 if extends_down else 1.5))
    return peak


@jit_kernel
def fit_tau_proposal(state: State) -> None:
    """Tabulate the proposal by log-linear interpolation between the knots."""
    peak, proposal = _locate_posterior(state), state.tau_proposal
    knots, masses, total = proposal.knots, proposal.counts, 0.0
    for cell in range(len(masses)):
        k, fraction = cell // CELLS_PER_KNOT, (cell % CELLS_PER_KNOT + 0.5) / CELLS_PER_KNOT
        masses[cell] = math.exp((1 - fraction) * knots[k] + fraction * knots[k + 1] - peak) + 1e-300
        total += masses[cell]
    slot, cumulative, mean, mean_square = 0, 0.0, 0.0, 0.0
    for cell in range(len(masses)):
        probability = masses[cell] / total
        cumulative += probability
        mean += probability * (cell + 0.5)
        mean_square += probability * ((cell + 0.5) ** 2 + 1 / 12)
        end = cell + 1 + int(cumulative * (SLOT_COUNT - len(masses)) + 0.5)  # at least one slot
        proposal.counts[cell], proposal.first_slots[cell] = end - slot, slot
        while slot < end:
            proposal.slots[slot] = cell
            slot += 1
    width = (proposal.bounds[1] - proposal.bounds[0]) / len(masses)
    proposal.mean[0] = proposal.bounds[0] + width * mean
    proposal.sd[0] = width * math.sqrt(mean_square - mean * mean)


@jit_kernel
def rescale_tau_proposal(state: State, mean: float, sd: float) -> None:
    """Shift and stretch the proposal to this `mean` and `sd`."""
    proposal = state.tau_proposal
    for k in range(2):
        proposal.bounds[k] = mean + (proposal.bounds[k] - proposal.mean[0]) * sd / proposal.sd[0]
    proposal.mean[0], proposal.sd[0] = mean, sd


@jit_kernel
def propose_log_tau(rng: Generator, state: State) -> tuple[float, float]:
    """Return a proposal, and log q(current) - log q(proposal), where q is the histogram.

    The proposal is near the opposite quantile of q, and is reversible under q.
    """
    proposal, cell_count = state.tau_proposal, len(state.tau_proposal.counts)
    width = (proposal.bounds[1] - proposal.bounds[0]) / cell_count
    low = proposal.bounds[0] - compute_log_scale_ratio(state.df[0])
    position, quantile, count = (state.conditional.log_tau[0] - low) / width, 0.5, 0.0
    if 0 <= position < cell_count:
        cell = int(position)
        count = proposal.counts[cell]
        quantile = (proposal.first_slots[cell] + count * (position - cell)) / SLOT_COUNT
    slot = SLOT_COUNT * draw_opposite_quantile(rng, quantile, _QUANTILE_HALF_WIDTH)
    new_cell = proposal.slots[min(int(slot), SLOT_COUNT - 1)]
    position = new_cell + (slot - proposal.first_slots[new_cell]) / proposal.counts[new_cell]
    return low + width * position, math.log(count / proposal.counts[new_cell])
