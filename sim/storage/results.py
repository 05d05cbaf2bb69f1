"""A study's results, read from its directory in chunks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError, suggest_name

from ..arguments import parse_path
from ..config.scenarios import format_label, format_setting
from ..identity import to_json_value
from ..metrics import measures
from ..metrics.measures import Columns
from ..metrics.scores import AVERAGED_VARIABLES
from ..metrics.totals import ScenarioTotals, get_variable_name
from .store import Store, is_legacy_record

CHUNK_SIZE = 5000  # replicates held in memory at once
# The decision rule is not applied to these variables.
UNTESTED_VARIABLES = ("pop_sd", "tau_within", "theta_new", *AVERAGED_VARIABLES)


class Results:
    """The results of a simulation study. Tables are computed from the stored rows on first use.

    Attributes
    ----------
    summary : pandas.DataFrame
        For each scenario, method and estimand: the counts `replicates`, `failed` and
        `unconverged`, and the measures `bias`, `emp_se`, `rmse`, `post_sd`, `post_var`, `alci`,
        `coverage` and `power`, each with its Monte Carlo standard error in `*_mcse`.
        `power_type` is "power" or "type I error", and `decision_rule` states the rule.
    contrasts : pandas.DataFrame
        Each method against the reference: `pairs`, `var_ratio`, `alci_ratio`, `rmse_ratio`,
        `coverage_diff`, `power_diff` and `ordering`, with `*_mcse`, `power_type` and
        `decision_rule`.
    fits : pandas.DataFrame
        For each method, the counts `fits`, `failed`, `unconverged` and `warned`.
    failures, warnings : pandas.DataFrame
        The number of fits of each method with each message.
    scenarios : list of dict
        The `[data]` values of each scenario.
    methods : list of str
        The names of the methods.
    """

    def __init__(self, store: Store, record: Mapping[str, Any]) -> None:
        self.store, self.record = store, record
        self.config: Mapping[str, Any] = record["study"]
        self.scenarios: list[dict[str, Any]] = [
            scenario["values"] for scenario in record["scenarios"]
        ]
        self.methods: list[str] = list(self.config["methods"])
        self.data_keys: list[str] = list(self.scenarios[0])

    @property
    def directory(self) -> Path:
        return self.store.directory

    @cached_property
    def varying_keys(self) -> list[str]:
        """The `[data]` keys that differ between scenarios."""
        return [
            key
            for key in self.data_keys
            if len({format_setting(scenario[key]) for scenario in self.scenarios}) > 1
        ]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each scenario, method and estimand."""
        return self._build_table(ScenarioTotals.compute_summary, list(measures.SUMMARY_COLUMNS))

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Each method against the reference method, on the data sets that both could fit."""
        label_columns = ["method", "reference", "estimand", "pairs"]
        return self._build_table(
            ScenarioTotals.compute_contrasts,
            [
                *label_columns,
                *measures.add_mcse_columns(measures.CONTRASTS),
                *measures.DECISION_COLUMNS,
            ],
        )

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The number of failed fits by method and message, the most frequent first."""
        return self._count_messages("failure")

    @cached_property
    def warnings(self) -> pd.DataFrame:
        """The number of successful fits by method and warning, the most frequent first."""
        return self._count_messages("warnings")

    def _count_messages(self, column: str) -> pd.DataFrame:
        message_counts: Counter[tuple[str, str]] = Counter()
        for totals in self._totals:
            message_counts.update(totals.messages[column])
        counts = [(*key, count) for key, count in message_counts.most_common()]
        return pd.DataFrame(counts, columns=["method", column, "fits"])

    @cached_property
    def fits(self) -> pd.DataFrame:
        """For each method, the numbers of stored, failed, unconverged and warned fits."""
        failed, warned = (
            table.groupby("method")["fits"].sum() for table in (self.failures, self.warnings)
        )
        counts = {
            "fits": [
                sum(totals.fits[method] for totals in self._totals) for method in self.methods
            ],
            "failed": [failed.get(method, 0) for method in self.methods],
            "unconverged": [
                sum(totals.unconverged[method] for totals in self._totals)
                for method in self.methods
            ],
            "warned": [warned.get(method, 0) for method in self.methods],
        }
        return pd.DataFrame({"method": self.methods} | counts)

    def rows(self, **where: Any) -> pd.DataFrame:
        """Return the scores of each replicate, method and estimand.

        Parameters
        ----------
        **where
            `[data]` values that select scenarios, such as `n=20`. By default, all scenarios.

        Returns
        -------
        pandas.DataFrame
            The scenario's values, `method`, `replicate`, `estimand`, `truth`, `estimate`,
            `squared_error`, `post_sd`, `post_var`, `lower`, `upper`, `covered`, `p_greater`,
            `p_less`, `p_below_truth`, `failure`, `problems`, `warnings` and `hit`.
        """
        indices = find_matching_scenarios(self.scenarios, to_json_value(where))
        return pd.concat(
            [rows for i in indices for rows in self.iterate_scenario_rows(i)], ignore_index=True
        )

    def iterate_scenario_rows(self, index: int) -> Iterator[pd.DataFrame]:
        """Yield the rows of scenario `index`, `CHUNK_SIZE` replicates at a time."""
        values = self.get_scenario_labels(index)
        string_dtypes = {key: "str" for key, value in values.items() if isinstance(value, str)}
        string_dtypes |= dict.fromkeys(
            ("method", "estimand", "failure", "problems", "warnings"), "str"
        )
        for chunk in self._read_chunks(index):
            frames = [
                pd.DataFrame(values | {"method": method} | dict(columns))
                for method, columns in chunk.items()
            ]
            yield pd.concat(frames, ignore_index=True).astype(string_dtypes)

    def get_scenario_labels(self, index: int) -> dict[str, Any]:
        """Return a scenario's values as table entries. A key with non-numeric values is text."""
        values = self.scenarios[index]
        return {
            key: self._numeric_types[key](value)
            if key in self._numeric_types
            else format_setting(value)
            for key, value in values.items()
        }

    @cached_property
    def _numeric_types(self) -> dict[str, type]:
        types_by_key = {
            key: {type(scenario[key]) for scenario in self.scenarios} for key in self.data_keys
        }
        return {
            key: float if len(types) > 1 else types.pop()
            for key, types in types_by_key.items()
            if types <= {int, float} or types == {bool}
        }

    def _read_chunks(self, index: int) -> Iterator[dict[str, Columns]]:
        cells, total = self.record["scenarios"][index]["cells"], self.config["replicates"]
        for start in range(0, total, CHUNK_SIZE):
            replicates = range(start, min(start + CHUNK_SIZE, total))
            yield {
                method: read_cell(self.store, cell, replicates, self.config["decision"])
                for method, cell in cells.items()
            }

    @cached_property
    def _totals(self) -> list[ScenarioTotals]:
        scenario_totals = [
            ScenarioTotals(self.config["reference"], self.config["decision"])
            for _ in self.scenarios
        ]
        for index, totals in enumerate(scenario_totals):
            for chunk in self._read_chunks(index):
                totals.add_chunk(chunk)
        return scenario_totals

    def _build_table(
        self, get_rows: Callable[[ScenarioTotals], Iterable[Any]], columns: list[str]
    ) -> pd.DataFrame:
        rows = [
            self.get_scenario_labels(i) | row
            for i, totals in enumerate(self._totals)
            for row in get_rows(totals)
        ]
        return pd.DataFrame(rows, columns=[*self.data_keys, *columns])


def open_results(folder: Path | str) -> Results:
    """Open the results of the study last run in a directory, even if it is incomplete.

    Parameters
    ----------
    folder : str or Path
        The study's output directory, or `history/N` within it for an earlier version of the study.

    Returns
    -------
    Results
        The tables `summary`, `contrasts`, `fits`, `failures` and `warnings`, and `rows()`.
    """
    path = parse_path("folder", folder).resolve()
    archived = path.parent.name == "history" and not (path / "rows").exists()
    record = Store(folder).read_record()
    store = Store(path.parents[1] if archived else folder, is_legacy=is_legacy_record(record))
    return Results(store, record)


def read_cell(store: Store, cell: str, replicates: range, decision: Mapping[str, Any]) -> Columns:
    """Return one method's rows for one scenario, with the decision rule's result in `hit`."""
    table = store.read_rows(cell, replicates)
    rows = {name: table[name].to_numpy() for name in table.column_names}
    hit = measures.apply_decision_rule(rows, decision["direction"], decision["threshold"])
    untested_estimands = [
        name for name in set(rows["estimand"]) if get_variable_name(name) in UNTESTED_VARIABLES
    ]
    return rows | {"hit": np.where(np.isin(rows["estimand"], untested_estimands), np.nan, hit)}


def find_matching_scenarios(scenarios: list[dict[str, Any]], where: Mapping[str, Any]) -> list[int]:
    """Return the indices of the scenarios that have all the values in `where`."""
    for key, value in where.items():
        if key not in scenarios[0]:
            raise InputError(
                f"the study's data have no key {key!r}; {suggest_name(key, scenarios[0])}",
                code="unknown_data_key",
            )
        if all(scenario[key] != value for scenario in scenarios):
            levels = ", ".join(
                dict.fromkeys(format_setting(scenario[key]) for scenario in scenarios)
            )
            raise InputError(
                f"no scenario has {key}={format_setting(value)}; choose from {levels}",
                code="no_matching_scenario",
            )
    indices = [
        i
        for i, scenario in enumerate(scenarios)
        if all(scenario[key] == value for key, value in where.items())
    ]
    if not indices:
        raise InputError(
            f"no scenario has {format_label(where)} together", code="no_matching_scenario"
        )
    return indices
