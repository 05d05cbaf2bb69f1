"""Infer what a column of estimates measures, and whether it holds ratios or their logarithms.

The evidence is its heading, other cells, its values, and the arms' numbers that reproduce it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...measures import MEASURES
from ...messages import Option, Remedy
from .. import effect_sizes
from ..cell_table import Column
from ..errors import create_error, suggest_column, suggest_values
from ..headings import StatedMeasure, is_comment, is_unnamed, normalize_name, parse_measure
from ..table import MEAN_COLUMNS, get_scale
from ..vocabulary import EFFECTS, MEASURE_BY_NAME, RATIO_NAMES
from .draft import Draft

_SLOPES = ("beta", "β", "coefficient", "coef", "slope")
_EFFECT_WORDS = {"β", "b", *EFFECTS}
_CLAUSE_END = r"[,;:(\[]| (?:not|from|per|for|instead|rather) "
_STOP_WORDS = (
    r"\b(?:this|is|an?|as|only|reported|reports|given|value|crude|(?:un)?adjusted|linear"
    r"|regression|(?:un)?standardi[sz]ed(?= beta| β)|(?<=beta )coef\w*|(?<=β )coef\w*)\b"
)
_IS_RATIO = Remedy({"scale": "ratio"}, "if it holds ratios")
_IS_LOG = Remedy({"scale": "log_ratio"}, "if it holds their logarithms")
_IS_IDENTITY = Remedy({"scale": "identity"}, "to pool it as it is")


class Reconstruction(NamedTuple):
    """Estimates from the columns of `layout`, and the fraction of the table's that they match."""

    layout: str
    measure: str
    y: np.ndarray
    se: np.ndarray | float = np.nan
    swaps_events: bool = False
    agreement: float = 0.0
    is_log: bool = False  # the table's estimates are on the fitted scale, not back-transformed
    limit_error: float = 0.0  # against an export's upper limits, which decide if estimates tie


def infer_scale(draft: Draft) -> tuple[Draft, str]:
    """Set the measure of y, and return its scale: "ratio", "log_ratio" or "identity"."""
    draft, stated, scale = _find_stated_measure(draft)
    name, options = draft["y"].name, draft.options
    scale_option, measure_option = map(options.describe, ("scale", "measure"))
    if scale == "log_ratio" and re.search(r"(?i)log[ _]?(?:10|2)(?![0-9])", name):
        raise create_error("logarithm_base", column=name)
    if {options.scale, scale} == {"ratio", "log_ratio"}:
        evidence = f"the name or the numbers of the column {name!r}"
        raise create_error("conflicting_scale", option=scale_option, evidence=evidence)
    if options.scale == "log_ratio" and _classify_intervals(draft) == "ratio":
        evidence = f"the intervals, which show that {name} holds ratios"
        raise create_error("conflicting_scale", [_IS_RATIO], option=scale_option, evidence=evidence)
    measure = options.measure or stated
    is_compatible = "ratio" in (stated, measure) and get_scale(stated) == get_scale(measure)
    if stated and stated not in ("effect", measure) and not is_compatible:
        requirement = f"the arms' numbers, since {name} holds the {MEASURES[stated].display_name}"
        raise create_error("inapplicable_option", option=measure_option, requirement=requirement)
    if not (scale := options.scale or scale):
        draft, scale = _infer_scale_from_values(draft, measure)
    is_percent = measure == "rd" and (np.abs(draft["y"].values) > 1).any()
    if is_percent or (scale == "identity") != (get_scale(measure) == "identity"):
        cause = f"{name} beyond 1; divide by 100" if is_percent else Option("scale", scale)
        if options.measure:
            raise create_error("conflicting_scale", option=measure_option, evidence=cause)
        measure = None if scale == "identity" else "ratio"
    draft = draft.update_schema(measure=None if measure == "effect" else measure)
    if not (_is_converted(draft["y"]) or draft.is_canonical or draft.is_export):
        draft = _check_comments(draft, is_log=scale == "log_ratio")
    return draft, scale


def _is_converted(column: Column) -> bool:
    """Whether `column` is a yi or a g, beside which a measure names what it was converted from."""
    stated = parse_measure(column.name)
    return column.stem in ("yi", "te") or (stated is not None and stated.measure == "smd")


def _find_stated_measure(draft: Draft) -> tuple[Draft, str | None, str | None]:
    """Return the measure and the scale of y, as far as the table states them."""
    if draft.stated_scale is not None:
        return draft, draft.schema.measure, draft.stated_scale
    if not (_is_converted(draft["y"]) or draft["measure"]):
        draft = draft.propose("measure", list(filter(_has_measures, draft.unmatched_columns))[-1:])
    draft, in_cells = read_measure_column(draft)
    if in_heading := parse_measure(draft["y"].name):
        measure = (in_cells if in_cells and in_heading.measure == "ratio" else in_heading).measure
        result = reconstruct_estimates(draft, draft["y"]).get("means") if measure == "rr" else None
        if result and result.measure == "rom" and result.agreement > 0.5:
            measure = "rom"  # ecologists call a ratio of means the response ratio, RR
        is_raw_ratio = MEASURES[in_heading.measure].is_ratio and not in_heading.is_log
        return draft, measure, "ratio" if is_raw_ratio else get_scale(in_heading.measure)
    if in_cells:
        is_ambiguous = MEASURES[in_cells.measure].is_ratio and not in_cells.is_log
        return draft, in_cells.measure, None if is_ambiguous else get_scale(in_cells.measure)
    for result in reconstruct_estimates(draft, draft["y"]).values():
        if result.agreement > 0.8 and result.is_log == MEASURES[result.measure].is_transformed:
            return draft, result.measure, get_scale(result.measure)
    return draft, draft.schema.measure, None


def _has_measures(column: Column) -> bool:
    """Whether the values of `column`, under any heading, are several measures or effects."""
    others = [set(level.split()) for level in column.levels if not parse_measure(level)]
    return len(column.levels) > max(len(others), 1) and all(_EFFECT_WORDS & w for w in others)


def read_measure_column(draft: Draft) -> tuple[Draft, StatedMeasure | None]:
    """Return the measure that a column states for every row. Reject rows that state another."""
    column = draft["measure"]
    stated = {cell: measure for cell in column.sizes if (measure := parse_measure(cell))}
    measures = set(stated.values())
    if not measures or (len(measures) == 1 and len(column.sizes.keys() - {""}) > 2):
        return draft, None  # the column names something else, such as rating scales
    draft = draft.bind("measure")
    is_log = {measure.is_log for measure in measures}
    are_ratios = len(is_log) == 1 and all(MEASURES[m.measure].is_ratio for m in measures)
    if len(measures) > 1 and not (are_ratios and draft.options.measure == "ratio"):
        remedies = suggest_values("where", (f"{column.name}={cell}" for cell in stated))
        remedies += [Remedy({"measure": "ratio"}, "to pool them as one")] if are_ratios else []
        raise create_error("mixed_measures", remedies, column=column.name, values=list(stated))
    mask = ~column.text.isin(stated).to_numpy() & ~draft["y"].is_blank
    draft = draft.reject_cells(mask, column, "other_measure", description=" or ".join(stated))
    return draft, measures.pop() if len(measures) == 1 else StatedMeasure("ratio", is_log.pop())


def _check_comments(draft: Draft, is_log: bool) -> Draft:
    """Reject a row whose comment names another measure, such as "beta" among odds ratios."""
    if (measure := draft.schema.measure) is None or draft.is_disabled("measure"):
        return draft
    compatible = {None, measure, "effect"}
    if MEASURES[measure].is_ratio:
        compatible |= set(RATIO_NAMES) if measure == "ratio" else {"ratio"}
    if is_log or not MEASURES[measure].is_ratio:  # a slope may be a difference or a log ratio
        compatible.add("slope")
    remedy = suggest_column("measure", "none", "if these rows hold that too")
    fields = {"description": f"the {MEASURES[measure].display_name}"}
    names = [*draft.candidates.get("measure", ()), *(c.name for c in draft.unmatched_columns)]
    for name in [*names, *filter(is_unnamed, draft.cells.names)]:
        column = draft.cells[name]  # an earlier column may have excluded rows
        stated = {} if column.is_numeric else {v: _parse_comment(v) for v in column.levels}
        # Under another heading HR may be Croatia, so the column must hold nothing but measures.
        if is_comment(name) or (all(stated.values()) and column.is_blank.any()):
            mask = column.find_words([level for level in stated if stated[level] not in compatible])
            draft = draft.reject_cells(mask, column, "other_measure", remedy, **fields)
    return draft


def _parse_comment(comment: str) -> str | None:
    """Return the measure, or "slope", that makes up the first clause of a lower-case comment."""
    name = normalize_name(re.sub(_STOP_WORDS, "", re.split(_CLAUSE_END, comment)[0]))
    if re.search("convert|transform", comment):
        return None
    return "slope" if name in _SLOPES else MEASURE_BY_NAME.get(name if len(name) > 1 else "")


def _infer_scale_from_values(draft: Draft, measure: str | None) -> tuple[Draft, str]:
    column, shape = draft["y"], _classify_intervals(draft)
    y = column.values[np.isfinite(column.values)]
    if measure is None:
        if shape not in ("ratio", "either"):
            if len(y) > 2 and 0 < y.min() < 1 < y.max() and 0.5 < np.median(y) < 2:
                draft = draft.add_note("possible_ratios", "warning", column=column.name)
            return draft, "identity"
        remedies, description = [_IS_RATIO, _IS_IDENTITY], "ratios, which are pooled as logarithms"
    elif (definition := MEASURES[measure]).is_ratio:
        if column.stem in ("yi", "te") or shape == "difference" or (y < 0).any():
            return draft, "log_ratio"
        if shape == "ratio" or draft["se_log"]:
            return draft, "ratio"
        remedies, description = [_IS_RATIO, _IS_LOG], "ratios or their logarithms"
    else:
        lower, upper = definition.inverse_link(np.array([-np.inf, np.inf]))
        if not definition.is_transformed or ((y < lower) | (y > upper)).any():
            return draft, "identity"
        remedies = [Remedy({"scale": "identity"}, f"for the {definition.effect_name}")]
        if measure == "correlation":
            remedies.append(suggest_column("correlation", column.name, "for the correlation"))
        description = f"the {definition.effect_name} or the {definition.display_name}"
    raise create_error("ambiguous_scale", remedies, column=column.name, description=description)


def _classify_intervals(draft: Draft) -> str | None:
    """Return whether the intervals are those of a "ratio", of a "difference", or of "either"."""
    rows = np.array([draft[role].values for role in ("lower", "y", "upper")])
    rows = rows[:, (rows[0] <= rows[1]) & (rows[1] <= rows[2]) & (rows[0] < rows[2])]
    negative_count, positive = (rows < 0).any(axis=0).sum(), rows[:, (rows > 0).all(axis=0)]
    if not positive.size:
        return "difference" if negative_count else None
    asymmetry = effect_sizes.compute_asymmetry(*positive).mean()
    log_asymmetry = effect_sizes.compute_asymmetry(*np.log(positive)).mean()
    if asymmetry > 2 * log_asymmetry + 0.02 and positive.shape[1] > negative_count:
        return "ratio"
    is_large = np.median(positive[1]) > 10 and asymmetry <= log_asymmetry
    is_difference = negative_count or log_asymmetry > 2 * asymmetry + 0.02 or is_large
    return "difference" if is_difference else "either"


def reconstruct_estimates(
    draft: Draft, column: Column, rows: np.ndarray | None = None
) -> dict[str, Reconstruction]:
    """Return, for each layout in the table, the reconstruction that best matches `column`."""
    reported = column.values
    rows = np.isfinite(reported) if rows is None else rows
    # An export has at least two decimals, and never gives the logarithm of a ratio.
    rounding = effect_sizes.compute_rounding_error(reported)
    tolerance = np.minimum(rounding, 0.005 if draft.is_export else 1) + 0.005 * np.abs(reported)
    ranked: list[tuple[tuple[float, ...], Reconstruction]] = []
    for result in _generate_reconstructions(draft, column) if rows.any() else ():
        inverse_link = MEASURES[result.measure].inverse_link
        # Equal arms give no effect in every measure, so only the interval identifies theirs.
        if draft.is_export and draft["upper"]:
            errors = np.abs(inverse_link(result.y + 1.96 * result.se) - draft["upper"].values)[rows]
            result = result._replace(limit_error=round(np.nan_to_num(errors, nan=np.inf).mean(), 3))
        for is_log in (False,) if draft.is_export else (False, True):
            errors = np.abs((result.y if is_log else inverse_link(result.y)) - reported)[rows]
            matches = errors <= tolerance[rows] + 1e-6
            rank = -matches.mean(), round(errors[matches].sum(), 5), result.limit_error, len(ranked)
            ranked.append((rank, result._replace(agreement=matches.mean(), is_log=is_log)))
    return {result.layout: result for _, result in sorted(ranked, reverse=True)}


def _generate_reconstructions(draft: Draft, column: Column) -> Iterator[Reconstruction]:
    values = {role: draft[role].values for role in draft.candidates}
    for arm in ("_t", "_c"):
        if draft.has_roles(f"events{arm}", f"nonevents{arm}"):
            values.setdefault(f"n{arm}", values[f"events{arm}"] + values[f"nonevents{arm}"])
    if values.keys() >= {"events_t", "n_t", "events_c", "n_c"}:
        a, n_t, c, n_c = (values[role] for role in ("events_t", "n_t", "events_c", "n_c"))
        for is_swapped, counts in enumerate([(a, n_t, c, n_c), (n_t - a, n_t, n_c - c, n_c)]):
            for measure, estimates in effect_sizes.compute_count_estimates(*counts):
                yield Reconstruction("counts", measure, *estimates, bool(is_swapped))
    if draft.has_roles("mean_t", "mean_c"):
        for measure, estimate in effect_sizes.MEAN_ESTIMATORS.items():
            estimates = estimate(*(values.get(role, draft[role].values) for role in MEAN_COLUMNS))
            yield Reconstruction("means", measure, *estimates)
    if draft.has_roles("o_minus_e", "variance"):
        estimates = effect_sizes.compute_peto_estimate(values["o_minus_e"], values["variance"])
        yield Reconstruction("logrank", "hr", *estimates)
    if draft.has_roles("correlation"):
        yield Reconstruction("correlations", "correlation", np.arctanh(values["correlation"]))
    if draft.has_roles("events", "n"):
        odds = values["events"] / (values["n"] - values["events"])
        yield Reconstruction("proportions", "proportion", np.log(odds))
    for other in draft.cells.columns:
        stated = parse_measure(other.name)
        if stated and stated.measure != "effect" and other.name != column.name:
            is_ratio = MEASURES[stated.measure].is_ratio and not stated.is_log
            y = np.log(other.values) if is_ratio else other.values
            yield Reconstruction("column", stated.measure, y)
