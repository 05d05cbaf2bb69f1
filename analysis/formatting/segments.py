"""The text and tables of a multiple change-point analysis, and the full change-point report."""

from collections.abc import Mapping

import pandas as pd

from dpzoo.models.changepoint.posterior import compute_equal_tailed_interval
from dpzoo.models.changepoint.residual_checks import diagnose_changes
from dpzoo.models.changepoint.segments import SegmentPosterior
from dpzoo.models.changepoint.single_change import ChangePoint, ChangePosteriors
from dpzoo.models.messages import Diagnostic
from dpzoo.models.partition_posteriors.variants import MODEL_VARIANTS

from .changepoint import (
    CLEAR_THRESHOLD,
    PROBABLE_THRESHOLD,
    format_assumptions,
    format_change_interval,
    format_conclusion,
    format_model_comparison,
    format_segment_moments,
)
from .display import format_list, format_probability
from .output import format_text_table, wrap_paragraph


def format_changepoint_report(
    fit: ChangePosteriors,
    segment_posteriors: Mapping[str, SegmentPosterior],
    diagnostics: list[Diagnostic],
) -> str:
    """Format the command's report. If there are multiple changes, they are its conclusion."""
    model, segments = fit.model, segment_posteriors.get("parametric")
    conclusion, changes = format_conclusion(fit), fit.parametric.changes
    tables = [format_model_comparison(fit)]
    if segments:
        segment_table = format_segment_table(model, segment_posteriors, diagnostics)
        if len(segments.changes) > 1:
            conclusion, changes = format_segment_conclusion(model, segments), segments.changes
            tables = [segment_table, "If there could be only one change:", *tables]
        else:
            tables.append(segment_table)
    warnings = [
        wrap_paragraph(str(diagnostic), "! ") for diagnostic in diagnose_changes(model, changes)
    ]
    priors = "\n  ".join(["Priors (scales are SDs):", *model.format_priors()])
    return "\n\n".join(
        [
            wrap_paragraph(conclusion),
            wrap_paragraph(format_assumptions(model)),
            *warnings,
            *tables,
            priors,
        ]
    )


def format_segment_conclusion(model: ChangePoint, posterior: SegmentPosterior) -> str:
    """State the changes. As for a single change, no change has prior probability 0.5."""
    changes, count_probabilities = posterior.changes, posterior.n_segments
    p_change = count_probabilities[2:].mean() / (
        count_probabilities[2:].mean() + count_probabilities[1]
    )
    locations = []
    for c, position in zip(changes, posterior.positions[len(changes) + 1], strict=True):
        interval = format_change_interval(model, compute_equal_tailed_interval(position))
        locations.append(f"{model.label(c)} (95% interval {interval})")
    if p_change >= CLEAR_THRESHOLD:
        opening = f"{len(changes)} changes"
    elif p_change >= PROBABLE_THRESHOLD:
        opening = f"Probably {len(changes)} changes"
    else:
        opening = (
            f"The data do not settle whether there is a change. If so, there may be {len(changes)}"
        )
    return (
        f"{opening}, after {format_list(locations)}, where "
        f"{format_segment_moments(model, changes)}. "
        f"Under the parametric model the probability of any change in "
        f"{model.family.tested_quantity} is {format_probability(p_change)}, and that of at least "
        f"{len(changes)} is {format_probability(count_probabilities[len(changes) + 1 :].sum())}."
    )


def format_segment_table(
    model: ChangePoint, posteriors: Mapping[str, SegmentPosterior], diagnostics: list[Diagnostic]
) -> str:
    """Format each model's posterior of the segment count, with the parametric model's changes."""
    parametric = posteriors["parametric"]
    rows = [
        {"segments": count}
        | {
            MODEL_VARIANTS[name].title: format_probability(posterior.n_segments[count])
            for name, posterior in posteriors.items()
        }
        | {"changes after": ", ".join(map(model.label, changes))}
        for count, changes in parametric.best.items()
    ]
    opening = (
        f"Several changes: 1 to {len(rows)} segments are equally likely beforehand, and the answer "
        "above takes the fewest that are a third as probable as any. The changes listed are the "
        "parametric model's most probable."
    )
    if len(posteriors) > 1:
        opening += " The DP's factor k favours more segments in any series that has few ties."
    table = "\n".join(
        [
            format_text_table(pd.DataFrame(rows)),
            *(wrap_paragraph(str(diagnostic), "* ") for diagnostic in diagnostics),
        ]
    )
    return f"{wrap_paragraph(opening)}\n\n{table}"


def build_segment_tables(posteriors: Mapping[str, SegmentPosterior]) -> dict[str, pd.DataFrame]:
    """Build the tables of P(K | y) and of the probability of a change at each c, by file name."""
    counts = pd.DataFrame({name: posterior.n_segments for name, posterior in posteriors.items()})
    changes = pd.DataFrame({name: posterior.change_at for name, posterior in posteriors.items()})
    return {
        "segments.csv": counts.iloc[1:].reset_index(names="segments"),
        "changes.csv": changes.iloc[1:-1].reset_index(names="c"),
    }
