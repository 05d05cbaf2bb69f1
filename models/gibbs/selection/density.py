"""The posterior density of a selection model, with the studies' effects integrated out.

A point is (coefficients, log(tau + shift), log(df - 2), log selection weights), fixed parameters
included. The shift removes the long tail that log tau has where the data allow tau = 0. See
`likelihoods.publication` for the weights' increments.

An estimate is a mixture of normal distributions over the nodes of a quadrature rule: one node for
normal effects and, for t effects, a grid of log precision weights that reaches the worst outlier.
"""

import math
from typing import NamedTuple

import numpy as np

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import exp, log, normal_cdf
from ..prior_records import FIXED, LOG_SCALE_LIMIT, PriorRecord, compute_log_prior

MAX_NODES = 128
# The fall in the log integrand from its mode to the last node, and the spacing of the nodes in SDs
# of the log precision weight. Each gives a relative error of under 1e-4.
_LOG_RANGE, _NODE_SPACING = 11.0, 0.95
# Bounds on a log weight and on log(df - 2), beyond which no prior has appreciable mass.
MIN_LOG_WEIGHT, _MAX_LOG_DF = -100.0, 20.0
# The rows of `SelectionWorkspace.by_row`, and of `SelectionWorkspace.by_node`.
MEAN, MAX_EXPONENT, DENSITY, PROBABILITY = range(4)
NODE_LOG_WEIGHT, NODE_VARIANCE = range(2)


class SelectionTarget(NamedTuple):
    """The data and priors. Estimates and means are multiplied by the favoured direction's sign."""

    y: np.ndarray
    variance: np.ndarray
    likelihood_power: float
    design: np.ndarray  # (coefficient, row)
    threshold: np.ndarray  # (step, row): the estimate at which the p-value reaches the step
    interval_count: np.ndarray  # the rows in each interval of p-values, times `likelihood_power`
    coefficient_priors: np.ndarray  # (coefficient, field of a `PriorRecord`)
    tau_prior: PriorRecord
    tau_shift: float
    df_prior: PriorRecord
    concentration: np.ndarray  # of the increments' Dirichlet prior; 1 if they are fixed
    is_student_t: bool


class SelectionWorkspace(NamedTuple):
    """The intermediate results at the last point evaluated."""

    by_row: np.ndarray
    by_node: np.ndarray
    node_count: np.ndarray  # one element
    inverse_sd: np.ndarray  # (node, row)
    node_density: np.ndarray  # (node, row), whose sum over nodes is DENSITY
    increment: np.ndarray


def create_workspace(target: SelectionTarget) -> SelectionWorkspace:
    node_count, row_count = MAX_NODES if target.is_student_t else 1, len(target.y)
    inverse_sd, node_density = np.zeros((2, node_count, row_count))
    return SelectionWorkspace(
        np.zeros((4, row_count)),
        np.zeros((2, node_count)),
        np.ones(1, np.int64),
        inverse_sd,
        node_density,
        np.zeros(len(target.concentration)),
    )


@jit_inline
def _set_student_t_nodes(
    target: SelectionTarget, workspace: SelectionWorkspace, tau2: float, df: float
) -> None:
    """Apply the trapezoid rule to u = log W, where W ~ Gamma(df / 2, df / 2).

    An outlier's integrand has a second mode, at the W that explains it. The nodes extend to that,
    unless the integrand is negligible there.
    """
    shape, scale2, mean = df / 2, tau2 * (df - 2) / df, workspace.by_row[MEAN]
    max_square = max_distance = 0.0
    for j in range(len(mean)):
        square = (target.y[j] - mean[j]) ** 2
        max_square = max(max_square, square)
        max_distance = max(max_distance, square / (target.variance[j] + scale2))
    tail_margin = _LOG_RANGE / shape
    mode_margin = math.sqrt(2 * tail_margin)
    upper = math.log((1 + tail_margin + mode_margin) * (1 + 1 / df))
    lower = -min(math.log(1 + max_square / (scale2 * df)), max_distance / df)
    lower -= tail_margin + mode_margin / math.sqrt(1 + mode_margin**2)
    spacing = max(_NODE_SPACING / math.sqrt(shape + 0.5), (upper - lower) / (MAX_NODES - 2))
    node_count = workspace.node_count[0] = min(int((upper - lower) / spacing) + 2, MAX_NODES)
    log_weight, total = workspace.by_node[NODE_LOG_WEIGHT], 0.0
    for node in range(node_count):
        u = upper - spacing * node
        precision_weight = exp(u)
        log_weight[node] = shape * (u + 1 - precision_weight)
        workspace.by_node[NODE_VARIANCE, node] = scale2 / precision_weight
        total += exp(log_weight[node])
    for node in range(node_count):
        log_weight[node] -= math.log(total)


@jit_inline
def _set_increments(
    target: SelectionTarget, increment: np.ndarray, log_weight: np.ndarray
) -> float:
    """Fill `increment`, and return the log prior of `log_weight` plus the rows' log weights."""
    previous, log_density = 1.0, 0.0
    for k in range(len(increment)):
        is_last = k == len(log_weight)
        if not is_last and log_weight[k] < MIN_LOG_WEIGHT:
            return -math.inf
        weight = 0.0 if is_last else math.exp(log_weight[k])
        increment[k], previous = previous - weight, weight
        if increment[k] < 0 or (increment[k] == 0 and target.concentration[k] != 1):
            return -math.inf
        if target.concentration[k] != 1:
            log_density += (target.concentration[k] - 1) * math.log(increment[k])
    for k in range(len(log_weight)):
        log_density += (1 + target.interval_count[k + 1]) * log_weight[k]  # 1 is the Jacobian's
    return log_density


@jit_inline
def get_scale_parameters(target: SelectionTarget, point: np.ndarray) -> tuple[float, float]:
    """Return tau and df."""
    index = len(target.design)
    return math.exp(point[index]) - target.tau_shift, 2 + math.exp(point[index + 1])


@jit_inline
def _sum_log_likelihood(target: SelectionTarget, workspace: SelectionWorkspace) -> float:
    """Return the sum of log(marginal density / chance of publication), up to a constant."""
    by_row, increment, row_count = workspace.by_row, workspace.increment, len(target.y)
    mean, max_exponent = by_row[MEAN], by_row[MAX_EXPONENT]
    density, probability = by_row[DENSITY], by_row[PROBABILITY]
    for j in range(row_count):
        max_exponent[j], density[j], probability[j] = -math.inf, 0.0, increment[-1]
    for node in range(workspace.node_count[0]):
        log_weight = workspace.by_node[NODE_LOG_WEIGHT, node]
        variance = workspace.by_node[NODE_VARIANCE, node]
        inverse_sd, exponent = workspace.inverse_sd[node], workspace.node_density[node]
        for j in range(row_count):
            inverse_sd[j] = 1 / math.sqrt(target.variance[j] + variance)
        for j in range(row_count):
            exponent[j] = log_weight - 0.5 * ((target.y[j] - mean[j]) * inverse_sd[j]) ** 2
            max_exponent[j] = exponent[j] if exponent[j] > max_exponent[j] else max_exponent[j]
        for step in range(len(target.threshold)):
            mass, threshold = increment[step] * exp(log_weight), target.threshold[step]
            for j in range(row_count):
                probability[j] += mass * normal_cdf((mean[j] - threshold[j]) * inverse_sd[j])
    for node in range(workspace.node_count[0]):
        inverse_sd, term = workspace.inverse_sd[node], workspace.node_density[node]
        for j in range(row_count):
            term[j] = inverse_sd[j] * exp(max(term[j] - max_exponent[j], -200.0))
            density[j] += term[j]
    total = 0.0
    for j in range(row_count):
        total += max_exponent[j] + log(density[j] / probability[j])
    return target.likelihood_power * total


@jit_kernel
def compute_log_posterior(
    target: SelectionTarget, workspace: SelectionWorkspace, point: np.ndarray
) -> float:
    """Return the log density at `point`, up to a constant."""
    coefficient_count, mean = len(target.design), workspace.by_row[MEAN]
    log_shifted_tau, log_excess_df = point[coefficient_count], point[coefficient_count + 1]
    tau, df = get_scale_parameters(target, point)
    total = _set_increments(target, workspace.increment, point[coefficient_count + 2 :])
    if target.tau_prior.family != FIXED:
        if tau <= 0 or abs(log_shifted_tau) > LOG_SCALE_LIMIT:
            return -math.inf
        total += compute_log_prior(target.tau_prior, tau) + log_shifted_tau
    if target.df_prior.family != FIXED:
        if abs(log_excess_df) > _MAX_LOG_DF:
            return -math.inf
        total += compute_log_prior(target.df_prior, df) + log_excess_df
    for j in range(len(mean)):
        mean[j] = 0.0
    for a in range(coefficient_count):
        fields, coefficient, x = target.coefficient_priors[a], point[a], target.design[a]
        total += compute_log_prior(PriorRecord(int(fields[0]), fields[1], fields[2]), coefficient)
        for j in range(len(mean)):
            mean[j] += coefficient * x[j]
    if not total > -math.inf:
        return -math.inf
    if target.is_student_t:
        _set_student_t_nodes(target, workspace, tau * tau, df)
    else:
        workspace.by_node[NODE_VARIANCE, 0] = tau * tau
    return total + _sum_log_likelihood(target, workspace)
