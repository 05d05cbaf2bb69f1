"""Value labels, single precision and date formats in Stata, SPSS and SAS files."""

from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reading_support import get_notes, list_causes, list_remedies

import dpzoo as dz

VISITS = pd.DataFrame({"subject": [1.0, 1, 2, 2, 3, 3], "time": [0.0, 1] * 3})
SPSS_SECONDS = (date(2024, 1, 1) - date(1582, 10, 14)).days * 86400
DAYS_SINCE_1960 = (date(2024, 1, 1) - date(1960, 1, 1)).days


@pytest.fixture
def write_visits(tmp_path):
    def write_file(columns, suffix="sav", **options):
        path = tmp_path / f"visits.{suffix}"
        write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
        write(VISITS.assign(**columns), str(path), **options)
        return path

    return write_file


@pytest.mark.parametrize("suffix", ["sav", "dta"])
@pytest.mark.parametrize("label", ["none", "-", "None"])
def test_label_does_not_make_a_value_missing(write_visits, suffix, label):
    y, labels = [0.0, 1, 2, 0, 1, 2], {"y": {0: label, 1: "mild", 2: "severe"}}
    assert list(dz.read(write_visits({"y": y}, suffix, variable_value_labels=labels))["y"]) == y


def test_refused_can_be_the_event(write_visits):
    y, labels = [0.0, 1, 1, 0, 0, 1], {"y": {0: "Accepted", 1: "Refused"}}
    path = write_visits({"y": y}, variable_value_labels=labels)
    assert list(dz.read(path, event="Refused")["y"]) == y


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        ([56.0, 95, 51, 44, 64, 88], {88: "Lost to follow-up"}),
        ([56.0, 95, 51, 44, 64, -1], {-1: "keine Angabe"}),
        ([1.0, 2, 3, 1, 2, 9], {1: "leicht", 2: "mittel", 3: "schwer", 9: "verweigert"}),
        ([1.0, 2, 3, 1, 2, 4], {1: "mild", 2: "moderate", 3: "severe", 4: "N/A"}),
    ],
)
def test_labelled_missing_code_needs_a_declaration_or_an_option(write_visits, y, labels):
    path = write_visits({"y": y}, variable_value_labels={"y": labels})
    with pytest.raises(dz.InputError) as caught:
        dz.read(path)
    assert list_causes(caught.value) == [(6, "y", "missing_code")]
    assert list(dz.read(path, drop_unusable=True)["y"]) == y[:-1]
    assert list(dz.read(path, where=f"y!={y[-1]:g}")["y"]) == y[:-1]
    path = write_visits({"y": y}, variable_value_labels={"y": labels}, missing_ranges={"y": y[-1:]})
    assert list(dz.read(path)["y"]) == y[:-1]


def test_labelled_missing_code_in_a_moderator(write_visits):
    columns = {"y": np.arange(6.0), "weight": [60.0, 60, 70, 70, 999, 999]}
    path = write_visits(columns, variable_value_labels={"weight": {999: "Unknown"}})
    with pytest.raises(dz.InputError) as caught:
        dz.read(path, fixed="weight")
    assert list_remedies(caught.value) == [{"where": ["weight!=999"]}]
    assert list(dz.read(path, fixed="weight", where="weight!=999")["weight"]) == [60, 60, 70, 70]


@pytest.mark.parametrize(("suffix", "writer"), [("dta", "to_stata"), ("parquet", "to_parquet")])
def test_float32_matches_the_typed_decimals(tmp_path, suffix, writer):
    columns = {"y": [0.1, 0.25, 0.3], "se": [0.12, 0.07, 0.21], "dose": [0.1, 0.1, 0.2]}
    path = tmp_path / f"studies.{suffix}"
    getattr(pd.DataFrame(columns, dtype="float32"), writer)(path)
    assert list(dz.read(path, where="dose=0.1")["se"]) == [0.12, 0.07]


@pytest.mark.parametrize(
    ("suffix", "display_format", "start", "step", "expected_days"),
    [
        ("sav", "MOYR8", SPSS_SECONDS, 31 * 86400, 31),
        ("sav", "QYR8", SPSS_SECONDS, 91 * 86400, 91),
        ("sav", "DATETIME23.2", SPSS_SECONDS, 43200, 0.5),
        ("dta", "%tcDDmonCCYY_HH:MM", DAYS_SINCE_1960 * 86_400_000, 43_200_000, 0.5),
        ("dta", "%tdnn/dd/YY", DAYS_SINCE_1960, 10, 10),
        ("dta", "%tw", 64 * 52, 2, 14),
        ("dta", "%tm", 64 * 12, 2, 60),
        ("dta", "%tq", 64 * 4, 1, 91),
        ("xpt", "MONYY7.", DAYS_SINCE_1960, 31, 31),
        ("xpt", "DATEAMPM22.", DAYS_SINCE_1960 * 86400, 43200, 0.5),
    ],
)
def test_date_formats(write_visits, suffix, display_format, start, step, expected_days):
    columns = {"time": start + step * VISITS["time"], "y": np.arange(6.0)}
    table = dz.read(write_visits(columns, suffix, variable_format={"time": display_format}))
    assert list(table["time"]) == [0, expected_days] * 3
    assert "2024-01-01" in get_notes(table)["time_origin"].fields["origin"]
