"""A trial's decision rule, as a function of the two arms' statistics."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..number_format import format_significant
from .differences import compute_exceedance
from .families import ConjugateFamily, Mixtures
from .solvers import compute_probit, find_roots

# In small trials a probability can equal the threshold exactly. Within this, it does not exceed it.
TIE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Success is P(sign (treated - control - margin) > 0 | data) > threshold.

    Without `prior_c` the control value is 0. `patient_information` is one patient's.

    The three likelihoods have monotone likelihood ratios. So under any priors P(treated - control >
    margin) rises with the treated statistic and falls with the control one, and each control
    statistic has a single critical value.
    """

    prior_t: Mixtures
    prior_c: Mixtures | None
    n_t: int
    n_c: int
    patient_information: float
    margin: float
    sign: int
    threshold: float

    @property
    def family(self) -> ConjugateFamily:
        return self.prior_t.family

    @property
    def information_t(self) -> float:
        return self.n_t * self.patient_information

    @property
    def information_c(self) -> float:
        return self.n_c * self.patient_information

    @property
    def hypothesis(self) -> str:
        subject = "treated - control" if self.prior_c else self.family.quantity
        return f"{subject} {'>' if self.sign > 0 else '<'} {format_significant(self.margin, 12)}"

    def with_sizes(self, n_t: int, n_c: int) -> Self:
        return replace(self, n_t=n_t, n_c=n_c)

    def compute_posteriors(
        self, y_t: np.ndarray, y_c: np.ndarray
    ) -> tuple[Mixtures, Mixtures | None]:
        """Return the treated arm's posterior, and any control arm's, for each statistic."""
        control = self.prior_c.update_with(y_c, self.information_c) if self.prior_c else None
        return self.prior_t.update_with(y_t, self.information_t), control

    def compute_probability(self, y_t: np.ndarray, y_c: np.ndarray) -> np.ndarray:
        """Return the posterior probability that is compared with the threshold."""
        exceedance = compute_exceedance(*self.compute_posteriors(y_t, y_c), self.margin)
        return np.clip(exceedance if self.sign > 0 else 1 - exceedance, 0, 1)

    def is_success(self, probability: np.ndarray | float) -> np.ndarray:
        return np.greater(probability, self.threshold + TIE_TOLERANCE)

    def compute_score(self, y_t: np.ndarray, y_c: np.ndarray) -> np.ndarray:
        """Return a function that rises with `y_t`, about linearly, and is 0 on the boundary."""
        critical_score = compute_probit(self.threshold + TIE_TOLERANCE)
        return self.sign * (compute_probit(self.compute_probability(y_t, y_c)) - critical_score)

    def find_critical_values(self, y_c: np.ndarray, precision: float = 0.0) -> np.ndarray:
        """Return the treated statistic on the boundary, taking counts as continuous.

        It is infinite if every possible statistic is on the same side.
        """
        family, mean, variance = self.family, np.zeros(len(y_c)), np.zeros(len(y_c))
        if self.prior_c:
            mean, variance = self.prior_c.update_with(y_c, self.information_c).compute_moments()
        null_value = np.clip(mean + self.margin, *family.support)
        variance = variance + family.compute_unit_variance(null_value) / self.information_t
        start = null_value + self.sign * compute_probit(self.threshold) * np.sqrt(variance)
        scale, limits = np.sqrt(variance), (-math.inf, math.inf)
        if family.is_discrete:
            start, scale = start * self.information_t, scale * self.information_t + 0.5
            limits = 0.0, min(family.support[1] * self.information_t, 1e15)
        return find_roots(
            lambda y_t, index: self.compute_score(y_t, y_c[index]), start, scale, limits, precision
        )
