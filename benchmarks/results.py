"""Summaries of sampler runs, their storage, and the comparison of two runs' posteriors."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.cases import BenchmarkCase
from dpzoo.models.diagnostics.statistics import compute_bulk_statistics, compute_mcse_mean

DPZOO_NAME = "dpzoo"
QUANTILE_LEVELS = (0.1, 0.5, 0.9)
MIN_RELIABLE_ESS = 100  # below this, estimates of the ESS and of the MCSE are unreliable
TARGET_ESS = 1000
MAX_Z_SCORE = 4


@dataclass(frozen=True)
class RunResult:
    """One sampler's run on one case. A run that produced no draws has only a `note`.

    `seconds` is the CPU time of sampling, and `total_seconds` also includes set-up and warm-up.
    `ess` is the minimum bulk ESS, attained by the scalar `slowest`. `quantiles` maps each monitored
    scalar to an [estimate, MCSE] pair for each of `QUANTILE_LEVELS`.
    """

    case: str
    fingerprint: str
    sampler: str
    draws: int = 0
    seconds: float = math.nan
    total_seconds: float = math.nan
    ess: float = math.nan
    slowest: str = ""
    quantiles: dict[str, list[list[float]]] = field(default_factory=dict)
    note: str = ""

    @property
    def ess_per_second(self) -> float:
        return self.ess / self.seconds


@dataclass(frozen=True)
class EndToEndTiming:
    """The CPU and wall time of a new process, from its start until it reaches `TARGET_ESS`."""

    case: str
    fingerprint: str
    sampler: str
    seconds: float
    wall_seconds: float
    note: str = ""


@dataclass
class PeerResults:
    """The peers' results. `environments` maps a peer's name to its version, date and hardware."""

    environments: dict[str, str]
    runs: list[RunResult] = field(default_factory=list)
    end_to_end: list[EndToEndTiming] = field(default_factory=list)

    def write_json(self, path: Path) -> None:
        runs = [asdict(run) for run in self.runs]
        for run in runs:
            run["whole_seconds"] = run.pop("total_seconds")
        timings = [asdict(timing) for timing in self.end_to_end]
        stored = {"setting": self.environments, "results": runs, "answers": timings}
        path.write_text(json.dumps(stored, indent=1))

    @classmethod
    def read_json(cls, path: Path) -> PeerResults:
        stored = json.loads(path.read_text())
        for run in stored["results"]:
            run["total_seconds"] = run.pop("whole_seconds")
        runs = [RunResult(**run) for run in stored["results"]]
        timings = [EndToEndTiming(**timing) for timing in stored["answers"]]
        return cls(stored["setting"], runs, timings)


def make_failed_result(case: BenchmarkCase, sampler: str, note: str) -> RunResult:
    return RunResult(case.name, case.fingerprint, sampler, note=note)


def summarize_run(
    case: BenchmarkCase,
    sampler: str,
    values: Mapping[str, np.ndarray],
    seconds: float,
    total_seconds: float,
    note: str = "",
) -> RunResult:
    """Summarize `values`, shaped (chain, draw, ...), in the same way for every sampler."""
    scalars = dict(_iter_monitored_scalars(case, values))
    ess = {label: compute_bulk_statistics(draws).ess_bulk for label, draws in scalars.items()}
    draw_count = math.prod(next(iter(scalars.values())).shape)
    if any(map(math.isnan, ess.values())):
        return make_failed_result(case, sampler, f"the ESS of {draw_count:,} draws is undefined")
    slowest = min(ess, key=lambda label: ess[label])
    quantiles = {
        label: [_estimate_quantile(draws, level) for level in QUANTILE_LEVELS]
        for label, draws in scalars.items()
    }
    return RunResult(
        case.name,
        case.fingerprint,
        sampler,
        draws=draw_count,
        seconds=seconds,
        total_seconds=total_seconds,
        ess=ess[slowest],
        slowest=slowest,
        quantiles=quantiles,
        note=note,
    )


def compute_max_z_score(first: RunResult, second: RunResult) -> tuple[float, str]:
    """Return the largest quantile difference between two runs, in combined MCSEs, and its label."""
    z_scores = []
    for label, first_quantiles in first.quantiles.items():
        pairs = zip(QUANTILE_LEVELS, first_quantiles, second.quantiles[label], strict=True)
        for level, (first_value, first_mcse), (second_value, second_mcse) in pairs:
            z_score = abs(first_value - second_value) / math.hypot(first_mcse, second_mcse)
            z_scores.append((z_score, f"{level:.0%} quantile of {label}"))
    return max(z_scores)


def _iter_monitored_scalars(
    case: BenchmarkCase, values: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    for name in case.monitored_variables:
        if name == "pop_mean" and not case.model.distribution.is_clustered:
            continue  # equal to mu0
        if values[name].ndim == 2:
            yield name, values[name]
        for dim in case.model.layout.dims[name]:
            for j, label in enumerate(case.model.layout.coords[dim]):
                if name != "d" or j:  # the reference treatment's is 0
                    yield f"{name}[{label}]", values[name][:, :, j]


def _estimate_quantile(draws: np.ndarray, level: float) -> list[float]:
    """Return [quantile, MCSE]. The MCSE of the ECDF is mapped through the quantile function."""
    estimate = float(np.quantile(draws, level))
    ecdf_mcse = compute_mcse_mean((draws <= estimate).astype(float))
    lower, upper = np.quantile(draws, np.clip([level - 2 * ecdf_mcse, level + 2 * ecdf_mcse], 0, 1))
    return [estimate, float(upper - lower) / 4]
