"""Convert visit times that are dates, periods or labels such as "Week 4" to numbers."""

import re
from datetime import date

import numpy as np
import pandas as pd

from ..cell_table import Column
from ..cells import normalize_numerals
from ..errors import suggest_values
from ..headings import normalize_name
from ..schema import TIME
from .draft import Draft

_EVENTS = ("", "test", "treatment", "intervention", "op", "operative", "surgery", "training")
BEFORE = ("baseline", "base", "bl", *(word + e for word in ("pre", "before") for e in _EVENTS))
AFTER = ("followup", "endpoint", "final", *(w + e for w in ("post", "after") for e in _EVENTS))
DAYS_PER_UNIT = {  # 0 for a word that only numbers the visits
    **dict.fromkeys(("minute", "min"), 1 / 1440),
    **dict.fromkeys(("hour", "hr", "h"), 1 / 24),
    **dict.fromkeys(("day", "d"), 1.0),
    **dict.fromkeys(("week", "wk", "w"), 7.0),
    **dict.fromkeys(("month", "mo", "mth", "m"), 365.25 / 12),
    **dict.fromkeys(("year", "yr"), 365.25),
    **dict.fromkeys(("time", "t", "visit", "v", "wave", "session"), 0.0),
}
_WORD = r"[^\W\d_]+"
_NUMBERED_VISIT = r"([^\W\d_]*)[ _.]*([+-]?[0-9]+(?:[.,][0-9]+)?)[ _.-]*([^\W\d_]*)"
_VISIT_SUFFIX = r"(?<=[a-z0-9])[ _-]+(?:follow[ -]?up|fu|visit|post[ -]?[a-z]*)$"
_UNAMBIGUOUS_DATE = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}(?:[ T].*)?|[0-9]{4}[-/][0-9]{2}|[01]?[0-9]/[0-9]{4}"
    r"|(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]"
)
_YEAR_LAST = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]((?:[0-9]{2}){1,2})((?: .*)?)$"
_MONTH_NAME = r"(?i)(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"


def convert_times(draft: Draft) -> Draft:
    """Derive the column `TIME`, unless the times are numbers already."""
    column, values = draft["time"], draft["time"].values
    if column.cells.dtype.kind == "m":
        days = column.cells / pd.Timedelta(days=1)
        return draft.assign(column.name, days).add_note("time_in_days")
    if "date" in column.stem and ((values > 10_000) & (values < 80_000)).all():
        draft = draft.assign(TIME, values - values.min(initial=np.inf))
        origin = f"the earliest of the day numbers in {column.name}"
        return draft.add_note("time_origin", unit="days", origin=origin)
    is_dotted = "month" in column.stem and (values < 2100).all()  # such as 2024.11
    unit = "weeks" if "week" in column.stem else "months"
    periods = _count_periods(np.round(100 * values, 6) if is_dotted else values, unit)
    if periods is not None:
        draft = draft.assign(TIME, periods - periods.min())
        return draft.add_note("time_origin", unit=unit, origin=f"{values.min():g}, the earliest")
    if np.isfinite(values).all() and (values < 19_000_000).any():
        return draft
    return _convert_dates(draft, column) or _convert_labels(draft, column)


def _count_periods(values: np.ndarray, unit: str) -> np.ndarray | None:
    """Return a count of months or weeks, if all `values` have the form 202411."""
    years, periods = np.divmod(values, 100)
    is_valid = (years >= 1900) & (years < 2100) & (values % 1 == 0) & (periods >= 1)
    if not len(values) or not (is_valid & (periods <= (53 if unit == "weeks" else 12))).all():
        return None
    if unit == "months":
        return 12 * years + periods
    starts = {year: date.fromisocalendar(int(year), 1, 1).toordinal() / 7 for year in set(years)}
    return np.round(np.vectorize(starts.get)(years) + periods)


def _convert_labels(draft: Draft, column: Column) -> Draft:
    time_by_label, unit = _parse_labels(list(column.sizes), _find_unsigned_labels(draft, column))
    times = column.text.map(time_by_label).to_numpy(dtype=float)
    has_labels = (np.isnan(column.values) & ~np.isnan(times)).any()
    uses_codes = column.codes and (np.isnan(times) & ~column.is_blank).any()
    if not time_by_label or uses_codes or (column.is_numeric and not has_labels):
        return draft
    draft = draft.assign(TIME, times).reject_cells(np.isnan(times), column, "not_time")
    ordered = dict(sorted(time_by_label.items(), key=lambda item: item[1]))
    return draft.add_note("time_labels", times=ordered, unit=unit)


def _find_unsigned_labels(draft: Draft, column: Column) -> list[str]:
    """Return the labels such as Week-4, if every numbered label has that hyphen.

    Beside labels such as Day7 the hyphen is a minus sign, and beside any others it is ambiguous.
    """
    numbered = [label for label in column.sizes if re.search("[0-9]", label)]
    hyphenated = [label for label in numbered if re.match(_WORD + "-[0-9]", label)]
    if hyphenated == numbered:
        return hyphenated
    if not column.codes and not all(re.match(_WORD + "-?[0-9]", label) for label in numbered):
        draft.cells.reject(column.text.isin(hyphenated).to_numpy(), column, "ambiguous_hyphen")
    return []


def _parse_labels(labels: list[str], unsigned: list[str]) -> tuple[dict[str, float], str | None]:
    """Return the times of labels such as Baseline and Week 4, and their unit if it is converted.

    In the labels `unsigned`, a hyphen is not a minus sign.
    """
    numbered = {
        label: (float(match[2].replace(",", ".")), (match[1] + match[3]).removesuffix("s"))
        for label in labels
        if (match := re.fullmatch(_NUMBERED_VISIT, re.sub(_VISIT_SUFFIX, "", label.lower())))
    }
    numbered |= {label: (abs(n), u) for label, (n, u) in numbered.items() if label in unsigned}
    days = {unit: DAYS_PER_UNIT.get(unit, 0) for number, unit in numbered.values() if number != 0}
    if "m" in days and DAYS_PER_UNIT["hour"] in days.values():  # 30m beside 2h is not months
        days["m"] = DAYS_PER_UNIT["minute"]
    times, smallest = {label: number for label, (number, _) in numbered.items()}, None
    if len(days) > 1 and not all(days.values()):
        return {}, None
    if len(set(days.values())) > 1:
        smallest = min(days, key=days.__getitem__)
        times = {label: n * days.get(u, 0) / days[smallest] for label, (n, u) in numbered.items()}
    for names, time in [(BEFORE, 0.0)] if numbered else [(BEFORE, 0.0), (AFTER, 1.0)]:
        matches = [label for label in labels if normalize_name(label) in names]
        if len(set(map(normalize_name, matches))) == 1:
            times |= dict.fromkeys(matches, time)
    return times, smallest


def _check_stored_dates(draft: Draft, column: Column, typed_parts: pd.DataFrame) -> None:
    """Reject dates typed into a spreadsheet that expects the other order of day and month.

    It stores 05/01/2024 with the two exchanged, and leaves 19/01/2024 as text.
    """
    cells = column.cells if column.cells.dtype == object else ()
    stored = [cell for cell in cells if isinstance(cell, date) and pd.notna(cell)]
    are_unparsable = (typed_parts[[0, 1]].astype(float) > 12).any(axis=1).all()
    if stored and are_unparsable and all(cell.day <= 12 for cell in stored):
        swapped = [cell for cell in stored if cell.day != cell.month]
        draft.cells.reject(column.cells.isin(swapped).to_numpy(), column, "swapped_date")


def _convert_dates(draft: Draft, column: Column) -> Draft | None:
    """Derive the days since the earliest date, or return None if most cells are not dates."""
    text = normalize_numerals(column.text)
    parts = text.str.extract(_YEAR_LAST)
    is_year_last = parts[0].notna()
    # A month's name needs a year beside it, or the parser would supply one.
    is_named = text.str.contains(_MONTH_NAME) & text.str.contains("[0-9]{4}|[0-9]-.*-[0-9]{2}")
    is_date = is_year_last | is_named | text.str.fullmatch(_UNAMBIGUOUS_DATE)
    if 2 * is_date.sum() <= len(text):
        return None
    if is_year_last.any():
        _check_stored_dates(draft, column, parts[is_year_last])
        is_day_first, is_month_first = (parts[[0, 1]].astype(float) > 12).any()
        if is_day_first == is_month_first and not draft.options.dates:
            mask = np.arange(len(text)) == is_year_last.to_numpy().argmax()
            remedies = suggest_values("dates", ("dmy", "mdy"))
            draft.cells.reject(mask, column, "ambiguous_date", *remedies)
        order = draft.options.dates or ("dmy" if is_day_first else "mdy")
        day, month = (parts[order.index(part)].str.zfill(2) for part in "dm")
        century = np.where(parts[2].astype(float) < 69, "20", "19").astype(object)
        year = parts[2].mask(parts[2].str.len() == 2, century + parts[2])
        text = text.mask(is_year_last, year + "-" + month + "-" + day + parts[3])
        draft = draft.update_schema(date_order=order)
    dates = pd.to_datetime(text.where(is_date), format="mixed", errors="coerce", utc=True)
    draft = draft.assign(TIME, (dates - dates.min()) / pd.Timedelta(days=1))
    draft = draft.reject_cells(dates.isna().to_numpy(), column, "not_date")
    origin = f"{dates.min():%Y-%m-%d}, the earliest date"
    return draft.add_note("time_origin", unit="days", origin=origin)
