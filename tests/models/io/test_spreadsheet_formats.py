"""Percent-formatted cells and chart sheets, in each workbook format."""

import struct
import zipfile

import pytest
import xlwt
from openpyxl import Workbook
from reading_support import list_causes

import dpzoo as dz

RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def parse_cell(cell):
    """Return the stored value, and whether the cell is percent-formatted, as "50%" is."""
    is_percent = isinstance(cell, str) and cell.lstrip("-")[0].isdigit() and cell.endswith("%")
    return (float(cell[:-1]) / 100 if is_percent else cell), is_percent


def write_xlsx(path, rows, number_format="0.0%"):
    book = Workbook()
    for i, row in enumerate(rows):
        for j, (value, is_percent) in enumerate(map(parse_cell, row)):
            cell = book.active.cell(i + 1, j + 1, value)
            cell.number_format = number_format if is_percent else "General"
    book.save(path)


def write_xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for i, row in enumerate(rows):
        for j, (value, is_percent) in enumerate(map(parse_cell, row)):
            sheet.write(i, j, value, xlwt.easyxf(num_format_str="0%" if is_percent else "General"))
    book.save(path)


def write_ods(path, rows):
    def format_cell(cell):
        value, is_percent = parse_cell(cell)
        value_type = "percentage" if is_percent else "float"
        attributes = f'office:value-type="{value_type}" office:value="{value}"'
        if isinstance(value, str):
            attributes = f'office:value-type="string" office:string-value="{value}"'
        return f"<table:table-cell {attributes}><text:p>{cell}</text:p></table:table-cell>"

    padding = '<table:table-cell table:number-columns-repeated="2"/>'
    body = f'<table:table-row table:number-rows-repeated="2">{padding}</table:table-row>'
    for row in rows:
        body += f"<table:table-row>{padding}{''.join(map(format_cell, row))}</table:table-row>"
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def pack_record(record_type, payload=b""):
    type_bytes = [record_type] if record_type < 128 else [record_type % 128 + 128, record_type >> 7]
    return bytes([*type_bytes, len(payload)]) + payload


def pack_string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def write_xlsb(path, rows):
    """Write a chart sheet, followed by a worksheet that holds `rows`."""
    sheet = pack_record(129) + pack_record(148, struct.pack("<4I", 0, len(rows) - 1, 0, 2))
    sheet += pack_record(145)
    for i, row in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I", i) + bytes(13))
        for j, (value, is_percent) in enumerate(map(parse_cell, row)):
            cell = struct.pack("<II", j, is_percent)
            if isinstance(value, str):
                sheet += pack_record(6, cell + pack_string(value))
            else:
                sheet += pack_record(5, cell + struct.pack("<d", value))
    styles = pack_record(615, struct.pack("<I", 1))
    styles += pack_record(44, struct.pack("<H", 164) + pack_string("0.0%")) + pack_record(616)
    styles += pack_record(626, struct.pack("<I", 1)) + pack_record(47, bytes(16)) + pack_record(627)
    styles += pack_record(617, struct.pack("<I", 2)) + pack_record(47, bytes(16))
    styles += pack_record(47, struct.pack("<HH", 0, 164) + bytes(12)) + pack_record(618)
    workbook, links = pack_record(131) + pack_record(143), ""
    for i, (title, kind) in enumerate({"Chart": "chartsheet", "Data": "worksheet"}.items(), 1):
        names = pack_string(f"rId{i}") + pack_string(title)
        workbook += pack_record(156, struct.pack("<II", 0, i) + names)
        links += (
            f'<Relationship Id="rId{i}" Type="{RELATIONSHIPS}/{kind}" Target="{kind}s/sheet1.bin"/>'
        )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "_rels/.rels",
            f'<Relationships><Relationship Id="rId1" Type="{RELATIONSHIPS}/officeDocument" '
            'Target="xl/workbook.bin"/></Relationships>',
        )
        archive.writestr("xl/workbook.bin", workbook + pack_record(144) + pack_record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{links}</Relationships>")
        archive.writestr("xl/styles.bin", styles)
        archive.writestr("xl/chartsheets/sheet1.bin", pack_record(129) + pack_record(130))
        archive.writestr("xl/worksheets/sheet1.bin", sheet + pack_record(146) + pack_record(130))


WRITERS = {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods, "xlsb": write_xlsb}


def read_rows(tmp_path, rows, suffix="xlsx", **options):
    path = tmp_path / f"book.{suffix}"
    WRITERS[suffix](path, rows, **options)
    return dz.read(path)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("heading", ["Prevalence %", "Prevalence"])
@pytest.mark.parametrize("last_cell", ["25%", 25])
def test_percent_formatted_proportions(tmp_path, suffix, heading, last_cell):
    rows = [["study", heading, "n"], ["A", "0.5%", 1000], ["B", "1%", 2000], ["C", last_cell, 800]]
    assert list(read_rows(tmp_path, rows, suffix)["events"]) == [5, 20, 200]


def test_literal_percent_sign_does_not_scale(tmp_path):
    rows = [["study", "Prevalence %", "n"], ["A", "50%", 1000], ["B", "30%", 2000]]
    assert list(read_rows(tmp_path, rows, number_format='0.0"%"')["events"]) == [5, 6]


@pytest.mark.parametrize(("heading", "expected"), [("Effect (%)", [7, 3]), ("y", [0.07, 0.03])])
def test_effects_and_errors_share_a_unit(tmp_path, heading, expected):
    rows = [["study", heading, "se"], ["A", "7%", "3%"], ["B", "12%", "4%"]]
    assert list(read_rows(tmp_path, rows)[["y", "se"]].iloc[0]) == expected


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([["study", "y", "se"], ["A", "7%", 3], ["B", "12%", 4]], "ambiguous_percentages"),
        (
            [["study", "events", "n"], ["A", "100%", 30], ["B", "0%", 40]],
            (2, "events", "not_number"),
        ),
    ],
)
def test_ambiguous_percentages_are_rejected(tmp_path, rows, cause):
    with pytest.raises(dz.InputError, check=lambda error: cause in list_causes(error)):
        read_rows(tmp_path, rows)


@pytest.mark.parametrize("suffix", WRITERS)
def test_format_is_detected_without_an_extension(tmp_path, suffix):
    WRITERS[suffix](tmp_path / "book", [["study", "y", "se"], ["A", 1, 2], ["B", 3, 4]])
    with (tmp_path / "book").open("rb") as stream:
        assert list(dz.read(stream)["y"]) == [1, 3]
    assert list(dz.read(tmp_path / "book")["y"]) == [1, 3]


def test_chart_sheet_is_not_a_table(tmp_path):
    assert len(read_rows(tmp_path, [["study", "y", "se"], ["A", 1, 2], ["B", 3, 4]], "xlsb")) == 2
    with pytest.raises(dz.InputError, match="no sheet 'Chart' with cells"):
        dz.read(tmp_path / "book.xlsb", sheet="Chart")


@pytest.mark.parametrize("suffix", WRITERS)
def test_percent_cells_of_any_sign_and_size(tmp_path, suffix):
    rows = [["study", "Effect (%)", "se"], ["A", "-7.5%", "3%"], ["B", "0%", "6000%"]]
    table = read_rows(tmp_path, rows, suffix)
    assert table[["y", "se"]].to_numpy().tolist() == [[-7.5, 3], [0, 6000]]
