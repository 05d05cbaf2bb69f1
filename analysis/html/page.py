"""A self-contained HTML page, built from blocks. All text is escaped."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from dpzoo.models import __version__

from ..formatting.output import format_cells
from .grid import GridColumn, GridRow, build_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NARROW_FIGURE_INCHES = 6


@cache
def _get_template_environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def encode_data_uri(figure: Figure) -> str:
    """Encode `figure` as an SVG data URI, whose text the browser renders in its own fonts."""
    from ..plots.style import render_figure

    buffer = io.BytesIO()
    render_figure(figure, buffer, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _save_figure(figure: Figure, stem: Path) -> None:
    from ..plots.style import save_figure

    save_figure(figure, stem)


class Page:
    """A page whose blocks appear in the order added. Empty lists of lines add no block."""

    def __init__(self, title: str, subtitle: str = "", *, is_wide: bool = False) -> None:
        """If `is_wide`, the page is wide enough for a grid; other blocks keep the default width."""
        self.is_wide = is_wide
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []
        self._named_figures: dict[str, Figure] = {}

    def add_heading(self, text: str) -> None:
        """Start a section, which the table of contents links to."""
        self._add_block("heading", text=text, anchor=f"section-{len(self._blocks)}")

    def add_subheading(self, text: str, anchor: str) -> None:
        self._add_block("subheading", text=text, anchor=anchor)

    def add_file_links(self, label: str, names: Iterable[str]) -> None:
        """Add links to the files `names` beside the page. A notebook does not show them."""
        self._add_block("files", text=label, names=list(names))

    def add_grid(
        self, columns: Sequence[GridColumn], rows: Sequence[GridRow], notes: Iterable[str]
    ) -> None:
        """Add a table that pastes into a document, then the paragraphs `notes` and footnotes."""
        self._add_block("grid", notes=list(notes), **build_grid(columns, rows))

    def add_paragraph(self, text: str) -> None:
        self._add_block("paragraph", text=text)

    def add_answer(self, paragraphs: Iterable[str]) -> None:
        """Add the main results in a highlighted box."""
        self._add_lines("answer", paragraphs)

    def add_warnings(self, lines: Iterable[str]) -> None:
        """Add `lines` in a warning box."""
        self._add_lines("warnings", lines)

    def add_bullets(self, lines: Iterable[str]) -> None:
        self._add_lines("bullets", lines)

    def add_code(self, lines: Iterable[str]) -> None:
        """Add equations or commands in a monospaced font."""
        self._add_lines("code", lines)

    def add_table(self, frame: pd.DataFrame, caption: str = "", *, collapsed: bool = False) -> None:
        """Add `frame` without its index. A collapsed table expands when `caption` is clicked."""
        header, rows, is_numeric = format_cells(frame)
        self._add_block(
            "table",
            header=header,
            rows=rows,
            is_numeric=is_numeric,
            text=caption,
            is_collapsed=collapsed,
        )

    def add_figure(
        self,
        figure: Figure,
        caption: str,
        name: str = "",
        narrow_figure: Figure | None = None,
        *,
        collapsed: bool = False,
    ) -> None:
        """Add `figure`. If it has a `name`, `write` also saves it as PDF and PNG files.

        On a small screen `narrow_figure` replaces it; without one, a wide figure scrolls. A
        collapsed figure expands when the first sentence of `caption` is clicked.
        """
        if collapsed:
            with self.add_collapsed_section(caption.partition(". ")[0].removesuffix(".")):
                self.add_figure(figure, caption, name, narrow_figure)
            return
        self._add_block(
            "figure",
            text=caption,
            name=name,
            is_wide=figure.get_figwidth() > _MAX_NARROW_FIGURE_INCHES,
            uri=encode_data_uri(figure),
            narrow_uri=encode_data_uri(narrow_figure) if narrow_figure else None,
        )
        if name:
            self._named_figures[name] = figure

    @contextmanager
    def add_collapsed_section(self, caption: str) -> Iterator[None]:
        """Hide the blocks added in this context until `caption` is clicked."""
        self._add_block("details_start", text=caption)
        yield
        self._add_block("details_end")

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        """Discard the blocks and figures added in this context if it raises an exception."""
        blocks, named_figures = self._blocks.copy(), self._named_figures.copy()
        try:
            yield
        except Exception:
            self._blocks, self._named_figures = blocks, named_figures
            raise

    def append_page(self, other: Page) -> None:
        """Append the blocks and figures of `other`."""
        for block in other._blocks:
            if block["kind"] == "heading":
                self.add_heading(block["text"])
            else:
                self._blocks.append(block)
        self._named_figures |= other._named_figures

    def render_html(self) -> str:
        """Return the page as a complete HTML document."""
        return self._render_template("page.html")

    def write(self, path: Path | str) -> None:
        """Write the page to `path`, and the named figures to the same directory."""
        Path(path).write_text(self.render_html(), encoding="utf-8")
        for name, figure in self._named_figures.items():
            _save_figure(figure, Path(path).with_name(name))

    def write_figures(self, directory: Path) -> None:
        """Write the named figures and release them, so that the page is cheap to keep or pickle."""
        while self._named_figures:
            name, figure = self._named_figures.popitem()
            _save_figure(figure, directory / name)

    def _repr_html_(self) -> str:
        return self._render_template("blocks.html")

    def _render_template(self, name: str) -> str:
        template = _get_template_environment().get_template(name)
        return template.render(
            title=self.title,
            subtitle=self.subtitle,
            blocks=self._blocks,
            is_wide=self.is_wide,
            version=__version__,
        )

    def _add_block(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def _add_lines(self, kind: str, lines: Iterable[str]) -> None:
        lines = list(lines)
        if lines:
            self._add_block(kind, lines=lines)
