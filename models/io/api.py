"""The public functions `read` and `tidy`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .arrays import convert_arrays
from .networks.arrays import convert_network_arrays
from .options import Options, check_choice
from .table import MODEL_COLUMNS, Table

if TYPE_CHECKING:
    import pandas as pd


def read(source: Any, *, model: str | None = None, **options: Any) -> pd.DataFrame:
    """Read a file or a bundled data set into the columns that a model takes.

    Parameters
    ----------
    source : str, path, file object or table
        A text file, a workbook, a Stata, SPSS, SAS or Parquet file, a Cochrane data package, the
        name of a bundled data set, or any table that `tidy` accepts.
    model : str, optional
        As for `tidy`.
    **options
        The keywords of `tidy`.

    Returns
    -------
    pandas.DataFrame
        The model's columns, then the covariates. `attrs` holds the "model", the "measure", the
        "scale", the "schema", and the "notes" on how the file was read.
    """
    return _create_table(source, "source", model, options).frame


def tidy(data: Any, model: str | None = None, **options: Any) -> Table:
    """Validate a table and give its columns the model's names, or raise `InputError`.

    Parameters
    ----------
    data : table, path or file object
        A pandas or polars frame, an Arrow table, a mapping of columns, a list of records, a
        structured array, a sequence of values, a `Table`, or any source that `read` accepts.
    model : str, optional
        "normal_location", "binary_meta", "rate_meta", "one_arm", "longitudinal", "series",
        "network_meta", or "arms" for any row per arm. By default the columns select one of the
        first five.
    **options
        columns : mapping
            Column names by role, such as ``{"se": "StdErr"}``. None means that there is none.
        where : str, list or dict
            The rows to keep: "COLUMN=VALUE", "COLUMN!=VALUE", a list of those, or {column: values}.
        drop_unusable : bool
            Exclude and report invalid rows instead of raising an error.
        measure : str
            "or", "rr" or "rd" for counts; "md", "smd" or "rom" for means; or what estimates are.
        scale : {"ratio", "log_ratio", "identity"}
            Whether the estimates are ratios, which are pooled as logarithms.
        outcome : str
            The number, name or partial name of one outcome among several.
        treated, control : str
            The arms to compare. For repeated measures, `control` is the reference arm.
        reverse, sd_is_se : str, list or dict
            Rows, as for `where`, whose effect is reversed, or whose SDs are standard errors.
        shared_control : {"combine", "covariance", "split", "separate"}
            How to count a control arm that several rows share.
        follow_up : {"patient", "arm"}
            Whether a rate's time is one patient's follow-up or the arm's person-time.
        correlation : float
            The correlation of baseline and final values, for computing change scores.
        adjusted_counts : bool
            Accept fractional counts, and round them.
        baseline_covariate : bool
            Make each subject's first measurement the fixed term `baseline`.
        labels : mapping
            The names that reports give the "outcome" and the "treated" and "control" arms.
        event : str
            The value of a binary outcome that is the event.
        fixed : str
            The model's formula. A column that it names may differ between pooled rows.
        sheet, encoding : str
            The sheet of a workbook, and the encoding of a text file.
        decimal : {"point", "comma"}
            The decimal mark, if text such as 1,234 is ambiguous.
        dates : {"dmy", "mdy"}
            The order of day and month, if text such as 01/02/2024 is ambiguous.

    Returns
    -------
    Table
        The read-only `columns`, with `model`, `measure`, `scale`, `schema`, `notes` and `frame`.
    """
    return _create_table(data, "data", model, options)


def _create_table(
    data: Any, parameter: str, model: str | None, keywords: Mapping[str, Any]
) -> Table:
    check_choice("model", model, MODEL_COLUMNS)
    options = Options.from_keywords(keywords)
    convert = convert_network_arrays if model == "network_meta" else convert_arrays
    if options.is_default and isinstance(data, Table):
        if model in (None, data.model) and options.measure in (None, data.measure):
            return data
    elif table := convert(data, model, options):
        return table

    # Imported late because it loads pandas, which a simulation's workers never need.
    from .pipeline import read_table

    return read_table(data, parameter, model, options)
