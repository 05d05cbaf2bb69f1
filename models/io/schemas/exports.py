"""Read a review's export, from RevMan 5 or a Cochrane data package, as the review analyses it."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd

from ...measures import MEASURES
from ..cell_table import CellTable
from ..cells import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS
from ..effect_sizes import LIMITS, compute_rounding_error
from ..headings import normalize_name, parse_measure
from ..table import COUNT_COLUMNS
from ..vocabulary import REVIEW_SETTINGS
from .draft import Draft
from .measures import Reconstruction, reconstruct_estimates
from .qualifiers import create_mixed_error

IS_UNPOOLED = "\0is_unpooled"  # the review gives no overall result for the row's outcome
_MODERATOR_SUFFIXES = ("subgroup", "year", "judgement", "yearofstudy")
_LAYOUT_BY_TYPE = {"dic": "counts", "con": "means", "oea": "logrank"}
_LAYOUT_BY_TYPE |= dict.fromkeys(("iv", "inv", "gen"), "effects")


def get_field(cells: CellTable, name: str, *aliases: str) -> pd.Series:
    """Return an export's column as text, which is empty if the column was not exported."""
    column = cells.find_column(name, *aliases)
    if name.endswith(("number", "group")) and name != "subgroup":
        return column.text.str.extract(r"^([0-9]+)(?:\.0*)?$")[0].fillna("")
    return column.text.mask(column.find_words(MISSING_WORDS), "")


def convert_markup(text: str) -> str:
    """Convert an export's HTML, such as "VO<sub>2</sub> &lt; 20", to plain text."""
    return unescape(re.sub("</?(?:su[bp]|[bip]|em|strong)>", "", text))


def flatten_export(draft: Draft) -> Draft:
    """If the table is an export, give each study's row its outcome, subgroup and settings."""
    cells = draft.cells
    if cells.find_column("analysisnumber"):
        numbers = get_field(cells, "analysisgroup") + "." + get_field(cells, "analysisnumber")
        names = get_field(cells, "analysisname").groupby(numbers.to_numpy()).transform("first")
        titles = numbers.str.strip(".") + " " + names.map(convert_markup).astype("str")
        draft = draft.assign("Analysis", titles.str.strip().mask(numbers == ".", ""), "outcome")
        draft = replace(draft.move_role("mean", "reported"), is_export=True)
    elif (name := cells.find_column("name")) and cells.find_column("total1", "outcomenumber"):
        draft = draft.propose("study", [name])
        draft = _flatten_revman(draft.set_label(draft["study"]))
    if not draft.is_export:
        return draft
    if column := draft["subgroup"]:
        draft = draft.assign(column.name, get_field(draft.cells, "subgroup").map(convert_markup))
    draft = draft.propose("level", [cells.find_column(*REVIEW_SETTINGS["level"])])
    draft = draft.assign(IS_UNPOOLED, _find_unpooled(draft.cells))
    others = [c.name for c in draft.cells.columns if not c.key.endswith(_MODERATOR_SUFFIXES)]
    return draft.remove_roles("comparison", "comparator").mark_redundant(others)


def _find_unpooled(cells: CellTable) -> np.ndarray:
    """Return the rows of unpooled analyses: as stated, or whose weights do not sum to 100."""
    analyses = cells["Analysis"].text.to_numpy()
    is_counted = get_field(cells, "applicability").map(normalize_name) != "subgrouponly"
    has_counted = is_counted.groupby(analyses).transform("any").to_numpy(dtype=bool)
    weights = pd.Series(cells.find_column("weight").values).where(is_counted.to_numpy())
    total = weights.groupby(analyses).transform("sum").to_numpy()
    is_unpooled = ~has_counted | (total > 101) | ((total == 0) & weights.notna().any())
    stated = get_field(cells, *REVIEW_SETTINGS["totals"]).str.lower()
    return np.where(stated != "", stated.isin([*FALSE_WORDS, "sub"]), is_unpooled)


def _flatten_revman(draft: Draft) -> Draft:
    """Copy the fields of RevMan's comparison, outcome and subgroup rows to the studies below."""
    cells, (is_heading, starts_outcome) = draft.cells, _find_revman_headings(draft)
    numbers = pd.Series(np.cumsum(starts_outcome), index=cells.frame.index).astype("str")
    if cells.find_column("outcomenumber"):
        numbers = get_field(cells, "comparisonnumber") + "." + get_field(cells, "outcomenumber")
        numbers = numbers.str.strip(".")
    elif not is_heading.any():
        return draft

    def fill_outcome(name: str, rows: np.ndarray) -> pd.Series:
        return get_field(cells, name).where(rows).groupby(numbers.to_numpy()).ffill().fillna("")

    for name, *_ in REVIEW_SETTINGS.values():
        if (column := cells.find_column(name)) and starts_outcome.any():
            draft = draft.assign(column.name, fill_outcome(name, starts_outcome))
    if (is_comparison := get_field(cells, "outcomenumber") == "0").any():
        comparisons = get_field(cells, "name").where(is_comparison).ffill().fillna("")
        draft = draft.assign("Analysis group name", comparisons)
    titles = (numbers + " " + fill_outcome("name", starts_outcome)).str.strip()
    draft = draft.assign("Analysis", titles, "outcome")
    draft = draft.assign("Subgroup", fill_outcome("name", is_heading & ~starts_outcome), "subgroup")
    return replace(draft.move_role("y", "reported").select_rows(~is_heading), is_export=True)


def _find_revman_headings(draft: Draft) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the heading rows, and of those that start an outcome."""
    cells = draft.cells
    outcome, subgroup = get_field(cells, "outcomenumber"), get_field(cells, "subgroupnumber")
    is_comparison = (outcome == "0").to_numpy()
    # RevMan leaves these fields empty for studies, so one that every row fills is no evidence.
    filled = [(get_field(cells, name) != "").to_numpy() for name in ("datatype", "df")]
    has_type, has_df = (mask & (not (mask | is_comparison).all()) for mask in filled)
    is_sum, is_outermost = _find_sums_of_rows_below(draft)
    if not cells.find_column("outcomenumber"):
        return has_type | has_df | is_sum, has_type if has_type.any() else is_outermost
    outcome = get_field(cells, "comparisonnumber") + "." + outcome
    is_first = ~(outcome + "." + subgroup).duplicated().to_numpy()
    is_heading = is_comparison | has_type | has_df
    if has_df.any() or not is_heading.any():  # with no evidence, the headings may have been deleted
        is_first &= is_sum
    is_heading |= is_first if cells.find_column("subgroupnumber") else is_first | is_sum
    return is_heading, is_heading & ~is_comparison & ~outcome.duplicated().to_numpy()


def _find_sums_of_rows_below(draft: Draft) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows whose counts sum the studies down to a later heading, and the outermost.

    Studies can add up by chance, so no row is marked unless the first row with counts is.
    """
    is_sum, is_outermost = np.zeros((2, len(draft.cells)), dtype=bool)
    counts = np.column_stack([draft[role].values for role in COUNT_COLUMNS])
    counts = np.nan_to_num(counts, posinf=0, neginf=0)
    total = np.zeros(len(COUNT_COLUMNS))  # of all the studies below the current row
    heading_by_total = {tuple(total): len(counts)}
    nonzero_rows = np.flatnonzero(counts.any(axis=1))
    for row in nonzero_rows[::-1]:
        if (end := heading_by_total.get(tuple(total - counts[row]))) is None:
            total = total + counts[row]
        else:
            is_outermost[row:end] = False
            is_sum[row] = is_outermost[row] = True
            heading_by_total[tuple(total)] = row
    is_reliable = len(nonzero_rows) > 2 and bool(is_sum[nonzero_rows[0]])
    return is_sum & is_reliable, is_outermost & is_reliable


def apply_review_settings(draft: Draft) -> Draft:
    """Select the review's rows, and set its layout, measure and `swaps_events` in the schema."""
    draft = _select_result(draft)
    settings = {k: next(iter(get_field(draft.cells, *v)), "") for k, v in REVIEW_SETTINGS.items()}
    if all((arms := {key: settings[key] for key in ("treated", "control")}).values()):
        draft = draft.add_note("review_arms", "note", **arms)
    data_type = normalize_name(settings["type"])
    stated = "effects" if data_type == "contrastlevel" else _LAYOUT_BY_TYPE.get(data_type[:3], "")
    layout, result = _infer_layout(draft, stated)
    if draft.overrides.get("y") or (layout == "counts" and draft.model == "normal_location"):
        layout = "effects"
    measure = source.measure if (source := parse_measure(settings["measure"]) or result) else None
    draft = draft.update_schema(layout=layout, measure=measure, allows_single_patients=True)
    is_swapped = settings["swap"].lower() in TRUE_WORDS or (result and result.swaps_events)
    if layout == "counts" and (is_swapped or "nonevent" in normalize_name(settings["measure"])):
        is_file_swapped = not result or result.swaps_events
        draft = draft.add_note("swapped_events", "warning", is_file_swapped=is_file_swapped)
        draft = draft.update_schema(swaps_events=True)
    if layout == "effects" and not draft.overrides.get("y"):
        draft = _choose_estimates(draft)
    elif layout == "effects" and draft["y"].key != "givmean":
        draft = draft.remove_roles(*{"se", "variance"} - draft.overrides.keys())
    elif measure and not draft.options.measure and layout in ("counts", "means"):
        draft = draft.add_note("review_measure", measure=measure)
    return draft.remove_roles("measure")


def _select_result(draft: Draft) -> Draft:
    """Keep the rows of one result. A study split between subgroups is listed again, complete."""
    applicability = get_field(draft.cells, "applicability").map(normalize_name).to_numpy()
    is_unpooled = draft.cells.frame[IS_UNPOOLED].any()
    is_split = draft["subgroup"] and (is_unpooled or draft["subgroup"].name in draft.filtered)
    reason = "overall_only" if is_split else "subgroup_only"
    if not (mask := applicability == normalize_name(reason)).all():
        draft = draft.exclude_rows(mask, reason)
    if is_unpooled and len((column := draft["subgroup"]).sizes) > 1 and not draft.is_term(column):
        description = "subgroups that may share patients, as the review gives no overall result"
        raise create_mixed_error("subgroup", column, description)
    has_subgroups = any(draft["subgroup"].sizes)
    return draft.add_note("unpooled", "warning") if is_unpooled and not has_subgroups else draft


def _is_filled(draft: Draft, *roles: str) -> bool:
    return not draft.find_empty(*roles, count_zeros=True).all()


def _infer_layout(draft: Draft, stated: str) -> tuple[str, Reconstruction | None]:
    """Find the columns that reproduce the review's estimates. An export keeps unused ones too."""
    limits = LIMITS if draft.find_role(*LIMITS) else ["reported"]
    if not draft["reported"] or not _is_filled(draft, *limits):
        roles = {"means": "sd_t", "logrank": "o_minus_e", "effects": "y", "counts": "n_t"}
        return stated or next((n for n in roles if _is_filled(draft, roles[n])), ""), None
    rows = ~draft.find_empty(*limits, count_zeros=True)
    results = reconstruct_estimates(draft, draft["reported"], rows)
    if stated not in ("", "effects"):
        result = results.get(stated)
        return stated, result if result and result.agreement > 0.5 else None
    candidates = [results[name] for name in ("counts", "means", "logrank") if name in results]
    best = max(candidates, key=lambda result: (result.agreement, -result.limit_error), default=None)
    is_entered = draft["se"] and not draft.find_empty("y", count_zeros=True)[rows].all()
    if best and not stated and best.agreement > (0.999 if is_entered else 0.5):
        is_adjusted = is_entered and (np.abs(best.se / draft["se"].values - 1) > 0.05)[rows].any()
        if np.isfinite(best.y[rows]).all() and not is_adjusted:
            return best.layout, best
    return "effects", best if best and best.agreement > 0 and best.layout != "logrank" else None


def _choose_estimates(draft: Draft) -> Draft:
    """Use the estimates that were entered, or else those that the review reports."""
    draft, measure = draft.remove_roles("variance", "o_minus_e"), draft.schema.measure
    is_ratio = measure is not None and MEASURES[measure].is_ratio
    if not draft.has_roles("reported"):
        return draft
    if draft.has_roles("se") and _is_filled(draft, "y"):
        entered, reported = draft["y"].values, draft["reported"].values
        tolerance = compute_rounding_error(reported) + 0.01 * np.abs(reported)
        is_log, is_equal = (np.abs(v - reported) <= tolerance for v in (np.exp(entered), entered))
        if (is_log | is_equal)[~draft.find_empty("se", count_zeros=True)].all():
            are_logs = is_log.sum() > is_equal.sum()
            draft = draft.update_schema(measure=measure if is_ratio == are_logs else None)
            draft = draft.remove_roles(*LIMITS)  # their level is a setting that the rows may omit
            return replace(draft, stated_scale="log_ratio" if are_logs else "identity")
    draft = draft.set_candidates(y=draft.candidates["reported"])
    if not draft.cells.find_column("effectestimate") and "se" not in draft.overrides:
        draft = draft.remove_roles("se")
    elif _is_filled(draft, "se") and measure:
        draft = draft.remove_roles(*LIMITS)
        draft = draft.set_candidates(se_log=draft.candidates["se"]) if is_ratio else draft
    scale = "ratio" if is_ratio else "identity"
    return replace(draft, stated_scale=scale if measure else None)
