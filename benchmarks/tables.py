"""The speed benchmark's results, as data frames and as Markdown."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from benchmarks.cases import BenchmarkCase
from benchmarks.dpzoo_timing import Table1Timing
from benchmarks.markdown import format_number, format_table
from benchmarks.results import (
    DPZOO_NAME,
    MAX_Z_SCORE,
    MIN_RELIABLE_ESS,
    TARGET_ESS,
    EndToEndTiming,
    RunResult,
    compute_max_z_score,
)

LOW_ESS_MARKER = "≈"
MISMATCH_MARKER = "†"
NOTE_MARKER = "‡"
LEGEND = (
    f"{LOW_ESS_MARKER} The ESS was below {MIN_RELIABLE_ESS}: too small to estimate reliably, or to "
    f"check the posterior. {MISMATCH_MARKER} A quantile differs from dpzoo's by over {MAX_Z_SCORE} "
    f"Monte Carlo standard errors. {NOTE_MARKER} See the notes. All other peers' posteriors agree "
    "with dpzoo's. The ratio is to the fastest peer, whatever its markers."
)


@dataclass(frozen=True)
class SamplerComparison:
    """The results of dpzoo and of the peers on one case."""

    case: BenchmarkCase
    dpzoo_result: RunResult
    peer_results: Mapping[str, RunResult]

    @property
    def all_results(self) -> list[RunResult]:
        return [self.dpzoo_result, *self.peer_results.values()]

    @property
    def fastest_peer_result(self) -> RunResult | None:
        successful = [result for result in self.peer_results.values() if result.draws]
        return max(successful, key=lambda result: result.ess_per_second, default=None)

    def classify_agreement(self, result: RunResult) -> str:
        """Return whether the posterior of `result` agrees with dpzoo's, or why that is unknown."""
        if not (result.draws and self.dpzoo_result.draws):
            return "no draws"
        if min(result.ess, self.dpzoo_result.ess) < MIN_RELIABLE_ESS:
            return "ESS too small"
        z_score, _ = compute_max_z_score(self.dpzoo_result, result)
        return "agrees" if z_score <= MAX_Z_SCORE else "differs"

    def format_rate(self, result: RunResult) -> str:
        """Format the ESS per second of `result`, with the markers of `LEGEND`."""
        if not result.draws:
            return f"none {NOTE_MARKER}"
        prefix = LOW_ESS_MARKER if result.ess < MIN_RELIABLE_ESS else ""
        suffix = MISMATCH_MARKER if self.classify_agreement(result) == "differs" else ""
        if result.note:
            suffix += NOTE_MARKER
        return f"{prefix}{format_number(result.ess_per_second)} {suffix}".strip()

    def iter_notes(self) -> Iterator[str]:
        for result in self.all_results:
            messages = [result.note.rstrip(".")] if result.note else []
            if self.classify_agreement(result) == "differs":
                z_score, label = compute_max_z_score(self.dpzoo_result, result)
                messages.append(f"the {label} is {z_score:.1f} standard errors from dpzoo's")
            if messages:
                yield f"- {result.sampler}, `{self.case.name}`: {'; '.join(messages)}."

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        """Yield a row of runs.csv for each sampler."""
        model = self.case.model
        for result in self.all_results:
            row = {
                "model": model.name,
                "effects": model.effects,
                "data": self.case.dataset_name,
                "units": model.n_units,
                "sampler": result.sampler,
                "ess_per_second": result.ess_per_second,
                "draws": result.draws,
                "seconds": result.seconds,
                "whole_seconds": result.total_seconds,
                "ess": result.ess,
                "slowest": result.slowest,
                "note": result.note,
            }
            if result is not self.dpzoo_result:
                row["ratio"] = self.dpzoo_result.ess_per_second / result.ess_per_second
                row["agreement"] = self.classify_agreement(result)
                if result.draws and self.dpzoo_result.draws:
                    row["largest_gap"], _ = compute_max_z_score(self.dpzoo_result, result)
            yield row


def build_runs_frame(comparisons: Sequence[SamplerComparison]) -> pd.DataFrame:
    """Build a frame with a row for each case and sampler."""
    return pd.DataFrame([row for comparison in comparisons for row in comparison.iter_rows()])


def build_end_to_end_frame(timings: Sequence[EndToEndTiming]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, timings)).drop(columns="fingerprint")


def format_rates_section(
    comparisons: Sequence[SamplerComparison], placeholders: Mapping[str, str]
) -> list[str]:
    """`placeholders` maps every peer's name to the cell text for a case that it has not run."""
    paragraphs = []
    for clustered, title in ((True, "DP and mixture effects"), (False, "Normal and t effects")):
        rows = [
            _build_rates_row(comparison, placeholders)
            for comparison in comparisons
            if comparison.case.model.distribution.is_clustered == clustered
        ]
        if rows:
            paragraphs.append(f"### {title}: effective samples per CPU second")
            paragraphs.append(format_table(pd.DataFrame(rows), label_column_count=2))
    notes = "\n".join(note for comparison in comparisons for note in comparison.iter_notes())
    return [*paragraphs, LEGEND, notes] if paragraphs else []


def _build_rates_row(
    comparison: SamplerComparison, placeholders: Mapping[str, str]
) -> dict[str, str]:
    row = {
        "data": comparison.case.dataset_name,
        "effects": comparison.case.model.effects,
        DPZOO_NAME: comparison.format_rate(comparison.dpzoo_result),
        **placeholders,
        "ratio": "",
    }
    for name, result in comparison.peer_results.items():
        row[name] = comparison.format_rate(result)
    if fastest := comparison.fastest_peer_result:
        prefix = LOW_ESS_MARKER if fastest.ess < MIN_RELIABLE_ESS else ""
        ratio = comparison.dpzoo_result.ess_per_second / fastest.ess_per_second
        row["ratio"] = f"{prefix}{format_number(ratio)}"
    return row


def build_table1_frame(
    timing: Table1Timing, comparisons: Sequence[SamplerComparison]
) -> pd.DataFrame:
    """Project each sampler's CPU time for Table 1 from its mean time to reach `TARGET_ESS`."""
    rows = [
        {"sampler": DPZOO_NAME, "fits_timed": timing.timed_fit_count, "seconds": timing.seconds}
    ]
    names = dict.fromkeys(name for comparison in comparisons for name in comparison.peer_results)
    for name in names:
        fit_seconds = []
        agreement_counts: Counter[str] = Counter()
        for comparison in comparisons:
            if result := comparison.peer_results.get(name):
                agreement_counts[comparison.classify_agreement(result)] += 1
                if result.draws:
                    fit_seconds.append(TARGET_ESS / result.ess_per_second)
        seconds = timing.fit_count * fmean(fit_seconds) if fit_seconds else math.nan
        counts = sorted(agreement_counts.items())
        rows.append(
            {
                "sampler": name,
                "posteriors": ", ".join(f"{agreement}: {count}" for agreement, count in counts),
                "fits_timed": len(fit_seconds),
                "seconds": seconds,
                "ratio": seconds / timing.seconds,
            }
        )
    return pd.DataFrame(rows, columns=["sampler", "posteriors", "fits_timed", "seconds", "ratio"])


def format_table1_section(frame: pd.DataFrame, fit_count: int) -> list[str]:
    formatted = frame.fillna({"posteriors": ""}).rename(columns={"fits_timed": "fits timed"})
    for column, title in (("seconds", "CPU seconds"), ("ratio", "ratio")):
        formatted[title] = formatted.pop(column).map(format_number, na_action="ignore")
    heading = (
        f"### Table 1: {fit_count:,} fits to an ESS of {TARGET_ESS:,}, projected from a sample"
    )
    return [heading, format_table(formatted, label_column_count=2)]


def format_end_to_end_section(timings: Sequence[EndToEndTiming]) -> list[str]:
    rows: dict[str, dict[str, str]] = {}
    notes = []
    for timing in timings:
        row = rows.setdefault(timing.case, {"case": f"`{timing.case}`"})
        prefix = "over " if timing.note else ""
        row[timing.sampler] = f"{prefix}{format_number(timing.seconds)}"
        if timing.note:
            notes.append(f"- {timing.sampler}, `{timing.case}`: {timing.note}.")
    heading = f"### From process start to an ESS of {TARGET_ESS:,}: CPU seconds"
    table = format_table(pd.DataFrame(rows.values()), label_column_count=1)
    return [heading, table, "\n".join(notes)]
