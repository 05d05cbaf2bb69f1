"""The multiple change-point models that have the data and priors of a single change-point model."""

from functools import partial

from ..errors import InputError
from ..messages import Diagnostic, Option
from .segments import SegmentPosterior, segment_posterior
from .single_change import ChangePoint


def fit_segment_models(
    model: ChangePoint, max_segments: int
) -> tuple[dict[str, SegmentPosterior], list[Diagnostic]]:
    """Fit up to `max_segments` segments with the priors of `model`; also return diagnostics."""
    unsupported = sorted(model.priors.keys() & {"alpha_before", "alpha_after", "c"})
    if unsupported:
        raise InputError(f"{' and '.join(unsupported)} cannot be used with {Option('segments')}")
    fit_segments = partial(
        segment_posterior,
        model.table,
        max_segments,
        family=model.family.name,
        priors=model.family.get_segment_priors() | {"alpha": model.priors["alpha"]},
        resolution=model.resolution,
    )
    posteriors, omissions = {"parametric": fit_segments()}, []
    try:
        posteriors["dp"] = fit_segments(model="dp")
    except InputError as error:
        omissions.append(
            Diagnostic("note", "changepoint.dp_segments_omitted", {"reason": str(error)})
        )
    return posteriors, [*posteriors["parametric"].diagnostics, *omissions]
