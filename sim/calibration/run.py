"""Running the calibration cases, and testing all their ranks jointly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from dpzoo.models.errors import InputError
from dpzoo.models.messages import Diagnostic

from .bands import UniformityTest
from .case import CalibrationCase
from .cases import CASES
from .ranks import ReplicateRanks, run_replicate

FULL_REPLICATES = 1000
FAMILYWISE_ERROR_RATE = 0.01  # the probability that correct samplers fail any check of a run
_BATCH_SIZE = 50


@dataclass(frozen=True, eq=False)
class CaseRanks:
    """A case's scaled ranks, with a row per data set and a column per quantity."""

    case: CalibrationCase
    ranks: pd.DataFrame
    unconverged_count: int


class CalibrationResult:
    """The ranks of a run, and a uniformity test of each at the Bonferroni-corrected `level`."""

    def __init__(self, case_ranks: Sequence[CaseRanks]) -> None:
        self.case_ranks = case_ranks
        self.replicates = len(case_ranks[0].ranks)
        self.level = FAMILYWISE_ERROR_RATE / sum(entry.ranks.shape[1] for entry in case_ranks)
        self.uniformity_test = UniformityTest(self.replicates)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """The contents of calibration.csv: a row per case and quantity."""
        rows = [
            {
                "case": entry.case.name,
                "planted": bool(entry.case.misspecified_priors),
                "quantity": quantity,
                "replicates": self.replicates,
                "unsettled": entry.unconverged_count,
                "not_finite": ranks.isna().sum(),
                "mean_rank": ranks.mean(),
                "p_value": self.uniformity_test.compute_p_value(np.asarray(ranks)),
            }
            for entry in self.case_ranks
            for quantity, ranks in entry.ranks.items()
        ]
        table = pd.DataFrame(rows)
        return table.assign(level=self.level, inside_band=table["p_value"] > self.level)

    @cached_property
    def by_case(self) -> pd.DataFrame:
        """A row per case, with the quantity that has the smallest p-value."""
        groups = self.checks.groupby("case", sort=False)
        table = self.checks.loc[groups["p_value"].idxmin()].reset_index(drop=True)
        is_inside = table["inside_band"]
        result = np.where(
            table["planted"],
            np.where(is_inside, "missed", "caught"),
            np.where(is_inside, "pass", "FAIL"),
        )
        table = table.assign(checks=groups.size().to_numpy(), result=result)
        table = table.rename(columns={"quantity": "worst"})
        return table[["case", "checks", "unsettled", "worst", "p_value", "result"]]

    @property
    def passed(self) -> bool:
        """No sampler failed and, with `FULL_REPLICATES`, every injected error was detected."""
        failures = ["FAIL", "missed"] if self.replicates >= FULL_REPLICATES else ["FAIL"]
        return not self.by_case["result"].isin(failures).any()

    @property
    def summary(self) -> Diagnostic:
        """The overall result. Its counts of checks exclude the cases with injected errors."""
        checks = self.checks[~self.checks["planted"]]
        results = self.by_case["result"]
        fields = {
            "passed": self.passed,
            "pass_count": checks["inside_band"].sum(),
            "check_count": len(checks),
            "non_finite_count": checks["not_finite"].gt(0).sum(),
            "detected_count": results.eq("caught").sum(),
            "injected_count": results.isin(["caught", "missed"]).sum(),
            "replicates": self.replicates,
            "full_replicates": FULL_REPLICATES,
            "error_rate": FAMILYWISE_ERROR_RATE,
        }
        return Diagnostic("note" if self.passed else "error", "calibration.summary", fields)


def select_cases(substrings: Sequence[str] | None) -> Sequence[CalibrationCase]:
    """Select the cases whose names contain any of `substrings`, ignoring case; by default, all."""
    if not substrings:
        return CASES
    for substring in substrings:
        if not any(substring.lower() in case.name.lower() for case in CASES):
            names = "\n  ".join(case.name for case in CASES)
            raise InputError(
                f"no case's name contains {substring!r}; the cases are\n  {names}",
                code="unknown_calibration_case",
            )
    return [
        case
        for case in CASES
        if any(substring.lower() in case.name.lower() for substring in substrings)
    ]


def run_calibration(
    cases: Sequence[CalibrationCase] = CASES,
    replicates: int = FULL_REPLICATES,
    seed: int = 1,
    workers: int | None = None,
    on_batch: Callable[[int], object] = lambda replicate_count: None,
) -> CalibrationResult:
    """Calibrate `cases`, on every core by default. The result does not depend on `workers`.

    `on_batch` is called with the number of replicates in each completed batch.
    """
    case_by_sampler = {
        (type(case.observations), bool(case.design.options["fixed"])): case for case in cases
    }
    for case in case_by_sampler.values():
        run_replicate(case, seed, 0)  # compile each sampler once, not in every worker
    batches = list(batched(range(replicates), _BATCH_SIZE, strict=False))
    tasks = (delayed(_run_batch)(case, seed, batch) for case in cases for batch in batches)
    results: list[ReplicateRanks] = []
    for batch_results in Parallel(workers or -1, return_as="generator")(tasks):
        results += batch_results
        on_batch(len(batch_results))
    results_by_case = batched(results, replicates, strict=True)
    return CalibrationResult(list(map(_collect_ranks, cases, results_by_case, strict=True)))


def _run_batch(case: CalibrationCase, seed: int, indices: Sequence[int]) -> list[ReplicateRanks]:
    return [run_replicate(case, seed, index) for index in indices]


def _collect_ranks(case: CalibrationCase, results: Sequence[ReplicateRanks]) -> CaseRanks:
    ranks = pd.DataFrame([result.ranks for result in results])
    return CaseRanks(case, ranks, sum(not result.converged for result in results))
