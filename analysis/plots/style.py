"""The shared figure style. Figures are created without pyplot, so they leave no global state."""

import io
import math
import warnings
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from ..formatting.output import replace_control_characters

TEXT_COLOR, GREY, LIGHT_GREY = "#1c2430", "#6b7480", "#d9dde3"
# Adjacent series differ in lightness, marker and line style, so they are distinct in greyscale.
COLORS = ("#14477d", "#e07b1a", "#1b8a6b", "#c98bb9", "#5a2a0c", "#56b4e9", "#a3243b", "#b5ad2e")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
LINE_STYLES = ("-", "--", "-.", ":")
FULL_WIDTH = 7.5  # inches; the width of a report's column
NARROW_WIDTH = 5.6  # inches; legible on a phone
MAX_LABELED_ROWS = 200

# Where installed, these supply the glyphs that Matplotlib's default font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "Arial Unicode MS",
)


@cache
def _get_rc_params() -> dict[Any, Any]:
    installed = set(font_manager.get_font_names())
    fallbacks = [name for name in _FALLBACK_FONTS if name in installed]
    return {
        "font.family": ["DejaVu Sans", *fallbacks[:1], "sans-serif"],
        "font.size": 9,
        "text.color": TEXT_COLOR,
        "text.usetex": False,
        "text.parse_math": True,
        "axes.edgecolor": GREY,
        "axes.labelcolor": TEXT_COLOR,
        "axes.prop_cycle": cycler(color=COLORS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10,
        "axes.titley": 1.0,  # a fixed position skips the slow automatic placement
        "grid.color": LIGHT_GREY,
        "legend.frameon": False,
        "lines.linewidth": 1.5,
        "lines.markersize": 5,
        "xtick.color": GREY,
        "ytick.color": GREY,
        "xtick.labelcolor": TEXT_COLOR,
        "ytick.labelcolor": TEXT_COLOR,
    }


def apply_plot_style[**P, T](plot_function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `plot_function` to run with the shared rcParams, and then restore the user's."""

    @wraps(plot_function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with mpl.rc_context(_get_rc_params()):
            return plot_function(*args, **kwargs)

    return wrapper


class NotebookFigure(Figure):
    """A figure that notebooks can display although it is not registered with pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(height: float, width: float = FULL_WIDTH) -> Figure:
    """Create a figure with constrained layout, sized in inches, under the shared rcParams."""
    return NotebookFigure(figsize=(width, height), dpi=120, layout="constrained")


def add_panel_grid(
    figure: Figure, panel_count: int, max_columns: int, **sharing: Any
) -> list[Axes]:
    """Add `panel_count` axes in row-major order. `sharing` takes `sharex` and `sharey`."""
    column_count = min(panel_count, max_columns)
    row_count = math.ceil(panel_count / column_count)
    panels = figure.subplots(row_count, column_count, squeeze=False, **sharing).ravel()
    for index in range(panel_count, len(panels)):
        panels[index].remove()
        panels[index - column_count].tick_params(labelbottom=True)
    return list(panels[:panel_count])


def render_figure(figure: Figure, target: Any, file_format: str) -> None:
    """Write `figure` to `target` as "svg", "pdf" or "png", with selectable text and no date.

    The layout, which is the slowest step, is computed on the first call and then frozen.
    """
    options: dict[str, dict[str, Any]] = {
        "svg": {"metadata": {"Date": None}},
        "pdf": {"metadata": {"CreationDate": None}},
        "png": {"pil_kwargs": {"compress_level": 2}},
    }
    dpi = 90 if file_format == "svg" else 200  # vector formats use it for rasterized artists
    rc_params: dict[Any, Any] = {
        "svg.fonttype": "none",
        "svg.hashsalt": "0",
        "text.hinting": "no_hinting",  # hinted text measures narrower than a browser renders it
    }
    with warnings.catch_warnings(), mpl.rc_context(rc_params):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(target, format=file_format, dpi=dpi, **options[file_format])


def save_figure(figure: Figure, stem: Path) -> Figure:
    """Write `figure` to `stem` with the suffixes .png and .pdf, and return it."""
    for file_format in ("png", "pdf"):
        render_figure(figure, stem.with_suffix(f".{file_format}"), file_format)
    return figure


def get_series_style(index: int, linestyle: str | None = None) -> dict[str, Any]:
    """Return the colour, marker and line style of series `index`, as keywords for `Axes.plot`."""
    return {
        "color": COLORS[index % len(COLORS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": linestyle or LINE_STYLES[index % len(LINE_STYLES)],
    }


def get_line_style(index: int) -> dict[str, Any]:
    """Return the style of series `index` without markers."""
    return {**get_series_style(index), "marker": ""}


def draw_band(
    axes: Axes, x: np.ndarray, bounds: Any, style: dict[str, Any], edge_width: float
) -> Line2D:
    """Draw a band between `bounds`, and return its lower edge.

    Only the edges use `style`, since the fill colours of overlapping bands would blend.
    """
    axes.fill_between(x, *bounds, color=COLORS[0], alpha=0.05, linewidth=0)
    return axes.plot(x, np.transpose(bounds), linewidth=edge_width, **style)[0]


def escape_label(text: object, max_length: int = 60) -> str:
    """Return `text` on one line, elided in the middle to `max_length`, with mathtext escaped."""
    label = replace_control_characters(text)
    if len(label) > max_length:
        tail_length = max_length // 3
        label = (
            f"{label[: max_length - tail_length - 1]}\N{HORIZONTAL ELLIPSIS}{label[-tail_length:]}"
        )
    return label.replace("$", r"\$")
