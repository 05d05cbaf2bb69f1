"""The posterior distribution of the treatments' ranks."""

from typing import NamedTuple

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.messages import Remedy

_DIRECTIONS = ("lower", "higher")


def validate_better(better: str | None) -> str:
    """Return `better` in lower case, or raise `InputError` unless it is "lower" or "higher"."""
    direction = str(better).strip().lower()
    if direction not in _DIRECTIONS:
        actual = "" if better is None else f", not {better!r}"
        raise InputError(
            f"ranks need to know whether lower or higher outcomes are better{actual}",
            code="invalid_better",
            remedies=[Remedy({"better": name}) for name in _DIRECTIONS],
        )
    return direction


class Ranking(NamedTuple):
    """`probabilities[t, r]` is the probability that treatment t has rank r + 1; 1 is the best."""

    probabilities: np.ndarray

    @classmethod
    def from_draws(cls, effects: np.ndarray, better: str) -> Ranking:
        """Rank `effects`, whose last axis is the treatment."""
        count = effects.shape[-1]
        losses = effects.reshape(-1, count) * (1 if better == "lower" else -1)
        counts = [np.bincount(column, minlength=count) for column in losses.argsort(axis=1).T]
        return cls(np.transpose(counts) / len(losses))

    @property
    def mean_rank(self) -> np.ndarray:
        return self.probabilities @ np.arange(1, len(self.probabilities) + 1)

    @property
    def sucra(self) -> np.ndarray:
        """The surface under the cumulative ranking curve (Salanti, Ades & Ioannidis 2011)."""
        count = len(self.probabilities)
        return (count - self.mean_rank) / (count - 1)

    @property
    def order(self) -> np.ndarray:
        """The treatment indices, from the highest SUCRA down."""
        return np.argsort(self.mean_rank, kind="stable")

    def compute_intervals(self, prob: float) -> np.ndarray:
        """Return each treatment's median rank and equal-tailed limits, shaped (treatment, 3)."""
        levels = np.array([0.5, (1 - prob) / 2, (1 + prob) / 2])
        cumulative = self.probabilities.cumsum(axis=1)
        return 1 + (cumulative[:, :-1, None] < levels).sum(axis=1)

    def format_summaries(self, prob: float) -> list[dict[str, str]]:
        """Format each treatment's `sucra`, `p_best` and `rank`."""
        return [
            {
                "sucra": f"{sucra:.2f}",
                "p_best": "<0.01" if best < 0.005 else ">0.99" if best > 0.995 else f"{best:.2f}",
                "rank": "{} ({} to {})".format(*interval),
            }
            for sucra, best, interval in zip(
                self.sucra, self.probabilities[:, 0], self.compute_intervals(prob), strict=True
            )
        ]
