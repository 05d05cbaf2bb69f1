from dataclasses import asdict

import pytest
from openpyxl import Workbook
from reading_support import apply_remedy, list_causes, list_remedies

from dpzoo.models.errors import InputError
from dpzoo.models.io import pipeline
from dpzoo.models.io.api import read
from dpzoo.models.io.options import Options

REJECTED_OPTION_CODES = (
    *("inapplicable_option", "invalid_option", "invalid_condition", "conflicting_scale"),
    *("unknown_column", "duplicate_column", "unknown_value", "unknown_arm", "unknown_outcome"),
)


def identify_cause(error):
    """Return what identifies the cause of `error`: its code, and the column that it concerns."""
    fields = getattr(error, "fields", {})
    if error.code == "invalid_cells":
        return {(cell.row, cell.column, cell.code) for cell in fields["cells"]}
    return error.code, fields.get("column"), fields.get("role"), fields.get("roles")


@pytest.fixture(autouse=True)
def check_every_remedy(monkeypatch):
    """Apply each remedy of each error in these tests, and require that it removes the cause."""
    read_table = pipeline.read_table

    def read_and_check(data, parameter, model, options):
        try:
            return read_table(data, parameter, model, options)
        except InputError as error:
            for remedy in list_remedies(error):
                keywords = apply_remedy(asdict(options), remedy)
                try:
                    read_table(data, parameter, model, Options.from_keywords(keywords))
                except InputError as next_error:
                    assert identify_cause(next_error) != identify_cause(error), remedy
                    assert next_error.code not in REJECTED_OPTION_CODES, (remedy, str(next_error))
            raise

    monkeypatch.setattr(pipeline, "read_table", read_and_check)


@pytest.fixture
def read_text(tmp_path):
    """Read a file with the given text, in which // separates lines."""

    def write_and_read(text, encoding="utf-8", name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text.replace(" // ", "\n").encode(encoding))
        return read(path, **options)

    return write_and_read


@pytest.fixture
def get_error(read_text):
    """Return the error that rejects a file with the given text."""

    def read_invalid_text(text, **options):
        with pytest.raises(InputError) as caught:
            read_text(text, **options)
        return caught.value

    return read_invalid_text


@pytest.fixture
def get_causes(get_error):
    return lambda text, **options: list_causes(get_error(text, **options))


@pytest.fixture
def get_choices(get_error):
    """Return the keywords of `read` for each remedy that selects rows or a pair of arms."""

    def list_choices(text, **options):
        remedies = list_remedies(get_error(text, **options))
        return [apply_remedy(options, r) for r in remedies if r.keys() & {"where", "treated"}]

    return list_choices


@pytest.fixture
def workbook(tmp_path):
    """Write a workbook with the given rows in each sheet."""

    def write_sheets(**sheets):
        path = tmp_path / "book.xlsx"
        book = Workbook(write_only=True)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(path)
        return path

    return write_sheets
