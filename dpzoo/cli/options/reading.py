"""The options of every command that reads a user's table, for `expand_option_groups`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpzoo.cli.options import parse_assignments

if TYPE_CHECKING:
    import pandas as pd

    from dpzoo.models.io.datasets import Dataset


def _create_option(metavar: str | None, text: str, *flag: str) -> Any:
    return typer.Option(*flag, metavar=metavar, help=text, rich_help_panel="Reading the file")


@dataclass(frozen=True)
class FileOptions:
    """For any table. Each field but `column` is a keyword of `dz.read`."""

    column: Annotated[
        list[str] | None, _create_option("NAME=THEIRS", "Which column is which; bare means y.")
    ] = None
    where: Annotated[
        list[str] | None,
        _create_option("COLUMN=VALUE", "Take only these rows; != leaves them out."),
    ] = None
    drop_unusable: Annotated[
        bool,
        _create_option(
            None, "Leave out rows that cannot be used, and name them.", "--drop-unusable"
        ),
    ] = False
    encoding: Annotated[
        str | None, _create_option("NAME", "The text's encoding, if it is not UTF-8.")
    ] = None
    sheet: Annotated[str | None, _create_option("NAME", "Which sheet of a workbook to take.")] = (
        None
    )
    decimal: Annotated[
        str | None,
        _create_option("point|comma", "The decimal mark, if 1,234 could be either."),
    ] = None
    dates: Annotated[
        str | None,
        _create_option("dmy|mdy", "Day or month first, if 01/02/2024 could be either."),
    ] = None

    def read(self, data: str, model: str | None = None, fixed: str | None = None) -> pd.DataFrame:
        """Read `data` with these options. A column in the formula `fixed` may vary."""
        from dpzoo.models.io.api import read

        return read(data, model=model, fixed=fixed, **self.build_keywords(data))

    def build_keywords(self, data: str) -> dict[str, Any]:
        """Return the keywords of `dz.read` for `data`."""
        keywords = asdict(self)
        columns = parse_assignments("--column", keywords.pop("column"), default_name="y")
        return keywords | {"columns": columns}


@dataclass(frozen=True)
class StudyReading(FileOptions):
    """For any table of studies."""

    scale: Annotated[
        str | None,
        _create_option(
            "ratio|log_ratio|identity", "Are the effects ratios, their logs, or neither?"
        ),
    ] = None
    outcome: Annotated[str | None, _create_option("NAME", "Which of several outcomes to take.")] = (
        None
    )
    reverse: Annotated[
        list[str] | None, _create_option("COLUMN=VALUE", "Reverse the effect in these rows.")
    ] = None
    sd_is_se: Annotated[
        list[str] | None, _create_option("COLUMN=VALUE", "These rows' SDs are standard errors.")
    ] = None
    follow_up: Annotated[
        str | None, _create_option("patient|arm", "Is a rate's time one patient's or the arm's?")
    ] = None
    adjusted_counts: Annotated[
        bool, _create_option(None, "Accept fractional counts.", "--adjusted-counts")
    ] = False


@dataclass(frozen=True)
class NetworkReading(StudyReading):
    """For a table of a network's arms or contrasts."""

    measure: Annotated[
        str | None,
        _create_option(
            "or|hr|irr|md|smd", "The measure for counts or means, or any for contrasts."
        ),
    ] = None


@dataclass(frozen=True)
class Reading(StudyReading):
    """For a table of one comparison's studies, or of visits."""

    measure: Annotated[
        str | None,
        _create_option(
            "or|rr|rd|md|smd|rom", "The measure for counts or means, or that of estimates."
        ),
    ] = None
    treated: Annotated[str | None, _create_option("ARM", "Which arm is the treated one.")] = None
    control: Annotated[str | None, _create_option("ARM", "The control or reference arm.")] = None
    event: Annotated[str | None, _create_option("VALUE", "Which of two outcomes is the event.")] = (
        None
    )
    shared_control: Annotated[
        str | None,
        _create_option("METHOD", "A repeated control arm: combine, covariance, split or separate."),
    ] = None
    correlation: Annotated[
        float | None, _create_option("R", "Of baseline and final values, to pool their change.")
    ] = None
    baseline_covariate: Annotated[
        bool, _create_option(None, "Adjust for the first visit's value.", "--baseline-covariate")
    ] = False
    label: Annotated[
        list[str] | None,
        _create_option("outcome|treated|control=NAME", "What reports call these."),
    ] = None

    def build_keywords(self, data: str) -> dict[str, Any]:
        """Return the keywords of `dz.read`, with the labels of `data` if it is bundled."""
        keywords, dataset = super().build_keywords(data), find_dataset(data)
        labels = parse_assignments("--label", keywords.pop("label"))
        defaults = zip(
            ("outcome", "treated", "control"), dataset.labels if dataset else (), strict=False
        )
        return keywords | {"labels": dict(defaults) | labels}


@dataclass(frozen=True)
class ReviewReading(Reading):
    """For a table of several outcomes. Its keywords are those of `dz.analyze_review`."""

    outcome: Annotated[
        list[str] | None, _create_option("NAME", "Analyse only these outcomes, in this order.")
    ] = None  # type: ignore[assignment]
    measure: Annotated[
        list[str] | None,
        _create_option(
            "[OUTCOME=]NAME", "Such as rr for all counts, smd for all means, or 2.1=hr."
        ),
    ] = None  # type: ignore[assignment]

    def build_keywords(self, data: str) -> dict[str, Any]:
        keywords = super().build_keywords(data)
        keywords["outcomes"] = keywords.pop("outcome")
        return keywords


def find_dataset(data: str) -> Dataset | None:
    """Return the bundled data set that `data` names, unless a file has that name."""
    from dpzoo.models.io.datasets import DATASETS

    return None if Path(data).is_file() else DATASETS.get(data)
