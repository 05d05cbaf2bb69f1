"""`analyze_review`: read a review, analyse its outcomes on all cores, and write the results."""

import math
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import loky

from dpzoo.models.errors import InputError
from dpzoo.models.io.options import Options, check_choice
from dpzoo.models.io.outcomes import (
    OutcomeData,
    assign_measure,
    find_outcome,
    read_outcome,
    split_outcomes,
)
from dpzoo.models.measures import MEASURES
from dpzoo.models.messages import Option
from dpzoo.models.output_directory import check_output_conflicts, stage_output_files
from dpzoo.models.progress import show_progress
from dpzoo.models.random_effects import get_effects_class
from dpzoo.models.sampling_options import resolve_seed
from dpzoo.sim.arguments import parse_names
from dpzoo.sim.execution.pools import open_pool

from ..estimands.fits import validate_prob
from ..formatting.display import capitalize_first
from ..formatting.names import ComparisonNames
from ..formatting.output import write_csv
from .outcome_report import format_reason, report_outcome
from .page import build_review_page
from .records import parse_control_risk
from .results import ReviewSettings
from .review_result import Review
from .tasks import run_tasks

_MIN_OUTCOMES_PER_WORKER = 6  # starting a worker takes about as long as these
_MAX_STEM_LENGTH = 48
_SAMPLING_KEYWORDS = ("engine", "draws", "chains", "thin")
_SHARED_FILES = ("report.html", "summary_of_findings.csv", "classical.csv")


def analyze_review(
    data: Any,
    out: Path | str | None = None,
    *,
    outcomes: str | Sequence[str] | None = None,
    measure: str | Sequence[str] | None = None,
    effects: str | Sequence[str] | None = None,
    priors: Any = None,
    control_risk: Mapping[str, Any] | None = None,
    title: str | None = None,
    source: str = "",
    prob: float = 0.95,
    seed: int | None = None,
    workers: int | None = None,
    **options: Any,
) -> Review:
    """Analyse every outcome of a systematic review, each in its own measure and by subgroup.

    Parameters
    ----------
    data : path or table
        A Cochrane or RevMan export, or any table with an outcome column that `read` accepts.
    out : path, optional
        A directory for ``report.html``, ``summary_of_findings.csv``, ``classical.csv``, and each
        outcome's forest plot and traces.
    outcomes : str or list of str, optional
        The number, name or partial name of each outcome to analyse. The default is all.
    measure : str or list of str, optional
        Measures such as ``["rr", "smd"]``. Each outcome takes the first that its counts or means
        can give. An item such as ``"2.1=hr"`` is for one outcome, and can also name its estimates.
        The default is the review's own measure, or else "or" and "md".
    effects : str or list of str, optional
        The primary model's distribution of effects, then those of sensitivity analyses. The
        default is "normal", with "skew_t" and "dp" from 10 studies on.
    priors : mapping or "paper", optional
        Priors by parameter, for every outcome.
    control_risk : dict, optional
        By outcome, the control risk at which a ratio is converted to events per 1,000. The default
        is the median over the control arms.
    title : str, optional
        The title of the page. The default is the comparison, if the data name only one.
    source : str, optional
        The source of the data, shown under the title.
    prob : float, default 0.95
        The probability of the intervals.
    seed : int, optional
        The seed of every fit. By default one is chosen, and stated in the report.
    workers : int, optional
        The number of processes. The default is one for each core, or fewer for a small review.
    **options
        The keywords of `read`, whose `columns` may also name "risk_of_bias", and `engine`, `draws`,
        `chains` and `thin` of a model's `fit`.

    Returns
    -------
    Review
        It has the tables `summary_of_findings` and `classical`, the `traces`, and the reason for
        each of the `failures`. `InputError` is raised only if no outcome can be analysed.

    Examples
    --------
    >>> import dpzoo as dz
    >>> review = dz.analyze_review("hypericum", outcomes="Response", seed=1)
    >>> review.summary_of_findings["studies"].tolist()
    [9, 3, 6]
    """
    effect_names = parse_names("effects", effects)
    assignments = [text.rpartition("=")[::2] for text in parse_names("measure", measure)]
    for _, name in assignments:
        check_choice("measure", name, MEASURES)
    for name in effect_names:
        get_effects_class(name)
    sampling = {name: options.pop(name) for name in _SAMPLING_KEYWORDS if name in options}
    sampling["seed"] = resolve_seed(seed)
    settings = ReviewSettings(effect_names or None, priors, validate_prob(prob), sampling)
    requested = parse_names("outcomes", outcomes)
    requested += parse_names("outcome", options.pop("outcome", None))
    if options.get("fixed"):
        raise InputError(
            f"a review takes no formula; name its subgroups with "
            f"{Option('columns', {'subgroup': 'NAME'})}",
            code="inapplicable_option",
        )
    drafts = split_outcomes(data, Options.from_keywords(options), requested)
    measures = [name for outcome, name in assignments if not outcome]
    for outcome, name in assignments:
        drafts = assign_measure(drafts, outcome, name) if outcome else drafts
    if workers is None:
        workers = min(loky.cpu_count(), math.ceil(len(drafts) / _MIN_OUTCOMES_PER_WORKER))
    # `outputs` exits last, so that no worker writes to a staging directory that is being removed.
    with (
        ExitStack() as outputs,
        show_progress("Analysing the review") as progress,
        open_pool(workers) as pool,
    ):
        tasks: list[tuple[Any, ...]] = [(*draft, measures) for draft in drafts]
        sources = list(chain(*run_tasks(pool, progress, "reading", read_outcome, tasks)))
        _check_sources(sources)
        risks, stems = _assign_control_risks(sources, control_risk or {}), _create_stems(sources)
        directory = None
        if out is not None:
            directory = outputs.enter_context(_stage_outputs(Path(out).expanduser(), stems, data))
        tasks = [(*item, settings, directory) for item in zip(sources, stems, risks, strict=True)]
        reports = run_tasks(pool, progress, "fitting", report_outcome, tasks)
        _reject_if_all_failed({report.name: report.reason for report in reports})
        page = build_review_page(reports, title or _get_title(sources), source, settings)
        review = Review(reports, page)
        if directory:
            page.write(directory / "report.html")
            write_csv(review.summary_of_findings, directory / "summary_of_findings.csv")
            if len(review.classical):
                write_csv(review.classical, directory / "classical.csv")
    return review


def _stage_outputs(out: Path, stems: Sequence[str], data: Any) -> AbstractContextManager[Path]:
    """Reject `out` if the results would replace `data` or a user's file, or else stage it."""
    names = [stem + end for stem in stems for end in (".nc", "-forest.pdf", "-forest.png")]
    data_path = os.fspath(data) if isinstance(data, str | Path) else None
    check_output_conflicts(out, "review", [*_SHARED_FILES, *names], data_path)
    return stage_output_files(out, "review")


def _reject_if_all_failed(reasons: Mapping[str, str]) -> None:
    if all(reasons.values()):
        name, reason = next(iter(reasons.items()))
        raise InputError(f"no outcome can be analysed. {name}: {reason}", code="no_usable_outcome")


def _check_sources(sources: Sequence[OutcomeData]) -> None:
    """Raise `InputError` if no outcome was read, or if an option applies to none."""
    _reject_if_all_failed({s.name: format_reason(s.error) if s.error else "" for s in sources})
    first, *others = (source.ignored_options for source in sources if not source.error)
    for key, error in first.items():
        if all(key in ignored for ignored in others):
            raise error


def _assign_control_risks(
    sources: Sequence[OutcomeData], risks: Mapping[str, Any]
) -> list[float | None]:
    """Return each outcome's control risk from `risks`, whose keys `find_outcome` matches."""
    by_name = {source.name: source for source in sources}
    assigned = {}
    for key, value in risks.items():
        name = find_outcome(key, list(by_name), "control_risk")
        assigned[name] = parse_control_risk(by_name[name], value)
    return [assigned.get(source.name) for source in sources]


def _create_stems(sources: Sequence[OutcomeData]) -> list[str]:
    """Return the start of each outcome's file names: its position, and its name in ASCII."""
    stems = []
    for index, source in enumerate(sources, 1):
        name = unicodedata.normalize("NFKD", source.name).encode("ascii", "ignore").decode()
        words = re.findall("[a-z0-9]+", name.lower()[:_MAX_STEM_LENGTH])
        stems.append("_".join([f"{index:0{len(str(len(sources)))}}", "-".join(words)]).rstrip("_"))
    return stems


def _get_title(sources: Sequence[OutcomeData]) -> str:
    """Return the name of the comparison, or else of the arms, if every outcome has the same."""
    tables = [source.by_subgroup.table for source in sources if source.by_subgroup]
    comparisons = {source.settings.get("comparison", "") for source in sources}
    arms = {ComparisonNames.from_table(table).comparison for table in tables}
    shared_names = [name for names in (comparisons, arms) if len(names) == 1 for name in names]
    return capitalize_first(next(filter(None, shared_names), "systematic review"))
