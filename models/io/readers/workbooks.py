"""Read a workbook as it is displayed: its visible sheets, with merged cells filled."""

import io
import re
import zipfile
from collections.abc import Collection, Mapping
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import python_calamine as calamine

from ...errors import suggest_name
from ..cells import Percentage
from ..errors import check_size, create_error, join_items, suggest_values, translate_errors
from ..headings import match_name
from ..options import Options
from ..schema import create_note
from .grids import HEAD_ROWS, extract_table, find_header, format_rows, is_number
from .number_formats import find_percent_cells

_MAX_MEGABYTES = 10  # compressed
_MAX_SHEET_CELLS = 10_000_000
_HIDDEN_ROW = rb'<row r="([0-9]+)"[^>]* hidden="(?:1|true)"'
_UNSAVED_FORMULA = (
    rb'<c r="([A-Z]+[0-9]+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


@translate_errors("a workbook", calamine.CalamineError)
def read_workbook(data: bytes, options: Options, has_merges: bool) -> pd.DataFrame:
    """Return the table in the sheet that `options` names, or in the only visible one with one."""
    check_size(len(data) / 10**6, "MB", limit=_MAX_MEGABYTES)
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    titles = _list_titles(book, options.sheet)
    sheets = {t: book.get_sheet_by_name(t, load_merged_cells=has_merges) for t in titles}
    grids = {title: _read_grid(sheet) for title, sheet in sheets.items()}
    title = _select_sheet(grids, options.column_names)
    markup, values = _read_markup(data, title), grids[title].to_numpy(dtype=object, copy=True)
    if unsaved := [cell.decode() for cell in re.findall(_UNSAVED_FORMULA, markup)]:
        raise create_error("unsaved_formulas", cells=join_items(unsaved, limit=5))
    percent_rows = find_percent_cells(data, title)
    for row, is_percent in zip(values, percent_rows, strict=False):
        for index in np.flatnonzero(is_percent[: len(row)]):
            row[index] = Percentage(row[index]) if type(row[index]) in (int, float) else row[index]
    for (top, left), (bottom, _) in sheets[title].merged_cell_ranges if has_merges else ():
        values[top + 1 : bottom + 1, left : left + 1] = values[top : top + 1, left : left + 1]
    grid = pd.DataFrame(values, dtype=object)
    frame = extract_table(grid, format_rows(grid.head(HEAD_ROWS)), options.column_names)
    frame.attrs.update(sheet=title, delimiter="", has_percentages=any(map(any, percent_rows)))
    frame.attrs["hidden"] = [int(row) for row in re.findall(_HIDDEN_ROW, markup)]
    if len(book.sheet_names) > 1:
        frame.attrs["notes"] += (create_note("sheet", name=title),)
    return frame


def _list_titles(book: calamine.CalamineWorkbook, name: str | None) -> list[str]:
    """Return the titles of the worksheets called `name`, or by default of the visible ones."""
    sheets = {s.name: s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet}
    visible = [t for t in sheets if sheets[t].visible == calamine.SheetVisibleEnum.Visible]
    if titles := visible if name is None else match_name(name, list(sheets)):
        return titles
    description = "visible worksheet" if name is None else f"sheet {name!r} with cells"
    suggestion = suggest_name(str(name), sheets)
    raise create_error("unknown_sheet", description=description, suggestion=suggestion)


def _read_grid(sheet: calamine.CalamineSheet) -> pd.DataFrame:
    check_size(sheet.total_width, "columns")
    check_size(sheet.total_height * sheet.total_width, "cells in a sheet", limit=_MAX_SHEET_CELLS)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = [[c.value if isinstance(c, calamine.CellError) else c for c in row] for row in rows]
    return pd.DataFrame(cells, dtype=object)


def _read_markup(data: bytes, title: str) -> bytes:
    """Return an .xlsx sheet's XML, for what calamine does not expose; empty for other formats."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet")
            attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[title]
            link_id = next(value for name, value in attributes.items() if name.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = {link.get("Id"): link.attrib["Target"] for link in links}[link_id]
            return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except zipfile.BadZipFile, KeyError:
        return b""


def _select_sheet(grids: Mapping[str, pd.DataFrame], expected_names: Collection[str]) -> str:
    """Return the one sheet that has numbers under known headings, or else under any headings."""
    scores = {}
    for title, grid in grids.items():
        rows = format_rows(grid.head(HEAD_ROWS))
        header = find_header(rows, expected_names)
        below = rows[header.row_index + 1 :] if header else []
        is_numeric = sum(any(map(is_number, row)) for row in below) > 1
        scores[title] = (is_numeric, min(header.known_count, 2) if header else -1)
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0]:
        raise create_error("ambiguous_sheet", suggest_values("sheet", best), sheets=best)
    return best[0]
