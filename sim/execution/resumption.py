"""Deciding which stored rows a run reuses, and logging the reason for any that it recomputes."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dpzoo.models.messages import Diagnostic

from ..config.scenarios import Scenario
from ..config.study import Study
from ..fingerprints import has_explicit_version
from ..identity import compute_digest
from ..storage.parts import DamagedPartError, list_rows, read_part
from ..storage.store import build_record, is_legacy_record
from .runner import Runner
from .verification import Mismatch, find_mismatch, select_replicates

type Record = Mapping[str, Any]  # the contents of a study.json

_DPZOO_VERSION = "the version of dpzoo"
_METHOD_FINGERPRINT = "the method's source code, its `version` or a value that it uses"
_GENERATOR_FINGERPRINT = "the generator's source code, its `version` or a value that it uses"
_logger = logging.getLogger(__name__)


def resume_study(study: Study, runner: Runner) -> Study:
    """Return `study` with each method's cells set to those whose stored rows are still valid."""
    earlier_records = list(filter(_is_complete, runner.store.list_records()))
    record = build_record(study, {})
    revisions: dict[str, int] = {}
    methods_by_reason = defaultdict(list)
    for method in study.methods:
        resumption = _MethodResumption(study, method, runner, record, earlier_records)
        revisions[method], replay_reason = resumption.select_revision()
        migration_reason = resumption.migrate_legacy_rows(revisions[method])
        reason = replay_reason or migration_reason or resumption.explain_change(revisions[method])
        if reason:
            methods_by_reason[reason].append(method)
    for reason, methods in methods_by_reason.items():
        _logger.warning(_create_warning("recomputing", methods=", ".join(methods), reason=reason))
    return study.select_revisions(revisions)


class _MethodResumption:
    """The stored rows of one method. `earlier_records` are ordered newest first."""

    def __init__(
        self,
        study: Study,
        method: str,
        runner: Runner,
        record: Record,
        earlier_records: Sequence[Record],
    ) -> None:
        self.study, self.method, self.runner, self.store = study, method, runner, runner.store
        self.inputs = _list_inputs(record, method)
        self.records = [
            earlier for earlier in earlier_records if method in earlier["study"]["methods"]
        ]
        functions = {
            _METHOD_FINGERPRINT: study.methods[method].function,
            _GENERATOR_FINGERPRINT: study.settings.generator,
        }
        self.user_functions = {
            key: function for key, function in functions.items() if function is not None
        }
        self.unversioned = {
            key
            for key, function in self.user_functions.items()
            if not has_explicit_version(function)
        }

    def select_revision(self) -> tuple[int, Diagnostic | None]:
        """Return the newest revision that replay confirms, or else an empty one and the reason.

        One mismatch rejects the revision in every scenario, since the function has changed.
        """
        if not self.unversioned:
            return 0, None
        revisions = self._list_stored_revisions()
        reason = None
        for revision in reversed(revisions):
            cells = self._list_cells(revision)
            for _, cell in cells:
                self.store.quarantine_damaged_parts(cell)
            sample = (
                replicate
                for scenario, cell in cells
                for replicate in select_replicates(scenario, self.store.list_parts(cell))
            )
            mismatch = find_mismatch(self.study, self.method, self.runner, sample)
            if mismatch is None:
                return revision, None
            if not mismatch.is_deterministic and self.unversioned != self.user_functions.keys():
                return revision, None
            reason = reason or _explain_mismatch(mismatch)
            if not mismatch.is_deterministic:
                break
        return max(revisions, default=-1) + 1, reason

    def migrate_legacy_rows(self, revision: int) -> Diagnostic | None:
        """Copy the rows of formats 1 and 2 that replay confirms. Return why any are rejected."""
        if revision > 0:  # replay has already shown that the function changed
            return None
        reason = None
        for record in filter(self._is_migratable, self.records):
            pending = [
                (scenario, cell, self._list_needed_parts(legacy_cell, cell))
                for scenario, cell, legacy_cell in self._pair_cells(record, revision)
            ]
            sample = (
                replicate
                for scenario, _, parts in pending
                for replicate in select_replicates(scenario, parts, is_legacy=True)
            )
            if mismatch := find_mismatch(self.study, self.method, self.runner, sample):
                reason = reason or _create_warning(
                    "legacy_mismatch",
                    version=record["versions"]["dpzoo"],
                    mismatch=_explain_mismatch(mismatch),
                )
                continue
            for _, cell, parts in pending:
                for replicates, file in parts:
                    rows = list_rows(read_part(file, replicates, is_legacy=True))
                    self.store.write_part(cell, replicates, rows)
                    reason = None
        return reason

    def explain_change(self, revision: int) -> Diagnostic | None:
        """Name the changed inputs, if the last run stored replicates that this run lacks."""
        if not self.records:
            return None
        record = self.records[0]
        if not any(
            _has_overlap(replicates, self.store.list_missing_ranges(cell, self.study.replicates))
            for _, cell, earlier_cell in self._pair_cells(record, revision)
            if cell != earlier_cell
            for replicates, _ in self.store.list_parts(earlier_cell)
        ):
            return None
        changes = self._list_changes(record)
        if is_legacy_record(record):
            changes = [key for key in changes if key not in self.unversioned] or changes
        if changes:
            return _create_warning("inputs_changed", inputs="; and in ".join(changes))
        return _create_warning("rows_unmatched")

    def _is_migratable(self, record: Record) -> bool:
        """Legacy fingerprints hash bytecode, so they cannot be compared with current ones.

        Once a current record has another fingerprint, the source is known to have been edited.
        """
        if not is_legacy_record(record):
            return False
        changes = set(self._list_changes(record)) - {_DPZOO_VERSION}
        current_records = [other for other in self.records if not is_legacy_record(other)]
        was_edited = any(
            self.unversioned.intersection(self._list_changes(other)) for other in current_records
        )
        return changes <= self.unversioned and not was_edited

    def _list_changes(self, record: Record) -> list[str]:
        earlier = _list_inputs(record, self.method)
        return [
            key
            for key, value in self.inputs.items()
            if compute_digest(value) != compute_digest(earlier[key])
        ]

    def _list_needed_parts(self, legacy_cell: str, cell: str) -> list[tuple[range, Path]]:
        self.store.quarantine_damaged_parts(cell)
        gaps, parts = self.store.list_missing_ranges(cell, self.study.replicates), []
        for replicates, file in self.store.list_parts(legacy_cell):
            if _has_overlap(replicates, gaps):
                try:
                    read_part(file, replicates, is_legacy=True)
                    parts.append((replicates, file))
                except DamagedPartError as error:
                    _logger.warning(
                        _create_warning("legacy_part_damaged", file=file, problem=error.problem)
                    )
        return parts

    def _list_cells(self, revision: int) -> list[tuple[Scenario, str]]:
        study = self.study.select_revisions({self.method: revision})
        return [
            (scenario, study.compute_cell_key(scenario, self.method))
            for scenario in study.scenarios
        ]

    def _list_stored_revisions(self) -> list[int]:
        """Each revision came with a record, but may have no rows in this study's scenarios."""
        revisions: list[int] = []
        revision = 0
        while revision <= len(self.records) or revision - 1 in revisions:
            if any(self.store.has_cell(cell) for _, cell in self._list_cells(revision)):
                revisions.append(revision)
            revision += 1
        return revisions

    def _pair_cells(self, record: Record, revision: int) -> list[tuple[Scenario, str, str]]:
        """Return each scenario that `record` also has, with its cell now and in `record`."""
        earlier = {
            compute_digest(scenario["values"]): scenario["cells"][self.method]
            for scenario in record["scenarios"]
        }
        return [
            (scenario, cell, earlier[key])
            for scenario, cell in self._list_cells(revision)
            if (key := compute_digest(scenario.values)) in earlier
        ]


def _list_inputs(record: Record, method: str) -> dict[str, Any]:
    """Return what the rows of `method` depend on, keyed by the phrase that messages use."""
    config = record["study"]
    settings, generator = dict(config["methods"][method]), dict(config["generator"] or {})
    fingerprints = {
        _METHOD_FINGERPRINT: settings.pop("version", None),
        _GENERATOR_FINGERPRINT: generator.pop("version", None),
    }
    return fingerprints | {
        "the method's settings or function": settings,
        "`generator`": generator,
        "`estimands`": sorted(config["estimands"] or ()),
        "`contrast`": config.get("contrast", {}),
        "`null`": config["decision"]["null"],
        **{f"`{key}`": config[key] for key in ("model", "seed", "interval")},
        _DPZOO_VERSION: record["versions"]["dpzoo"],
    }


def _is_complete(record: Record) -> bool:
    """Whether `record` has the keys that are read here. One that was edited by hand may not."""
    try:
        return all(
            _list_inputs(record, method)
            and all(
                "values" in scenario and method in scenario["cells"]
                for scenario in record["scenarios"]
            )
            for method in record["study"]["methods"]
        )
    except KeyError, TypeError, ValueError:
        return False


def _has_overlap(replicates: range, gaps: Sequence[range]) -> bool:
    return any(replicates.start < gap.stop and gap.start < replicates.stop for gap in gaps)


def _explain_mismatch(mismatch: Mismatch) -> Diagnostic:
    name = "replay_mismatch" if mismatch.is_deterministic else "nondeterministic"
    return _create_warning(name, location=mismatch.describe_location())


def _create_warning(name: str, **fields: Any) -> Diagnostic:
    return Diagnostic("warning", f"outputs.{name}", fields)
