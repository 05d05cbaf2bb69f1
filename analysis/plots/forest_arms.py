"""The columns of a forest plot that hold each arm's data: events and sizes, or means and SDs."""

import numpy as np

from dpzoo.models.io.effect_sizes import MEAN_ESTIMATORS
from dpzoo.models.io.table import MEAN_COLUMNS
from dpzoo.models.model import Model
from dpzoo.models.number_format import format_significant

from ..formatting.display import capitalize_first
from ..formatting.names import ComparisonNames
from .scales import replace_minus_signs
from .style import escape_label

_MAX_NAME_LENGTH = 16
_MAX_DISCREPANCY = 0.1  # standard errors; rounding a cluster trial's effective size changes y


class ArmColumns:
    """Formats the arms of `model`. It has no columns if the data are only estimates."""

    def __init__(self, model: Model) -> None:
        self.data, self.event_arms = model.likelihood.data, model.likelihood.arms
        self.mean_suffixes = ("_t", "_c") if _has_arm_means(model) else ()
        self.names = ComparisonNames.from_table(model.table)

    def build_headers(self) -> dict[str, str]:
        titles = [
            escape_label(capitalize_first(name), _MAX_NAME_LENGTH)
            for name in (self.names.treated or "treated", self.names.control or "controls")
        ]
        headers = {}
        for arm, title in zip(self.event_arms, titles, strict=False):
            events_header = f"{title}\nevents" if len(self.event_arms) > 1 else "Events"
            headers[arm.events_column] = f"{events_header}/{arm.size_column.partition('_')[0]}"
        for suffix, title in zip(self.mean_suffixes, titles, strict=False):
            headers |= {f"mean{suffix}": f"{title}\nmean (SD)", f"n{suffix}": "n"}
        return headers

    def format_sums(self, indices: np.ndarray) -> dict[str, str]:
        """Return each arm's events and size, summed over the rows `indices`."""

        def format_sum(column: str) -> str:
            return format_number(self.data[column][indices].sum())

        cells = {f"n{suffix}": format_sum(f"n{suffix}") for suffix in self.mean_suffixes}
        for arm in self.event_arms:
            cells[arm.events_column] = (
                f"{format_sum(arm.events_column)}/{format_sum(arm.size_column)}"
            )
        return cells

    def format_row(self, index: int) -> dict[str, str]:
        cells = self.format_sums(np.array([index]))
        for suffix in self.mean_suffixes:
            mean, sd = (format_number(self.data[name + suffix][index]) for name in ("mean", "sd"))
            cells[f"mean{suffix}"] = f"{mean} ({sd})"
        return cells

    def get_side_labels(self) -> tuple[str, ...]:
        """Return neutral labels, since the data do not say whether a high value is desirable."""
        if self.names.treated:
            return f"Lower with {self.names.treated}", f"Higher with {self.names.treated}"
        has_two_arms = len(self.event_arms) > 1 or self.mean_suffixes
        return ("Lower if treated", "Higher if treated") if has_two_arms else ()


def _has_arm_means(model: Model) -> bool:
    """Whether the table has arm means that give its estimates, which a user may have edited."""
    data, estimate = model.likelihood.data, MEAN_ESTIMATORS.get(model.table.measure or "")
    names = (*MEAN_COLUMNS, "y", "se")
    if not (estimate and all(name in data and data[name].dtype.kind in "if" for name in names)):
        return False
    with np.errstate(all="ignore"):
        y, _ = estimate(*(data[name] for name in MEAN_COLUMNS))
    return bool((np.abs(y - data["y"]) <= _MAX_DISCREPANCY * data["se"]).all())


def format_number(value: float) -> str:
    return replace_minus_signs(format_significant(value, 4, ","))
