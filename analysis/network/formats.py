"""Small conversions that a network's sentences, tables and figures share."""

import numpy as np
import pandas as pd

from ..formatting.display import format_p_value


def get_intervals(table: pd.DataFrame, prefix: str = "") -> np.ndarray:
    """Return the (median, lower, upper) of each row, from the columns that `prefix` names."""
    columns = [prefix, f"{prefix}_lower", f"{prefix}_upper"] if prefix else None
    return table[columns or ["median", "lower", "upper"]].to_numpy(float)


def format_p_cell(p_value: float) -> str:
    """Format `p_value` for a column, as in "0.034" or "<0.001"."""
    return format_p_value(p_value).replace(" ", "").lstrip("p=")


def convert_minus_to_hyphen(numbers: str) -> str:
    """Replace the minus signs of a figure's `numbers` with those of a terminal."""
    return numbers.replace("\N{MINUS SIGN}", "-")
