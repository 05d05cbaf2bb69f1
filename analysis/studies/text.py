"""Text that describes a study: its design, and the notes and warnings on its tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from dpzoo.models.random_effects import EFFECTS
from dpzoo.sim.config.scenarios import format_label
from dpzoo.sim.config.schema import ModelOptions
from dpzoo.sim.generators import DESIGNS
from dpzoo.sim.methods.models import CLASSICAL_LABELS
from dpzoo.sim.metrics.measures import TYPE1_ERROR, describe_decision_rule
from dpzoo.sim.metrics.totals import get_variable_name
from dpzoo.sim.storage.results import Results

from ..formatting.display import format_count, format_percent

SIZE_INTERVAL_NOTE = "The interval is for Monte Carlo error: more replicates shorten it."
COVERAGE_CAPTION = "Coverage. A shorter interval is a gain only if it still covers."
DEFINITIONS = {
    "mu0": "the mean of the base measure",
    "pop_mean": "the pooled effect (the mean of the effects' distribution)",
    "beta": "the coefficients of the fixed terms",
    "contrast": "the difference in the mean between two settings of the covariates",
    "tau_within": "the SD between the rows of one study",
    "pop_sd": "the heterogeneity (the SD of the effects' distribution)",
    "theta_new": "the effect in a new unit",
    "theta": "the units' own effects, averaged over the units",
    "d": "a treatment's effect against the first",
    "league": "the contrasts of all pairs of treatments, averaged over the pairs",
    "rank": "the treatments' ranks, from the lowest effect up, averaged over the treatments",
    "bias": "the mean of estimate minus truth",
    "emp_se": "the SD of estimate minus truth",
    "rmse": "the root of the mean squared error",
    "post_sd": "the mean posterior SD",
    "post_var": "the mean posterior variance",
    "alci": "the mean length of the credible interval",
    "coverage": "the proportion of intervals that contain the truth",
    "power": "the proportion of data sets that meet the decision rule",
    TYPE1_ERROR: "the proportion that meet the decision rule where the null hypothesis is true",
    "var_ratio": "mean posterior variance, over the reference's",
    "alci_ratio": "mean interval length, over the reference's",
    "rmse_ratio": "RMSE, over the reference's",
    "coverage_diff": "coverage, less the reference's",
    "power_diff": "power, less the reference's",
    "ordering": "the proportion of data sets with a larger posterior variance than the reference's",
}


def get_title(results: Results) -> str:
    return results.config["title"] or "Simulation study"


def format_study_size(results: Results) -> str:
    counts = {"scenario": len(results.scenarios), "replicate": results.config["replicates"]}
    return " of ".join(format_count(count, noun) for noun, count in counts.items())


def describe_design(results: Results, omitted_key: str = "") -> list[str]:
    """Return a line each for the data-generating process, the methods and the decision rule."""
    config = results.config
    source = config["generator"]["function"] if config["generator"] else config["model"]
    data = {key: value for key, value in config["data"].items() if key != omitted_key}
    cases = f", in {len(config['cases'])} cases" if len(config.get("cases", ())) > 1 else ""
    return [
        f"Data: {source}, with {format_label(data) or 'no shared settings'}{cases}; "
        f"seed {config['seed']}.",
        *(f"{name}: {_describe_method(name, results.record)}." for name in results.methods),
        *_describe_contrast(config),
        f"{format_decision_rule(results)} Intervals are two-sided, "
        f"{format_percent(config['interval'])} equal-tailed.",
    ]


def _describe_method(name: str, record: Mapping[str, Any]) -> str:
    method = record["study"]["methods"][name]
    if "function" in method:
        return f"the function {method['function']}"
    options = format_label(
        {key: method[key] for key in ("truncation", *ModelOptions.model_fields) if method.get(key)}
    )
    if "estimator" in method:
        return ", ".join(filter(None, [CLASSICAL_LABELS[method["estimator"]], options]))
    model = record["models"][name]
    terms = "" if "fixed" in method else " + ".join(model.get("terms", ()))
    parts = [EFFECTS[method["effects"]].title, f"{method['engine']} engine", options]
    if terms:
        parts.append(f"the data's fixed terms ({terms})")
    return "; ".join([", ".join(filter(None, parts)), *model["priors"]])


def _describe_contrast(config: Mapping[str, Any]) -> Iterator[str]:
    if contrast := config.get("contrast"):
        rows = (
            {key: value[i] if isinstance(value, list) else value for key, value in contrast.items()}
            for i in (0, 1)
        )
        yield "The contrast is the mean at {}, less that at {}.".format(*map(format_label, rows))
    elif config["model"] == "network_meta" and "contrast" in (config["estimands"] or ()):
        yield "The contrast is the last treatment minus the first."
    elif not config["generator"] and "contrast" in config["estimands"]:
        yield "The contrast is treated minus control, at the last visit."


def format_decision_rule(results: Results) -> str:
    """Return the sentence that every table and figure of power carries."""
    return f"Decision rule: {describe_decision_rule(results.config['decision'])}."


def add_decision_rule(caption: str, table: pd.DataFrame, results: Results) -> str:
    """Append the decision rule to `caption`, if `table` has a column of power or type I error."""
    measures = [str(name).lower() for name in table if name not in results.data_keys]
    has_power = any("power" in name or TYPE1_ERROR.lower() in name for name in measures)
    return f"{caption} {format_decision_rule(results)}".strip() if has_power else caption


def list_warnings(results: Results) -> list[str]:
    """Return a line for each method's fits that failed, did not converge or gave warnings."""
    lines = []
    for method, fits, failed, unconverged, warned in results.fits.itertuples(index=False):
        if failed:
            most_frequent = results.failures.query("method == @method")["failure"].iloc[0]
            lines.append(
                f"{method}: {failed:,} of {fits:,} fits failed, and its measures rest on the "
                f"rest. The commonest failure is {most_frequent}"
            )
        if unconverged:
            lines.append(
                f"{method}: {unconverged:,} of {fits:,} fits did not pass the convergence checks. "
                "They are in the measures; `dpzoo replay` shows any one of them."
            )
        if warned:
            most_frequent = results.warnings.query("method == @method")["warnings"].iloc[0]
            lines.append(
                f"{method}: {warned:,} of {fits:,} fits gave a warning, and are in the measures. "
                f"The commonest is {most_frequent}"
            )
    return lines


def list_notes(results: Results) -> Iterator[str]:
    """Yield the reasons for missing entries or rows, and the models' stored notes."""
    summary, requested = results.summary, results.config["estimands"] or ()
    estimated_by_any = set(summary["estimand"].map(get_variable_name))
    for method in results.methods:
        method_rows = summary[summary["method"] == method]
        without_variance = method_rows.loc[
            method_rows["post_sd"].isna() & method_rows["alci"].notna(), "estimand"
        ].unique()
        settings = results.config["methods"][method]
        if len(without_variance) and "function" in settings:
            yield f"{method}: gives no posterior SD or variance of {', '.join(without_variance)}."
        elif len(without_variance) and "effects" in settings:
            yield (
                f"{method}: under these priors there is no finite posterior variance of "
                f"{', '.join(without_variance)}. The estimate is the median; "
                "SD and variance are left empty."
            )
        estimated = set(method_rows["estimand"].map(get_variable_name))
        if absent := [
            estimand
            for estimand in requested
            if estimand not in estimated and (estimand != "beta" or estimand in estimated_by_any)
        ]:
            yield f"{method}: gives no estimate of {', '.join(absent)}."
        for note in results.record["models"].get(method, {}).get("notes", ()):
            if absent or "identify" not in note:
                yield f"{method}: {note}"


def list_definitions(names: Iterable[str]) -> list[str]:
    known = dict.fromkeys(name for name in map(get_variable_name, names) if name in DEFINITIONS)
    return [f"{name}: {DEFINITIONS[name]}." for name in known]


def format_size_note(results: Results) -> str:
    """State the decision rule, what n counts, and what its interval means."""
    config = results.config
    unit = "" if config["generator"] else f"n counts {DESIGNS[config['model']].unit_description}. "
    return f"{format_decision_rule(results)} {unit}{SIZE_INTERVAL_NOTE}"
