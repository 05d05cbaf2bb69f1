"""Read Stata, SPSS and SAS files, with their date formats and their value labels."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...messages import Option
from ..cells import MISSING_WORDS, format_cell, widen_floats
from ..errors import create_error
from ..table import MAX_ROWS

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_SAS_DATETIME = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|EURDFDT"
    "|(B|E|IS)8601(D[NTXZ]|LX)"
)
_SAS_DATE = (
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|WEEKDAY|WEEK[UVW]"
    "|(WEEK|WORD)DAT[EX]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYWEEK[UVW]"
    "|NLDATE[A-Z]*|EURDF[A-Z]+|(B|E|IS)8601DA"
)
_SAS_TIME = "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM(E|AP)|(B|E|IS)8601(T[MXZ]|LZ)"
_SPSS, _SAS = (".sav", ".zsav", ".por"), (".sas7bdat", ".xpt")
_SECOND, _DAY = 1000, 86_400_000  # in milliseconds
_FORMATS = (  # file suffixes, display formats, their unit, and their epoch or None for a duration
    (_SPSS, "[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS", _SECOND, "1582-10-14"),
    (_SPSS, "[DM]?TIME", _SECOND, None),
    ((".dta",), "%-?tc.*", 1, "1960-01-01"),
    ((".dta",), "%-?t?d.*", _DAY, "1960-01-01"),
    (_SAS, _SAS_DATETIME, _SECOND, "1960-01-01"),
    (_SAS, _SAS_DATE, _DAY, "1960-01-01"),
    (_SAS, _SAS_TIME, _SECOND, None),
)
# Stata counts weeks, months, quarters and half-years since 1960: how many a year, and their length.
_STATA_PERIODS = {"w": (52, 7, "D"), "m": (12, 1, "M"), "q": (4, 3, "M"), "h": (2, 6, "M")}
_NONRESPONSE_LABEL = re.compile(
    r"[\W\d]*(?:(?:patient|subject|participant|data) )?"
    r"(missing|refus(ed|al)|declined|unknown|(don.?t|do not) know|no (answer|data)"
    r"|los[ts]( to|$)|withdr(ew|awn?)|drop(ped)?.?out|skipped|inapplicable|n/?a|dk|nr"
    r"|not (done|applicable|recorded|known|available|assessed|measured|asked|answered|reported))\b",
    re.IGNORECASE,
)
_TOP_CODE_LABEL = re.compile(r"\d ?\+|[>≥]|\b(or|and) (more|older|over|above|higher)", re.I)
_CONVENTIONAL_CODE = re.compile(r"-?(66+|77+|88+|9+[5-9])")
_SCALE_ENDPOINTS = (0, 1, 10, 100)


def read_statistical(
    data: bytes, suffix: str, encoding: str | None, path: Path | None
) -> pd.DataFrame:
    """Return the records. `attrs["codes"]` maps value labels to the codes that they replace."""
    import pyreadstat

    options: dict[str, Any] = {"encoding": encoding} if encoding else {}
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")] if path else []
    try:
        frame, metadata = getattr(pyreadstat, READERS[suffix])(
            io.BytesIO(data), row_limit=MAX_ROWS + 1, disable_datetime_conversion=True, **options
        )
        labels = metadata.variable_value_labels
        catalog = next(filter(Path.exists, catalogs), None)
        if catalog and suffix == ".sas7bdat":
            formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            labels = {c: formats[f] for c, f in metadata.variable_to_label.items() if f in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, TypeError) as error:
        is_encoding = "encod" in str(error) or "codec" in str(error)
        cause = f"{error}; use {Option('encoding', 'NAME')}" if is_encoding else error
        raise create_error("invalid_file", format=f"a {suffix} file", cause=cause) from None
    frame.index += 1
    frame.attrs.update(codes={}, sentinels={}, delimiter="", encoding=encoding)
    for column in frame.columns:
        storage_type = metadata.readstat_variable_types[column]
        if storage_type == "float":
            frame[column] = widen_floats(frame[column].to_numpy(dtype="float32", na_value=np.nan))
        # pyreadstat returns an integer column that has missing values as objects.
        values = frame[column] if storage_type == "string" else pd.to_numeric(frame[column])
        display_format = metadata.original_variable_types[column] or ""
        frame[column] = _convert_dates(values, display_format, suffix)
        if column in labels:
            _apply_value_labels(frame, column, values, labels[column])
    return frame


def _convert_dates(values: pd.Series, display_format: str, suffix: str) -> pd.Series:
    """Return datetimes or durations if `display_format` is temporal, and otherwise `values`."""
    if values.dtype.kind not in "iuf":
        return values
    if period := re.match("%-?t([wmqh])", display_format):
        periods_per_year, length, unit = _STATA_PERIODS[period[1]]
        years, periods = np.divmod(values.to_numpy(dtype=float), periods_per_year)
        new_years = np.datetime64("1960") + years.astype("m8[Y]")
        dates = new_years + (periods * length).astype(f"m8[{unit}]")
        return pd.Series(dates.astype("M8[ms]"), values.index)
    for suffixes, pattern, milliseconds, epoch in _FORMATS:
        if suffix in suffixes and re.fullmatch(rf"(?i)({pattern})[\d.]*", display_format):
            offsets = np.round(values.to_numpy(dtype=float) * milliseconds).astype("m8[ms]")
            return pd.Series(np.datetime64(epoch) + offsets if epoch else offsets, values.index)
    return values


def _apply_value_labels(
    frame: pd.DataFrame, name: str, values: pd.Series, labels: Mapping[Any, str]
) -> None:
    """Label the column `name`, whose stored codes are `values`.

    `frame.attrs["codes"]` maps the labels of a fully labelled column to their codes.
    `frame.attrs["sentinels"]` does so for labelled codes that are probably not measurements.
    """
    observed = values.dropna().drop_duplicates()
    # A label such as "N/A" must not be parsed as an empty cell.
    null_codes = [code for code in labels if labels[code].strip().lower() in MISSING_WORDS]
    labels = {**labels, **_prefix_codes(labels, null_codes)}
    sentinels = _find_sentinels(observed, labels) if values.dtype.kind in "iuf" else []
    # A scale with only its ends labelled stays a number, and two codes never become one.
    if observed.isin(labels).all() and len(set(labels.values())) == len(labels):
        frame[name] = values.map(labels)
        frame.attrs["codes"][name] = {label: code for code, label in labels.items()}
    elif labels := _prefix_codes(labels, sentinels):
        frame[name] = values.map(labels).astype(object).fillna(frame[name])
    frame.attrs["sentinels"][name] = {labels[code]: code for code in sentinels}


def _prefix_codes(labels: Mapping[Any, str], codes: list[Any]) -> dict[Any, str]:
    return {code: f"{format_cell(code)} ({labels[code]})" for code in codes}


def _find_sentinels(observed: pd.Series, labels: Mapping[Any, str]) -> list[float]:
    """Return the observed codes whose label or value suggests that nothing was measured."""
    labelled = observed[observed.isin(labels)].tolist()
    sentinels = [code for code in labelled if _NONRESPONSE_LABEL.match(labels[code])]
    is_fully_labelled = len(labelled) == len(observed)
    scale = observed[~observed.isin(labels)]
    if labelled and is_fully_labelled:  # the run of consecutive codes around the smallest one
        ordered = observed.sort_values(ascending=False)
        runs = (ordered.diff() < -1).cumsum()
        scale = ordered[runs == runs[ordered.abs().idxmin()]]
    for code in labelled:
        if code in (*sentinels, *_SCALE_ENDPOINTS) or _TOP_CODE_LABEL.search(labels[code]):
            continue
        distance = max(scale.min() - code, code - scale.max())
        is_conventional = bool(_CONVENTIONAL_CODE.fullmatch(format_cell(code)))
        is_negative = code < 0 <= scale.min() and -code not in labels
        is_detached = code in (8, 9) and distance > 1 and 10 not in labels
        is_outlier = not is_fully_labelled and distance > max(scale.max() - scale.min(), 10)
        if is_conventional or is_negative or is_detached or is_outlier:
            sentinels.append(code)
    return sentinels
