"""Slice sampling of a selection model's parameters, in the coordinates of a Gaussian approximation.

A point is center + factor z. Each sweep updates all of z by generalized elliptical slice sampling
(Nishihara, Murray and Adams 2014), which gives nearly independent draws where the approximation is
good, and is exact wherever it is not. Updates of single elements of z explore long tails.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, jit_entry_point, jit_inline, jit_kernel
from ..mcmc_steps import draw_index
from ..student_t import compute_precision_weight, draw_variance_factor
from .density import (
    DENSITY,
    MEAN,
    NODE_VARIANCE,
    SelectionTarget,
    SelectionWorkspace,
    compute_log_posterior,
    get_scale_parameters,
)

# The degrees of freedom of the multivariate t that the ellipses are drawn under.
_REFERENCE_DF = 8.0
# One slice along an axis in eight is wide enough to cover a vague prior.
_AXIS_WIDTH, _WIDE_AXIS_WIDTH = 6.0, 60.0
_MAX_SHRINKAGE_STEPS = 100


class SelectionState(NamedTuple):
    center: np.ndarray
    factor: np.ndarray  # (element of a point, element of z); a fixed parameter's row is 0
    z: np.ndarray
    direction: np.ndarray  # the second vector that spans the slice
    proposal: np.ndarray  # of z
    point: np.ndarray  # the last that was evaluated


class SelectionOutput(NamedTuple):
    """One chain's output arrays. The first axis is the draw; the second may have length 0."""

    z: np.ndarray
    deviation: np.ndarray  # of each study's effect from mu0, times the favoured direction's sign
    weight: np.ndarray  # each study's precision weight


@jit_kernel
def _evaluate_proposal(
    target: SelectionTarget,
    workspace: SelectionWorkspace,
    state: SelectionState,
    z_multiple: float,
    direction_multiple: float,
) -> tuple[float, float]:
    """Propose a combination of z and `direction`; return its log posterior and squared norm."""
    squared_norm = 0.0
    for b in range(len(state.z)):
        state.proposal[b] = z_multiple * state.z[b] + direction_multiple * state.direction[b]
        squared_norm += state.proposal[b] ** 2
    for a in range(len(state.point)):
        shift = 0.0
        for b in range(len(state.z)):
            shift += state.factor[a, b] * state.proposal[b]
        state.point[a] = state.center[a] + shift
    return compute_log_posterior(target, workspace, state.point), squared_norm


@jit_inline
def _update_slice(
    rng: Generator,
    target: SelectionTarget,
    workspace: SelectionWorkspace,
    state: SelectionState,
    current: tuple[float, float],
    axis: int,
) -> tuple[float, float]:
    """Slice-sample z along `axis` or, if that is negative, around an ellipse.

    `current` and the result are as from `_evaluate_proposal`. On an ellipse, the slice is under
    the ratio of the posterior to the reference t, whose scale is first drawn given z.
    """
    is_ellipse, dimension = axis < 0, len(state.z)
    exponent = (_REFERENCE_DF + dimension) / 2 if is_ellipse else 0.0
    if is_ellipse:
        scale = math.sqrt((_REFERENCE_DF + current[1]) / (2 * rng.standard_gamma(exponent)))
        for b in range(dimension):
            state.direction[b] = scale * rng.standard_normal()
        width = 2 * math.pi
    else:
        for b in range(dimension):
            state.direction[b] = b == axis
        width = _WIDE_AXIS_WIDTH if rng.random() < 0.125 else _AXIS_WIDTH
    log_height = current[0] + exponent * math.log(_REFERENCE_DF + current[1])
    log_height -= rng.standard_exponential()
    high = width * rng.random()
    low = high - width
    # An ellipse is cut at its first proposal, so a rejection there shrinks nothing.
    step = high if is_ellipse else low + width * rng.random()
    for _ in range(_MAX_SHRINKAGE_STEPS):
        multiples = (math.cos(step), math.sin(step)) if is_ellipse else (1.0, step)
        proposed = _evaluate_proposal(target, workspace, state, multiples[0], multiples[1])
        if proposed[0] + exponent * math.log(_REFERENCE_DF + proposed[1]) > log_height:
            for b in range(dimension):
                state.z[b] = state.proposal[b]
            return proposed
        low, high = (step, high) if step < 0 else (low, step)
        step = low + (high - low) * rng.random()
    return _evaluate_proposal(target, workspace, state, 1.0, 0.0)


@jit_inline
def _record_effects(
    rng: Generator,
    target: SelectionTarget,
    workspace: SelectionWorkspace,
    point: np.ndarray,
    out: SelectionOutput,
    draw: int,
) -> None:
    """Draw each study's node, its effect given that, and its precision weight given the effect."""
    tau, df = get_scale_parameters(target, point)
    for j in range(out.deviation.shape[1]):
        node = 0
        if target.is_student_t:
            remaining = rng.random() * workspace.by_row[DENSITY, j] - workspace.node_density[0, j]
            while remaining > 0 and node + 1 < workspace.node_count[0]:
                node += 1
                remaining -= workspace.node_density[node, j]
        shrinkage = workspace.by_node[NODE_VARIANCE, node] * workspace.inverse_sd[node, j] ** 2
        deviation = shrinkage * (target.y[j] - workspace.by_row[MEAN, j])
        deviation += math.sqrt(shrinkage * target.variance[j]) * rng.standard_normal()
        out.deviation[draw, j] = deviation
        if target.is_student_t:
            factor = draw_variance_factor(rng, df, (deviation / tau) ** 2, as_int64(1))
            out.weight[draw, j] = compute_precision_weight(df, factor)


@jit_entry_point
def run_sampler(
    rng: Generator,
    target: SelectionTarget,
    workspace: SelectionWorkspace,
    state: SelectionState,
    out: SelectionOutput,
    thin: int,
    axis_rate: float,
) -> None:
    """Record every `thin`-th state. A sweep has `axis_rate` updates along axes, on average."""
    dimension = len(state.z)
    current = _evaluate_proposal(target, workspace, state, 1.0, 0.0)
    for draw in range(len(out.z)):
        for _ in range(thin if dimension else 0):
            first_axis = draw_index(rng, dimension)
            for update in range(1 + int(axis_rate + rng.random())):
                axis = (first_axis + update) % dimension if update else -1
                current = _update_slice(rng, target, workspace, state, current, axis)
        for b in range(dimension):
            out.z[draw, b] = state.z[b]
        _record_effects(rng, target, workspace, state.point, out, draw)
