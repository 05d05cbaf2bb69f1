"""`dpzoo tables23`: the 2017 paper's Tables 2 and 3, on the catheter trials or any others."""

from pathlib import Path
from typing import Annotated

import typer

from dpzoo.cli import options
from dpzoo.cli.options import fitting
from dpzoo.cli.options.reading import Reading

app = typer.Typer()

FILES = ("table2.csv", "table3.csv", "tables23.txt")
BUNDLED_DATA_NOTE = (
    "These are not the paper's data. It analyses 24 antidepressant trials whose counts it does not "
    "print; give a file of those counts to repeat its analysis."
)

OptionalDataArgument = Annotated[
    str | None, typer.Argument(help="A file or a bundled data set; default: the catheter trials.")
]
AlphasOption = Annotated[
    list[str] | None, typer.Option("--alpha", help="An alpha for Table 3; default: 9, 4, 2 and 1.")
]


@app.command("tables23", rich_help_panel="The papers")
@options.expand_option_groups
def run_tables23(
    data: OptionalDataArgument = None,
    alpha: AlphasOption = None,
    prior: options.PriorsOption = None,
    preset: options.PresetOption = None,
    truncation: options.TruncationOption = None,
    engine: options.EngineOption = "gibbs",
    draws: fitting.DrawsOption = None,
    chains: fitting.ChainsOption = 4,
    seed: options.SeedOption = 1,
    out: options.OutputDirectoryOption = Path("results/tables23"),
    *,
    reading: Reading,
) -> None:
    """Tables 2 and 3: normal against DP effects (alpha = 2, or --prior alpha=A), then by alpha."""
    from dpzoo.analysis.formatting.output import format_text_table, wrap_paragraph, write_csv
    from dpzoo.analysis.replication import tables23 as paper
    from dpzoo.analysis.reports.methods import format_priors
    from dpzoo.models.output_directory import stage_output_files

    data = data or "catheters"
    table = reading.read(data)
    model = fitting.ModelOptionGroup("dp", prior, preset, truncation).build_models(table)["dp"]
    model = paper.apply_replication_priors(model, options.parse_prior_options(prior, preset))
    options.prepare_output_directory(out, "tables23", FILES, data)
    alphas = alpha or paper.TABLE3_ALPHAS
    tables = paper.compute_tables(
        model, alphas, seed=seed, engine=engine, draws=draws, chains=chains
    )
    name, source = fitting.describe_data_source(data)
    effect_name = model.likelihood.measure.effect_name
    problems = dict.fromkeys(text for frame in tables for text in frame["problem"] if text)
    notes = [BUNDLED_DATA_NOTE] if source else []
    notes += map(str, model.notes)
    blocks = [
        wrap_paragraph(f"{name}. {source}"),
        *map(wrap_paragraph, notes),
        *(wrap_paragraph(problem, "! ") for problem in problems),
        f"Table 2. Posterior of the overall {effect_name}, with 95% intervals",
        format_text_table(paper.format_paper_table(tables.table2)),
        "Table 3. The same under DP effects, by alpha",
        format_text_table(paper.format_paper_table(tables.table3)),
        wrap_paragraph(
            "mu0, the mean of the base measure, is the paper's estimand; pop_mean is the pooled "
            f"effect. Truncation: {model.n_atoms or 'none'}. Engine: {engine}. Seed: {seed}. "
            "The alpha below is Table 2's."
        ),
        format_priors({"dp": model}),
    ]
    text = "\n\n".join(blocks)
    typer.echo(text)
    if out:
        with stage_output_files(out, "tables23") as directory:
            write_csv(tables.table2, directory / "table2.csv")
            write_csv(tables.table3, directory / "table3.csv")
            (directory / "tables23.txt").write_text(f"{text}\n", encoding="utf-8")
        typer.echo(f"\nThe tables are in {out}")
