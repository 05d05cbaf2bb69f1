"""The wording of convergence failures in traces that user-defined methods return."""

from . import Catalog

MESSAGES: Catalog = {
    "high_rhat": "R-hat of {name} is {rhat:.3f}",
    "divergences": "{count} divergences",
}
