"""A design's gain and cost, beside the designs that borrow nothing."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.number_format import round_relative
from dpzoo.models.trial_design.assurance import EffectDistribution
from dpzoo.models.trial_design.design import TrialDesign
from dpzoo.models.trial_design.specification import require_scalar
from dpzoo.models.trial_design.type1_error import compute_type1_curve, find_plausible_range

# The rows of the table of designs.
PLANNED = "this design"
SAME_SIZE = "no borrowing"
RESIZED = "no borrowing, resized"
EQUAL_ARMS = "no borrowing, equal arms"

_MAX_TARGET = 0.999999
_CURVE_SIZE = 81


@dataclass(eq=False)
class DesignAssessment:
    """A design under its planning assumptions. `true_c` and `control_range` are None with one arm.

    `target` is ("power" or "assurance", its value), which the resized designs must also reach.
    """

    design: TrialDesign
    true_t: float
    true_c: float | None
    control_range: tuple[float, float] | None
    effect: EffectDistribution | None
    target: tuple[str, float]

    @cached_property
    def designs(self) -> dict[str, TrialDesign]:
        """The planned design and, if it borrows, those of its alternatives that exist."""
        designs = {PLANNED: self.design}
        if not self.design.is_borrowing:
            return designs
        reference = designs[SAME_SIZE] = self.design.remove_borrowing()
        allocations = {RESIZED: reference}
        if reference.n_c not in (0, reference.n_t):
            allocations[EQUAL_ARMS] = reference.replace(n_t=1, n_c=1)
        for name, design in allocations.items():
            with suppress(InputError):  # no size reaches the target
                designs[name] = self.resize_design(design)
        return designs

    def resize_design(self, design: TrialDesign) -> TrialDesign:
        name, value = self.target
        if name == "power":
            return design.find_sample_size(value, self.true_t, self.true_c)
        return design.find_sample_size(assurance=value, effect=self.effect, true_c=self.true_c)

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = {name: self._summarize_design(design) for name, design in self.designs.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("design")

    def count_saved_patients(self, name: str = RESIZED) -> int | None:
        if name not in self.designs:
            return None
        return int(self.table.loc[name, "patients"] - self.table.loc[PLANNED, "patients"])

    @property
    def plotted_designs(self) -> dict[str, TrialDesign]:
        return {name: self.designs[name] for name in (PLANNED, SAME_SIZE) if name in self.designs}

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The probability of success of `plotted_designs` along each `curve`.

        "power" varies the treated value. "type I error" and "power under drift" vary the control
        value, at a difference of the margin and of the planned effect.
        """
        frames = []
        for name, design in self.plotted_designs.items():
            points: dict[str, tuple[np.ndarray, Any]] = {
                "power": (self._list_treated_values(), self.true_c)
            }
            if self.control_range:
                grid, _ = compute_type1_curve(design.rule, self._widen_range(), _CURVE_SIZE)
                points["type I error"] = self._shift_values(grid, design.margin)
                points["power under drift"] = self._shift_values(grid, self.difference)
            for curve, (true_t, true_c) in points.items():
                if len(true_t):
                    columns = {"true_t": true_t, "true_c": np.nan if true_c is None else true_c}
                    columns["probability"] = design.compute_power(true_t, true_c)
                    frames.append(pd.DataFrame({"design": name, "curve": curve} | columns))
        return pd.concat(frames, ignore_index=True)

    @property
    def difference(self) -> float:
        return self.true_t - (self.true_c or 0.0)

    @property
    def null_value(self) -> float:
        """The treated value on the null boundary, at the assumed control value."""
        return float(
            np.clip((self.true_c or 0.0) + self.design.margin, *self.design.rule.family.support)
        )

    def _summarize_design(self, design: TrialDesign) -> dict[str, Any]:
        row: dict[str, Any] = {
            "n_t": design.n_t,
            "n_c": design.n_c,
            "patients": design.n_t + design.n_c,
        }
        worst = design.compute_max_type1_error(self.control_range)
        power, error = design.compute_power([self.true_t, self.null_value], self.true_c)
        row |= {"power": power, "type1_error": error, "max_type1_error": worst.error}
        if self.control_range:
            true_t, true_c = self._shift_values(
                np.linspace(*self.control_range, _CURVE_SIZE), self.difference
            )
            powers = design.compute_power(true_t, true_c) if len(true_t) else [np.nan]
            row |= {"worst_true_c": worst.true_c, "min_power": np.min(powers)}
        if self.effect:
            row["assurance"] = design.compute_assurance(self.effect, self.true_c)
        return row

    def _shift_values(self, true_c: np.ndarray, difference: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the treated and control values at this `difference`, where both are possible."""
        true_t = true_c + difference
        clipped = np.clip(true_t, *self.design.rule.family.support)
        is_possible = np.isclose(clipped, true_t, rtol=0, atol=1e-12)
        return clipped[is_possible], true_c[is_possible]

    def _list_treated_values(self) -> np.ndarray:
        values = self.null_value + (self.true_t - self.null_value) * np.linspace(
            -0.3, 1.7, _CURVE_SIZE
        )
        return np.unique(values.clip(*self.design.rule.family.support))

    def _widen_range(self) -> tuple[float, float]:
        """Extend the control range, so that the plots show what happens beyond it."""
        ends = np.array(self.control_range)
        widened = ends + np.array([-0.25, 0.25]) * np.ptp(ends)
        low, high = widened.clip(*self.design.rule.family.support)
        return float(low), float(high)


def assess_design(
    design: TrialDesign,
    true_t: Any = None,
    true_c: Any = None,
    control_range: Any = None,
    effect: EffectDistribution | None = None,
    power: float | None = None,
    assurance: float | None = None,
) -> DesignAssessment:
    """Fill in the assumptions that are not given, and resize `design` if there is a target."""
    prior_c = design.prior_c
    ends = None if control_range is None else design.parse_control_range(control_range)
    if true_c is None and prior_c and (informative := prior_c.informative_part):
        median, upper = informative.find_quantiles(np.array([0.5, 0.84]))
        true_c = round_relative(median, upper - median, 2)
    control = require_scalar("true_c", design.parse_control_values("true_c", true_c))
    true_c = control if prior_c else None
    if true_t is None and effect:
        low, median, high = np.quantile(effect.compute_treated_values(control), [0.16, 0.5, 0.84])
        true_t = round_relative(median, (high - low) / 2 or 1.0, 2)
    true_t = require_scalar("true_t", design.parse_true_values("true_t", true_t))
    design.require_alternative(np.array([true_t]), control, 0.0)
    ends = ends or find_plausible_range(design, control)
    if assurance is not None:
        design = design.find_sample_size(power, true_c=true_c, assurance=assurance, effect=effect)
        target = "assurance", assurance
    elif power is not None:
        design, target = design.find_sample_size(power, true_t, true_c), ("power", power)
    else:
        target = "power", min(design.compute_power(true_t, true_c), _MAX_TARGET)
    return DesignAssessment(design, true_t, true_c, ends, effect, target)
