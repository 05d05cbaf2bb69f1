"""The names of a table's outcome and arms, for titles and headlines."""

from typing import NamedTuple

from dpzoo.models.io import Table

from .display import capitalize_first

_MIN_ARM_NAME_LENGTH = 3  # "1" or "t" identifies an arm's columns, but does not name a treatment


class ComparisonNames(NamedTuple):
    """Each is empty if the table does not give it."""

    outcome: str = ""
    treated: str = ""
    control: str = ""

    @classmethod
    def from_table(cls, table: Table) -> ComparisonNames:
        schema = table.schema or {}
        names = cls(**schema.get("names", {}))
        if table.model == "longitudinal":  # its arms are a fixed term, which the results name
            column = schema.get("roles", {}).get("y", "y")
            names = cls(names.outcome or ("" if column.lower() == "y" else column))
        elif max(len(names.treated), len(names.control)) < _MIN_ARM_NAME_LENGTH:
            names = cls(names.outcome)
        return names._replace(**schema.get("labels", {}))

    @property
    def comparison(self) -> str:
        """For example, "aspirin versus placebo"."""
        if not (self.treated or self.control):
            return ""
        return f"{self.treated or 'treatment'} versus {self.control or 'control'}"

    @property
    def title(self) -> str:
        """For example, "Death: aspirin versus placebo"."""
        return capitalize_first(": ".join(filter(None, [self.outcome, self.comparison])))
