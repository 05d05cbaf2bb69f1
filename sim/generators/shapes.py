"""The true distributions of the random effects, each standardized to mean 0 and SD 1."""

import math
from collections.abc import Callable

import numpy as np

type Size = int | tuple[int, ...]

T_DF = 3
MODE_OFFSET = 0.95  # the distance of each mode from the mean, in SDs
OUTLIER_FRACTION = 0.1
OUTLIER_SD_RATIO = 10.0  # relative to the SD of the other effects
OUTLIER_SHIFT = 6.0  # of one-sided outliers, in SDs of the other effects


def _draw_student_t(rng: np.random.Generator, size: Size) -> np.ndarray:
    return rng.standard_t(T_DF, size) * math.sqrt((T_DF - 2) / T_DF)


def _draw_bimodal(rng: np.random.Generator, size: Size) -> np.ndarray:
    modes = np.where(rng.random(size) < 0.5, -MODE_OFFSET, MODE_OFFSET)
    return rng.normal(modes, math.sqrt(1 - MODE_OFFSET**2))


def _draw_contaminated_normal(rng: np.random.Generator, size: Size) -> np.ndarray:
    sd = np.where(rng.random(size) < OUTLIER_FRACTION, OUTLIER_SD_RATIO, 1.0)
    variance = 1 - OUTLIER_FRACTION + OUTLIER_FRACTION * OUTLIER_SD_RATIO**2
    return rng.normal(0, sd) / math.sqrt(variance)


def _draw_shifted_normal(rng: np.random.Generator, size: Size) -> np.ndarray:
    shift = np.where(rng.random(size) < OUTLIER_FRACTION, OUTLIER_SHIFT, 0.0)
    variance = 1 + OUTLIER_FRACTION * (1 - OUTLIER_FRACTION) * OUTLIER_SHIFT**2
    return rng.normal(shift - OUTLIER_FRACTION * OUTLIER_SHIFT) / math.sqrt(variance)


SHAPES: dict[str, Callable[[np.random.Generator, Size], np.ndarray]] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "t": _draw_student_t,
    "skewed": lambda rng, size: rng.standard_exponential(size) - 1,
    "bimodal": _draw_bimodal,
    "outliers": _draw_contaminated_normal,
    "one_sided_outliers": _draw_shifted_normal,
}
