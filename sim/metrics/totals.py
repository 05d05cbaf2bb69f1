"""Accumulating one scenario's rows, chunk by chunk, into its summary and contrast rows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import measures
from .measures import Columns, Measure, Moments
from .scores import AVERAGED_VARIABLES

type Key = tuple[str, str]  # method, estimand


class ScenarioTotals:
    """`fits` and `unconverged` count by method, and `messages` by column, method and text."""

    def __init__(self, reference: str, decision: Mapping[str, Any]) -> None:
        self.reference, self.decision = reference, decision
        self._keys_beyond_null: set[Key] = set()
        self.fits: Counter[str] = Counter()
        self.unconverged: Counter[str] = Counter()
        self.messages: dict[str, Counter[Key]] = {"failure": Counter(), "warnings": Counter()}
        self._row_counts: Counter[Key] = Counter()
        self._unconverged_counts: Counter[Key] = Counter()
        self._method_moments: dict[Key, Moments] = {}
        self._paired_moments: dict[Key, Moments] = {}

    def add_chunk(self, chunk: Mapping[str, Columns]) -> None:
        """Accumulate each method's rows for one range of replicates."""
        successful_rows = {}
        for method, rows in chunk.items():
            self._count_fits(method, rows)
            for estimand, estimand_rows in group_by_estimand(rows):
                key = method, estimand
                successful_rows[key] = _select_rows(estimand_rows, estimand_rows["failure"] == "")
                if not measures.is_under_null(successful_rows[key], self.decision):
                    self._keys_beyond_null.add(key)
                self._row_counts[key] += len(estimand_rows["replicate"])
                self._unconverged_counts[key] += int(
                    np.count_nonzero(estimand_rows["problems"] != "")
                )
                _accumulate_moments(
                    self._method_moments, key, measures.compute_method_moments(successful_rows[key])
                )
        for (method, estimand), estimand_rows in successful_rows.items():
            reference_rows = successful_rows.get((self.reference, estimand))
            if method != self.reference and reference_rows:
                _, method_indices, reference_indices = np.intersect1d(
                    estimand_rows["replicate"],
                    reference_rows["replicate"],
                    assume_unique=True,
                    return_indices=True,
                )
                paired = measures.compute_paired_moments(
                    _select_rows(estimand_rows, method_indices),
                    _select_rows(reference_rows, reference_indices),
                )
                _accumulate_moments(self._paired_moments, (method, estimand), paired)

    def compute_summary(self) -> Iterator[dict[str, Any]]:
        for key in self._list_reported_keys():
            moments = self._method_moments[key]
            estimates = measures.compute_performance(moments)
            if get_variable_name(key[1]) in AVERAGED_VARIABLES:
                estimates["emp_se"] = Measure()  # the rows hold the units' mean error, not a unit's
            counts = (
                self._row_counts[key],
                self._row_counts[key] - moments.n,
                self._unconverged_counts[key],
            )
            labels = dict(zip(("method", "estimand", *measures.COUNTS), key + counts, strict=True))
            yield labels | _flatten_measures(estimates) | self._describe_power(key)

    def compute_contrasts(self) -> Iterator[dict[str, Any]]:
        reported_keys = self._list_reported_keys()
        for method, estimand in reported_keys:
            paired = self._paired_moments.get((method, estimand))
            if paired and (self.reference, estimand) in reported_keys:
                labels = {"method": method, "reference": self.reference, "estimand": estimand}
                yield (
                    labels
                    | {"pairs": paired.n}
                    | _flatten_measures(measures.compute_contrasts(paired))
                    | self._describe_power((method, estimand))
                )

    def _describe_power(self, key: Key) -> dict[str, str]:
        """Return the `DECISION_COLUMNS`, which are empty where the rule is not applied."""
        values = "", ""
        if not np.isnan(self._method_moments[key].get_mean("hit")):
            power_type = "power" if key in self._keys_beyond_null else measures.TYPE1_ERROR
            values = power_type, measures.describe_decision_rule(self.decision)
        return dict(zip(measures.DECISION_COLUMNS, values, strict=True))

    def _list_reported_keys(self) -> list[Key]:
        """Omit estimands that a method never returns, which have rows only from failed fits."""
        successful_methods = {
            method for (method, _), moments in self._method_moments.items() if moments.n
        }
        return [
            key
            for key, moments in self._method_moments.items()
            if moments.n or key[0] not in successful_methods
        ]

    def _count_fits(self, method: str, rows: Columns) -> None:
        first_rows = np.unique(rows["replicate"], return_index=True)[1]
        self.fits[method] += len(first_rows)
        self.unconverged[method] += int(np.count_nonzero(rows["problems"][first_rows] != ""))
        for column, counts in self.messages.items():
            counts.update((method, text) for text in rows[column][first_rows] if text)


def get_variable_name(estimand: str) -> str:
    """Return the variable name of `estimand`: `pop_mean` for `pop_mean[time]`."""
    return estimand.partition("[")[0]


def group_by_estimand(rows: Columns) -> Iterator[tuple[str, Columns]]:
    for estimand in dict.fromkeys(rows["estimand"]):
        yield estimand, _select_rows(rows, rows["estimand"] == estimand)


def _select_rows(rows: Columns, selector: np.ndarray) -> Columns:
    return {name: column[selector] for name, column in rows.items()}


def _accumulate_moments(moments: dict[Key, Moments], key: Key, increment: Moments) -> None:
    moments[key] = moments[key] + increment if key in moments else increment


def _flatten_measures(estimates: Mapping[str, Measure]) -> dict[str, float]:
    values = [number for measure in estimates.values() for number in measure]
    return dict(zip(measures.add_mcse_columns(tuple(estimates)), values, strict=True))
