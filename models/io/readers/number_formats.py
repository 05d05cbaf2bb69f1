"""Locate a worksheet's percent-formatted cells.

Calamine does not expose number formats, but it returns a duration or text for a cell that is
formatted as one. So it reads a copy of the workbook in which those replace the percent formats.
"""

import io
import re
import zipfile
from xml.etree import ElementTree

import xlrd
from python_calamine import CalamineError, CalamineWorkbook

from ..errors import translate_errors

_BUILT_IN_FORMATS = {9: "0%", 10: "0.00%"}
_DURATION_FORMAT_ID = 46  # [h]:mm:ss
_FORMAT_LITERAL = r'"[^"]*"|\[[^\]]*\]|[\\_*].'  # a % sign inside these does not scale the value
# [MS-XLSB]: a record starts with its type and size, as variable-length integers.
_RECORD_HEADER = re.compile(rb"([\x80-\xff]?[\x00-\x7f])([\x80-\xff]{0,3}[\x00-\x7f])")
_FORMAT_RECORD, _STYLE_RECORD = 44, 47  # BrtFmt and BrtXF
_LIBRARY_ERRORS = (CalamineError, xlrd.XLRDError, xlrd.compdoc.CompDocError, zipfile.BadZipFile)
_PARSING_ERRORS = (ElementTree.ParseError, AssertionError, LookupError, ValueError)


@translate_errors("a workbook with number formats", *_LIBRARY_ERRORS, *_PARSING_ERRORS)
def find_percent_cells(data: bytes, title: str) -> list[list[bool]]:
    """Return the rows of the sheet `title`, with True for each number that is a percentage."""
    if not data.startswith(b"PK"):
        return _scan_xls(data, title)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        parts = {name: _REWRITERS[name](archive.read(name)) for name in _REWRITERS.keys() & names}
        if not any(parts.values()):
            return []
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
            for name in set(names):
                target.writestr(name, parts.get(name) or archive.read(name))
    book = CalamineWorkbook.from_filelike(io.BytesIO(copy.getvalue()))
    rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    return [[type(cell) not in (int, float) for cell in row] for row in rows]


def _is_percent(number_format: str | None) -> bool:
    return "%" in re.sub(_FORMAT_LITERAL, "", number_format or "")


def _scan_xls(data: bytes, title: str) -> list[list[bool]]:
    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO()
    )
    formats = {format_id: item.format_str for format_id, item in book.format_map.items()}
    is_percent = [_is_percent(formats.get(style.format_key)) for style in book.xf_list]
    return [[is_percent[cell.xf_index] for cell in row] for row in book.sheet_by_name(title)]


def _rewrite_xlsx(part: bytes) -> bytes | None:
    root, formats = ElementTree.fromstring(part), dict(_BUILT_IN_FORMATS)
    for item in root.iterfind("{*}numFmts/*"):
        formats[int(item.attrib["numFmtId"])] = item.attrib["formatCode"]
    styles = root.findall("{*}cellXfs/{*}xf")
    styles = [style for style in styles if _is_percent(formats.get(int(style.get("numFmtId", 0))))]
    for style in styles:
        style.set("numFmtId", str(_DURATION_FORMAT_ID))
    return ElementTree.tostring(root) if styles else None


def _rewrite_xlsb(part: bytes) -> bytes | None:
    result, formats, end = bytearray(part), dict(_BUILT_IN_FORMATS), 0
    while header := _RECORD_HEADER.match(part, end):
        record_type, size = (
            sum((byte & 0x7F) << 7 * i for i, byte in enumerate(group)) for group in header.groups()
        )
        start, end = header.end(), header.end() + size
        payload = part[start:end]
        if record_type == _FORMAT_RECORD:  # an id, a length, and the format
            formats[int.from_bytes(payload[:2], "little")] = payload[6:].decode("utf-16-le")
        style_format = formats.get(int.from_bytes(payload[2:4], "little"))  # after the parent style
        if record_type == _STYLE_RECORD and _is_percent(style_format):
            result[start + 2 : start + 4] = _DURATION_FORMAT_ID.to_bytes(2, "little")
    return bytes(result) if result != part else None


def _rewrite_ods(part: bytes) -> bytes | None:
    cell = rb'<[^<>]*:value-type="percentage"[^<>]*>'
    result, count = re.subn(cell, lambda tag: tag[0].replace(b":value=", b":string-value="), part)
    return result if count else None


# By archive member, the function that replaces its percent formats, or returns None without any.
_REWRITERS = {
    "xl/styles.xml": _rewrite_xlsx,
    "xl/styles.bin": _rewrite_xlsb,
    "content.xml": _rewrite_ods,
}
