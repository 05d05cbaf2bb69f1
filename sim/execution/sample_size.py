"""Searching for the smallest n that gives a target power, for each design, method and estimand.

The search doubles n, with a pilot number of replicates, until the target is reached. It then runs
all the study's replicates at the sizes on either side of the crossing.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError, raise_input_errors
from dpzoo.models.messages import Option

from ..config.study import Study, StudyLike, load_study_config, override_data
from ..generators.design import MAX_UNITS
from ..identity import compute_digest
from ..metrics.measures import TYPE1_ERROR, Moments, describe_decision_rule, is_under_null
from ..metrics.totals import get_variable_name, group_by_estimand
from ..storage.results import Results, read_cell
from .power import PowerCurve, SizeEstimate
from .runner import Runner

PILOT_REPLICATES = 100
STEPS_PER_DOUBLING = 4
NO_EFFECT = "the true value is not beyond the null"
WRONG_DIRECTION = (
    'the true value is on the other side of the null; set direction = "{}" in [decision]'
)

type PowerPoint = dict[str, Any]


@dataclass(frozen=True)
class SampleSizes:
    """The result of a sample-size search.

    Attributes
    ----------
    sizes : pandas.DataFrame
        For each design, method and estimand: `n`, its 95% Monte Carlo interval (`n_lower`,
        `n_upper`) and a `note`. A size above `max_n` is missing.
    powers : pandas.DataFrame
        Every simulated point of the power curves, with `power` and `power_mcse`.
    power : float
        The target power.
    max_n : int
        The largest size that the search could try.
    results : Results
        The underlying simulation results.
    all_sizes, all_powers : pandas.DataFrame
        `sizes` and `powers` including the rows of `mu0`, which those omit by default.
    """

    sizes: pd.DataFrame
    powers: pd.DataFrame
    power: float
    max_n: int
    results: Results
    all_sizes: pd.DataFrame
    all_powers: pd.DataFrame


def build_size_grid_study(source: StudyLike, power: float, min_n: int, max_n: int) -> Study:
    """Return the study with its `n` replaced by the geometric grid of candidate sizes."""
    errors = []
    if not 0 < power < 1:
        errors.append(f"power must lie between 0 and 1, such as 0.8, not {power:g}")
    if not 1 <= min_n < max_n <= MAX_UNITS:
        errors.append(
            f"{Option('min_n', min_n)} must be at least 1 and less than {Option('max_n', max_n)}, "
            f"which must be at most {MAX_UNITS:,}"
        )
    raise_input_errors("cannot search for a sample size", errors, code="invalid_size_search")
    steps = np.arange(np.log2(max_n / min_n) * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING
    sizes = sorted({*np.rint(min_n * 2**steps).astype(int).tolist(), max_n})
    return Study(**override_data(load_study_config(source), {"n": sizes}))


class SampleSizeSearch:
    """The state of a search over the candidate sizes of a study from `build_size_grid_study`."""

    def __init__(self, study: Study, runner: Runner, results: Results, power: float) -> None:
        self.study, self.runner, self.results, self.power = study, runner, results, power
        self.sizes: list[int] = study.settings.data["n"]
        self.pilot_replicates = min(PILOT_REPLICATES, study.replicates)
        designs: dict[str, dict[int, int]] = defaultdict(dict)
        for index, scenario in enumerate(study.scenarios):
            designs[compute_digest(scenario.values | {"n": 0})][scenario.values["n"]] = index
        self._designs = list(designs.values())  # each maps n to a scenario index
        self._replicates: dict[int, dict[str, int]] = defaultdict(dict)
        self._points: dict[tuple[int, str], list[PowerPoint]] = {}

    def find_sizes(self, details: bool = False) -> SampleSizes:
        """Run the search. `mu0` is included with `details`, or if `estimands` names it."""
        while requested := self._plan_next_round():
            sizes = sorted({self.study.scenarios[index].values["n"] for index in requested})
            title = f"n = {sizes[0]}" + (f" to {sizes[-1]}" if len(sizes) > 1 else "")
            self.runner.run_missing_fits(self.study, requested, title)
            for index, counts in requested.items():
                self._replicates[index] |= counts
                for method, count in counts.items():
                    self._points[index, method] = list(self._read_points(index, method, count))
        curves = [
            points
            for design in self._designs
            for method in self.study.methods
            for points in self._list_curves(design, method)
        ]
        if not curves:
            failure = "".join(f": {text}" for text in self.results.failures["failure"][:1])
            raise InputError(
                f"no fit gave a probability for the decision rule{failure}",
                code="no_decision_probability",
            )
        sizes = pd.DataFrame(map(self._summarize_curve, curves))
        powers = pd.DataFrame([point for points in curves for point in points])
        integer_dtypes = dict.fromkeys(("n", "n_lower", "n_upper"), "Int64")
        tables = [
            sizes.astype(integer_dtypes),
            powers.drop(columns=["hits", "trials", "unreachable_reason"]),
        ]
        includes_mu0 = details or "mu0" in (self.study.settings.estimands or ())
        sizes, powers = tables if includes_mu0 else map(_drop_mu0, tables)
        return SampleSizes(sizes, powers, self.power, self.sizes[-1], self.results, *tables)

    def _plan_next_round(self) -> dict[int, dict[str, int]]:
        requested: dict[int, dict[str, int]] = defaultdict(dict)
        for design in self._designs:
            for method in self.study.methods:
                for n, count in self._request_replicates(design, method):
                    index = design[n]
                    if count > (self._replicates[index] | requested.get(index, {})).get(method, 0):
                        requested[index][method] = count
        return requested

    def _request_replicates(self, design: dict[int, int], method: str) -> Iterator[tuple[int, int]]:
        """Yield the (size, replicate count) pairs that the method's power curves need next."""
        simulated_sizes = [n for n, index in design.items() if method in self._replicates[index]]
        doubled_index = bisect_left(self.sizes, 2 * max(simulated_sizes, default=0))
        next_pilot = self.sizes[min(doubled_index, len(self.sizes) - 1)], self.pilot_replicates
        curves, max_n = self._list_curves(design, method), self.sizes[-1]
        if not curves:
            yield next_pilot
        for curve in (
            _build_curve(points) for points in curves if not points[0]["unreachable_reason"]
        ):
            crossing = curve.find_crossing(self.power)
            if crossing is None and (
                max(simulated_sizes) < max_n or curve.is_below_target(self.power)
            ):
                yield next_pilot
            else:
                size_index = bisect_left(
                    self.sizes, curve.estimate_size(self.power, max_n).n or max_n
                )
                yield from (
                    (n, self.study.replicates)
                    for n in self.sizes[max(size_index - 2, 0) : size_index + 2]
                )

    def _list_curves(self, design: dict[int, int], method: str) -> list[list[PowerPoint]]:
        """Return the points of each estimand's power curve, the contrast first.

        Intercepts are omitted unless there is no other estimand: a study is not sized by one.
        """
        curves = defaultdict(list)
        for index in design.values():
            for point in self._points.get((index, method), ()):
                curves[point["estimand"]].append(point)
        names = [name for name in curves if not name.endswith("[intercept]")] or curves
        return [curves[name] for name in sorted(names, key=lambda name: name != "contrast")]

    def _read_points(self, index: int, method: str, count: int) -> Iterator[PowerPoint]:
        decision = self.study.decision
        rule = decision.model_dump()
        cell = self.study.compute_cell_key(self.study.scenarios[index], method)
        rows = read_cell(self.runner.store, cell, range(count), rule)
        for estimand, estimand_rows in group_by_estimand(rows):
            decided = ~np.isnan(estimand_rows["hit"])
            if not decided.any():
                continue
            decided_rows = {name: column[decided] for name, column in estimand_rows.items()}
            hits, effect = decided_rows["hit"], decided_rows["truth"] - decision.null
            power = Moments.from_series(hit=hits).estimate_proportion("hit")
            yield self.results.get_scenario_labels(index) | {
                "method": method,
                "estimand": estimand,
                "replicates": len(decided),
                "failed": int(np.count_nonzero(estimand_rows["failure"] != "")),
                "unconverged": int(np.count_nonzero(estimand_rows["problems"] != "")),
                "power": power.value,
                "power_mcse": power.mcse,
                "power_type": TYPE1_ERROR if is_under_null(decided_rows, rule) else "power",
                "decision_rule": describe_decision_rule(rule),
                "hits": hits.sum(),
                "trials": len(hits),
                "unreachable_reason": _explain_unreachable_power(effect, decision.direction),
            }

    def _summarize_curve(self, points: list[PowerPoint]) -> dict[str, Any]:
        last, max_n = points[-1], self.sizes[-1]
        size, note = SizeEstimate(None, None, None), points[0]["unreachable_reason"]
        if not note:
            size = _build_curve(points).estimate_size(self.power, max_n)
            if size.n is None:
                note = (
                    f"no n up to {max_n} is enough: the power at n = {last['n']} is "
                    f"{last['power']:.2f} (MCSE {last['power_mcse']:.2f})"
                )
            elif size.n == self.sizes[0]:
                note = "the smallest n tried is enough"
        label_keys = [key for key in self.results.data_keys if key != "n"] + ["method", "estimand"]
        estimate = {"n": size.n, "n_lower": size.lower, "n_upper": size.upper, "note": note}
        return (
            {key: last[key] for key in label_keys}
            | estimate
            | {"decision_rule": last["decision_rule"]}
        )


def _drop_mu0(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows of `mu0`, except for a method that has no other estimand."""
    is_mu0 = table["estimand"].map(get_variable_name) == "mu0"
    has_other_estimand = table["method"].isin(table.loc[~is_mu0, "method"])
    return table[~(is_mu0 & has_other_estimand)].reset_index(drop=True)


def _explain_unreachable_power(effect: np.ndarray, direction: str) -> str:
    """Return why no n can reach the power, or "". `effect` is the truth minus the null."""
    if np.all(effect == 0):
        return NO_EFFECT
    if direction == "greater" and np.all(effect <= 0):
        return WRONG_DIRECTION.format("less")
    return WRONG_DIRECTION.format("greater") if direction == "less" and np.all(effect >= 0) else ""


def _build_curve(points: list[PowerPoint]) -> PowerCurve:
    return PowerCurve(
        *(np.array([point[key] for point in points]) for key in ("n", "hits", "trials"))
    )
