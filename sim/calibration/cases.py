"""The list of all calibration cases.

All priors are proper and independent of the data. A case's label is part of its seed.
"""

from .bias_cases import build_correlated_cases, build_selection_cases
from .longitudinal_cases import build_extra_longitudinal_cases, build_longitudinal_grid
from .meta_cases import build_extra_meta_cases, build_injected_error_cases, build_meta_grid
from .networks import build_network_cases

GRID = (*build_meta_grid(), *build_longitudinal_grid())
CASES = (
    *GRID,
    *build_extra_meta_cases(),
    *build_correlated_cases(),
    *build_selection_cases(),
    *build_extra_longitudinal_cases(),
    *build_network_cases(),
    *build_injected_error_cases(),
)
