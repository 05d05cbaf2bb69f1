"""Which treatments the studies compare, and how much evidence each comparison has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dpzoo.models.model import Model
from dpzoo.models.network.accessors import get_predictor


@dataclass(frozen=True, eq=False)
class NetworkGeometry:
    """The arms of a network. `arm_sizes` is None if the data do not give the participants."""

    treatments: Sequence[str]
    studies: Sequence[str]
    treatment_of_arm: np.ndarray
    study_of_arm: np.ndarray
    arm_sizes: np.ndarray | None = None

    @classmethod
    def from_model(cls, model: Model) -> NetworkGeometry:
        predictor = get_predictor(model)
        return cls(
            predictor.treatments,
            [str(label) for label in predictor.labels],
            predictor.treatment_of_row,
            predictor.unit_of_row,
            model.table.columns.get("n"),
        )

    def sum_arms(self, values: np.ndarray | float) -> np.ndarray:
        """Sum the arms' `values` into a (study, treatment) matrix."""
        totals = np.zeros((len(self.studies), len(self.treatments)))
        np.add.at(totals, (self.study_of_arm, self.treatment_of_arm), values)
        return totals

    @cached_property
    def incidence(self) -> np.ndarray:
        """A (study, treatment) matrix with 1 where the study has the treatment."""
        return np.minimum(self.sum_arms(1), 1)

    @cached_property
    def study_counts(self) -> np.ndarray:
        """The number of studies with both treatments; on the diagonal, with that treatment."""
        return (self.incidence.T @ self.incidence).astype(int)

    @cached_property
    def participant_counts(self) -> np.ndarray | None:
        """Like `study_counts`, for the participants in the arms of those treatments."""
        if self.arm_sizes is None:
            return None
        one_sided = self.sum_arms(self.arm_sizes).T @ self.incidence
        return one_sided + one_sided.T - np.diag(one_sided.diagonal())

    @cached_property
    def edges(self) -> np.ndarray:
        """The pairs of treatment indices that at least one study compares, shaped (pair, 2)."""
        return np.argwhere(np.triu(self.study_counts, 1))

    @property
    def arm_counts(self) -> np.ndarray:
        """The number of arms in each study."""
        return np.bincount(self.study_of_arm)

    @property
    def inconsistency_df(self) -> int:
        """The number of independent ways in which studies of different designs can disagree."""
        designs = np.unique(self.incidence, axis=0)
        return int(designs.sum()) - len(designs) - (len(self.treatments) - 1)

    def tabulate_treatments(self, events: np.ndarray | None = None) -> pd.DataFrame:
        """Count each treatment's studies, direct comparators, participants and arms' `events`."""
        columns = {
            "treatment": self.treatments,
            "studies": self.study_counts.diagonal(),
            "comparators": np.count_nonzero(self.study_counts, axis=1) - 1,
        }
        for name, values in (("participants", self.arm_sizes), ("events", events)):
            if values is not None:
                columns[name] = self.sum_arms(values).sum(axis=0).round().astype(int)
        return pd.DataFrame(columns)

    def tabulate_comparisons(self) -> pd.DataFrame:
        """Count the studies and participants of each direct comparison, most studied first."""
        comparators, treatments = self.edges.T
        names = np.array(self.treatments, object)
        columns = {
            "treatment": names[treatments],
            "comparator": names[comparators],
            "studies": self.study_counts[treatments, comparators],
        }
        if self.participant_counts is not None:
            participants = self.participant_counts[treatments, comparators]
            columns["participants"] = participants.round().astype(int)
        return pd.DataFrame(columns).sort_values("studies", ascending=False, kind="stable")
