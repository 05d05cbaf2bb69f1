"""`dpzoo data`: the bundled data sets, and how a file is read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpzoo.cli import options
from dpzoo.cli.options.reading import Reading

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
_MAX_NAME_WIDTH = 30
_NETWORK_NOTE = (
    "This is how `dpzoo network` reads the table. `dpzoo fit` takes one comparison, which "
    "--treated and --control select."
)


@app.command("data")
@options.expand_option_groups
def show_data(
    context: typer.Context,
    data: Annotated[
        str | None, typer.Argument(help="A file or a bundled data set; none lists the bundled.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Read it for this model, or as a series for changepoint."
        ),
    ] = None,
    rows: Annotated[int, typer.Option(min=0, help="How many rows to print.")] = 20,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table as read to a new CSV file.")
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Show how a file is read, without fitting it, or list the bundled data sets."""
    if data is None:
        options.reject_specified_options(
            context, "needs a file or a data set to read", *context.params
        )
        _print_datasets()
        return
    if save is not None and (save.exists() or save.is_symlink()):
        raise FileExistsError(f"{save} exists already; --save writes only new files")
    table = _read_table(data, model, reading)
    _print_schema(table)
    _print_rows(table, rows)
    if save is not None:
        _save_table(table, save)


def _print_datasets() -> None:
    from dpzoo.analysis.formatting.output import wrap_paragraph
    from dpzoo.models.io.datasets import DATASETS, citation

    width = max(map(len, DATASETS)) + 2
    for name, dataset in DATASETS.items():
        typer.echo(wrap_paragraph(f"{dataset.description}. {citation(name)}.", name.ljust(width)))


def _read_table(data: str, model: str | None, reading: Reading) -> pd.DataFrame:
    """Read `data` for `model`. Without one, read a table of several comparisons as a network."""
    from dpzoo.models.io.errors import TableError

    try:
        return reading.read(data, model)
    except TableError as error:
        if model is not None or not error.is_network:
            raise
    return reading.read(data, "network_meta")


def _print_schema(table: pd.DataFrame) -> None:
    """Print the model and the measure, each column's role, and the notes."""
    from dpzoo.analysis.formatting.output import wrap_paragraph
    from dpzoo.analysis.messages.reading import list_column_roles
    from dpzoo.models.io import Table
    from dpzoo.models.measures import MEASURES

    suffix = ""
    if measure := table.attrs["measure"]:
        definition = MEASURES[measure]
        suffix = f": {definition.effect_name if 'y' in table else definition.display_name}"
    typer.echo(f"{len(table):,} rows for {table.attrs['model']}{suffix}")
    roles = list_column_roles(table.attrs["schema"])
    width = min(max(len(column) for column, _ in roles), _MAX_NAME_WIDTH)
    for column, role in roles:
        typer.echo(wrap_paragraph(role, f"  {column:<{width}}  "))
    notes = Table.deserialize_notes(table.attrs["notes"])
    for note, text in zip(notes, table.attrs["notes"], strict=True):
        if note.code not in ("reading.renamed_columns", "reading.unused_columns"):  # listed above
            typer.echo(wrap_paragraph(text, "- "))
    if table.attrs["model"] == "network_meta":
        typer.echo(wrap_paragraph(_NETWORK_NOTE, "- "))


def _print_rows(table: pd.DataFrame, max_rows: int) -> None:
    from dpzoo.analysis.formatting.output import format_text_table

    typer.echo(f"\n{format_text_table(table.head(max_rows))}")
    if len(table) > max_rows:
        typer.echo(f"and {len(table) - max_rows:,} more rows")


def _save_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` with a column for its measure, so that it reads back the same."""
    from dpzoo.analysis.formatting.output import write_csv
    from dpzoo.models.io.headings import format_measure

    measure = table.attrs["measure"]
    if (stated := format_measure(measure)) and "measure" not in table:
        table["measure"] = stated if "y" in table else measure
    write_csv(table, path)
