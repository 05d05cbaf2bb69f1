"""Compiled loops of the forward recursion over segmentations."""

import math

import numpy as np

from ..jit.decorators import jit_entry_point


@jit_entry_point
def compute_segment_statistics(
    first: int,
    last: int,
    y: np.ndarray,
    value_ids: np.ndarray,
    log_k: np.ndarray,
    log_repeat: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Summarize each segment s + 1..t, for t = first..last and s < t, in that order.

    Returns the count, mean and sum of squares of its distinct values, and its log Pólya-urn factor.
    Welford's recurrence extends each segment to the left, one value at a time.
    """
    segment_count, offset = (first + last) * (last - first + 1) // 2, 0
    size, value_counts = np.empty(segment_count, dtype=np.int64), np.zeros(len(y), dtype=np.int64)
    means = np.empty(segment_count)
    all_sum_squares = np.empty(segment_count)
    log_urn = np.empty(segment_count)
    for t in range(first, last + 1):
        distinct_count, mean, sum_squares, log_tie_factor = 0, 0.0, 0.0, 0.0
        for s in range(t - 1, -1, -1):
            if value_counts[value_ids[s]]:
                log_tie_factor += log_repeat[value_counts[value_ids[s]]]
            else:
                distinct_count += 1
                deviation = y[s] - mean
                mean += deviation * (1 / distinct_count)
                sum_squares += deviation * deviation * ((distinct_count - 1) / distinct_count)
            value_counts[value_ids[s]] += 1
            size[offset + s] = distinct_count
            means[offset + s] = mean
            all_sum_squares[offset + s] = sum_squares
            log_urn[offset + s] = log_k[t - s] + log_tie_factor
        for s in range(t):
            value_counts[value_ids[s]] = 0
        offset += t
    return size, means, all_sum_squares, log_urn


@jit_entry_point
def extend_forward_table(
    first: int,
    last: int,
    log_evidence: np.ndarray,
    log_forward: np.ndarray,
    backpointers: np.ndarray,
    maximize: bool,
) -> None:
    """Fill log F[k, t] for t = first..last, from the log evidence of the segments that end at t.

    `backpointers[k, t]` receives the s of the largest term. If `maximize`, that term replaces the
    sum.
    """
    offset = 0
    for t in range(first, last + 1):
        segment, offset = log_evidence[offset : offset + t], offset + t
        log_forward[1, t] = segment[0]
        for k in range(2, min(len(log_forward) - 1, t) + 1):
            max_term, total = -np.inf, 0.0
            for s in range(k - 1, t):
                if log_forward[k - 1, s] + segment[s] > max_term:
                    max_term, backpointers[k, t] = log_forward[k - 1, s] + segment[s], s
            if maximize:
                log_forward[k, t] = max_term
                continue
            for s in range(k - 1, t):
                log_ratio = log_forward[k - 1, s] + segment[s] - max_term
                if log_ratio > -36:
                    total += math.exp(log_ratio)
            log_forward[k, t] = max_term + math.log(max(total, 1.0))
