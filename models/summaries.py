"""Summary statistics of one scalar's draws, for fits and simulations alike."""

import math
from typing import NamedTuple

import numpy as np

_BATCH_COLUMNS, _TILE_ROWS = 64, 256  # to fit in the CPU's caches


class Summary(NamedTuple):
    """`lower` and `upper` are equal-tailed; `p_greater` is P(variable > null | data)."""

    mean: float
    sd: float
    median: float
    lower: float
    upper: float
    p_greater: float

    @property
    def estimate(self) -> float:
        """The mean, or the median where the posterior has no finite variance."""
        return self.median if math.isnan(self.mean) else self.mean


def compute_sorted_quantiles(ordered: np.ndarray, *probs: float) -> list[float]:
    """`np.quantile` for values that are sorted already."""
    last = len(ordered) - 1
    quantiles = []
    for prob in probs:
        below, fraction = divmod(prob * last, 1)
        low, high = float(ordered[int(below)]), float(ordered[min(int(below) + 1, last)])
        quantiles.append(low + fraction * (high - low))
    return quantiles


def summarize_draws(
    values: np.ndarray, prob: float = 0.95, null: float = 0.0, heavy_tailed: bool = False
) -> Summary:
    """Summarise draws of one scalar. If `heavy_tailed`, the mean and SD are left empty (NaN)."""
    ordered = np.sort(values, axis=None)
    count = len(ordered)
    lower, median, upper = compute_sorted_quantiles(ordered, (1 - prob) / 2, 0.5, (1 + prob) / 2)
    p_greater = float(count - ordered.searchsorted(null, side="right")) / count
    mean = sd = math.nan
    if not heavy_tailed:
        mean = float(ordered.sum()) / count
        sd = math.sqrt(np.square(ordered - mean).sum() / max(count - 1, 1))
    return Summary(mean, sd, median, lower, upper, p_greater)


def summarize_columns(draws: np.ndarray, prob: float) -> np.ndarray:
    """Return the fields of `summarize_draws` for each column of `draws`, as (column, field)."""
    count = len(draws)
    below, fraction = np.divmod(np.array([0.5, (1 - prob) / 2, (1 + prob) / 2]) * (count - 1), 1)
    batches = []
    for start in range(0, draws.shape[1], _BATCH_COLUMNS):
        columns = draws[:, start : start + _BATCH_COLUMNS]
        ordered = np.empty(columns.shape[::-1])
        for row in range(0, count, _TILE_ROWS):  # a strided copy is several times faster in tiles
            ordered[:, row : row + _TILE_ROWS] = columns[row : row + _TILE_ROWS].T
        ordered.sort()
        low, high = (ordered.take(below.astype(int) + i, axis=1, mode="clip") for i in (0, 1))
        p_greater, mean = (ordered > 0).sum(axis=1, dtype=np.int32) / count, ordered.mean(axis=1)
        ordered -= mean[:, None]
        sd = np.sqrt(np.vecdot(ordered, ordered) / max(count - 1, 1))
        batches.append(np.column_stack([mean, sd, low + fraction * (high - low), p_greater]))
    return np.concatenate(batches)
