"""Type aliases that the parts of a model share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# A table's columns, by name.
type Columns = Mapping[str, np.ndarray]
# Each variable's dimensions, without chain and draw.
type Dims = dict[str, tuple[str, ...]]
# Values of parameters, fixed ones included, by name. They share their leading axes.
type Values = Mapping[str, Any]
