"""Treatment names as figure labels."""

import textwrap
from collections.abc import Sequence

import numpy as np

from ...plots.forest_table import FONT_SIZE, measure_text
from ...plots.style import escape_label


def format_labels(names: Sequence[str], max_length: int = 48) -> list[str]:
    """Escape `names`, and elide them to `max_length` unless two would then look the same."""
    labels = [escape_label(name, max_length) for name in names]
    if len(set(labels)) < len(set(names)) and max_length < max(map(len, names)):
        return format_labels(names, max_length + 12)
    return labels


def wrap_label(label: str, line_length: int) -> str:
    return textwrap.fill(label, line_length, break_long_words=False)


def measure_labels(labels: Sequence[str], font_size: float, is_bold: bool = False) -> np.ndarray:
    """Return the width in points of the longest line of each label."""
    widths = [max(measure_text(line, is_bold) for line in label.split("\n")) for label in labels]
    return np.array(widths) * font_size / FONT_SIZE
