"""The posterior of a single change point under one model, and its Bayes factor."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..numerics import logsumexp, normalize_log_weights

# The values of c under each hypothesis.
NO_CHANGE, CHANGE = [0, -1], slice(1, -1)


def compute_equal_tailed_interval(position: np.ndarray, prob: float = 0.95) -> tuple[int, int]:
    """Compute a credible interval for c from `position`, the probabilities of c = 0..n."""
    if not 0 < prob < 1:
        raise InputError(f"prob must be above 0 and below 1, not {prob}")
    low, high = np.searchsorted(np.cumsum(position), [(1 - prob) / 2, (1 + prob) / 2])
    return int(low), min(int(high), len(position) - 2)


@dataclass(frozen=True, eq=False)
class ChangePosterior:
    """The posterior of the change point c under one model.

    Attributes
    ----------
    log_prior : numpy.ndarray
        log p(c) for c = 0..n.
    log_evidence : numpy.ndarray
        log f(y | c) for c = 0..n.
    """

    log_prior: np.ndarray
    log_evidence: np.ndarray

    @property
    def available(self) -> bool:
        """Whether the model could be computed. If not, every probability is NaN."""
        return not math.isnan(self.log_evidence[0])

    @cached_property
    def probability(self) -> np.ndarray:
        """P(c | y) for c = 0..n (6)."""
        return normalize_log_weights(self.log_prior + self.log_evidence)

    @property
    def p_change(self) -> float:
        """The posterior probability of a change, P(0 < c < n | y)."""
        return min(float(self.probability[CHANGE].sum()), 1.0)

    @property
    def prior_p_change(self) -> float:
        """The prior probability of a change."""
        return float(np.exp(self.log_prior[CHANGE]).sum())

    @property
    def changes(self) -> tuple[int, ...]:
        """`(mode,)` if `p_change` exceeds 0.5, and otherwise empty."""
        return (self.mode,) if self.p_change > 0.5 else ()

    @cached_property
    def log_bayes_factor(self) -> float:
        """The natural log of B01 (8, 9), for no change against a change."""
        return float(
            logsumexp(self._compute_log_joint(NO_CHANGE))
            - logsumexp(self._compute_log_joint(CHANGE))
        )

    @property
    def bayes_factor(self) -> float:
        """B01, for no change against a change; 0 or infinite outside the float range."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor))

    @cached_property
    def position(self) -> np.ndarray:
        """P(c | y, a change) for c = 0..n. It stays accurate however unlikely a change is."""
        return np.pad(normalize_log_weights(self._compute_log_joint(CHANGE)), 1)

    @property
    def mode(self) -> int:
        """The most probable c, given a change."""
        return int(self.position.argmax())

    def interval(self, prob: float = 0.95) -> tuple[int, int]:
        """Compute the equal-tailed credible interval for c, given a change.

        Parameters
        ----------
        prob : float, default 0.95
            The interval's probability.

        Returns
        -------
        tuple of int
            The lower and upper bounds, both inclusive.
        """
        return compute_equal_tailed_interval(self.position, prob)

    def _compute_log_joint(self, hypothesis: list[int] | slice) -> np.ndarray:
        """Compute log p(c | hypothesis) f(y | c); p is uniform if the hypothesis has prior 0."""
        log_prior = self.log_prior[hypothesis]
        if np.isneginf(log_prior).all():
            log_prior = np.zeros(len(log_prior))
        return log_prior - logsumexp(log_prior) + self.log_evidence[hypothesis]
