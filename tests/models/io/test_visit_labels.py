"""Visit labels and dates whose time is easy to misread."""

from datetime import datetime

import pytest
from reading_support import list_causes

import dpzoo as dz
from dpzoo.models.errors import InputError


def list_visits(labels):
    return [(subject, label, subject + i) for subject in (1, 2) for i, label in enumerate(labels)]


def format_visits(labels):
    return "subject,visit,y\n" + "\n".join(",".join(map(str, row)) for row in list_visits(labels))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Baseline", "Week-4", "Week-8"], [0, 4, 8]),
        (["Day -7", "Day 0", "Day 7"], [-7, 0, 7]),
        (["Day-7", "Day0", "Day7"], [-7, 0, 7]),
        (["0m", "30m", "2h"], [0, 30, 120]),
        (["0m", "6m", "1yr"], [0, 6, 12]),
    ],
)
def test_labels_give_the_same_times_in_cells_and_headings(read_text, labels, expected):
    wide = f"subject,{','.join(labels)} // 1,1,2,3 // 2,2,3,4"
    for text in (format_visits(labels), wide):
        assert list(read_text(text)["time"]) == pytest.approx(expected * 2)


@pytest.mark.parametrize("labels", [["Week-4", "Week 8"], ["Day-1", "2h"]])
def test_hyphen_among_other_labels_is_rejected(get_causes, labels):
    assert get_causes(format_visits(labels))[0] == (2, "visit", "ambiguous_hyphen")


def test_dates_that_a_spreadsheet_swapped_are_rejected(workbook):
    def read_dates(first):
        rows = list_visits([first, "19/01/2024"])
        return dz.read(workbook(visits=[("subject", "date", "y"), *rows]))

    assert list(read_dates(datetime(2024, 1, 15))["time"]) == [0, 4, 0, 4]
    with pytest.raises(InputError) as caught:
        read_dates(datetime(2024, 5, 1))
    assert list_causes(caught.value)[0] == (2, "date", "swapped_date")
