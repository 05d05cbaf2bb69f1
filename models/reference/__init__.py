"""The 2017 paper's three models with normal and with DP effects, and a network, in plain PyMC.

Each module stands alone and imports nothing from dpzoo, so that it can be copied and changed.
Every scale is a standard deviation, where the paper uses precisions.
"""

from .binary_dp import build_binary_dp_model
from .binary_normal import build_binary_normal_model
from .location_dp import build_location_dp_model
from .location_normal import build_location_normal_model
from .longitudinal_dp import build_longitudinal_dp_model
from .longitudinal_normal import build_longitudinal_normal_model
from .network import build_network_model

__all__ = [
    "build_binary_dp_model",
    "build_binary_normal_model",
    "build_location_dp_model",
    "build_location_normal_model",
    "build_longitudinal_dp_model",
    "build_longitudinal_normal_model",
    "build_network_model",
]
