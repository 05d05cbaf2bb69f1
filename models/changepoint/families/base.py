"""The interface of a conjugate family, for the single and the multiple change-point models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ...messages import Diagnostic
from ...partition_posteriors.quadrature import GridParameter
from ...partition_posteriors.series import ObservedSeries
from ...priors.base import ParameterSpec, Prior

type BaseParameters = tuple[float, float]  # the arguments of the prior of a segment's mean or rate


class SegmentStatistics(NamedTuple):
    """The sizes, means and centered sums of squares of an array of segments."""

    size: np.ndarray
    mean: np.ndarray
    sum_squares: np.ndarray

    def select(self, index: Any) -> SegmentStatistics:
        return SegmentStatistics(self.size[index], self.mean[index], self.sum_squares[index])


class SplitLikelihood(Protocol):
    """The likelihood of every split c = 0..n of a series into two sides."""

    @property
    def log_evidence(self) -> np.ndarray: ...

    def compute_predictive_cdfs(
        self, weights: np.ndarray, fractions: list[np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        """For each side, sum weights[c] x fractions[side][c] x its predictive CDF over c."""


class RoundedSplitLikelihood(SplitLikelihood, Protocol):
    @property
    def cost(self) -> float:
        """The approximate number of multiplications in `log_evidence`."""


@dataclass(frozen=True, eq=False)
class SegmentFamily(ABC):
    """A series of up to `max_segments` segments, whose parameters have a conjugate prior.

    The segments may share one more parameter, such as sigma, which is integrated on a grid. Methods
    take its values as `shared`, an array that broadcasts against `SegmentStatistics`.
    """

    series: ObservedSeries
    priors: Mapping[str, Prior]
    max_segments: int = 2

    name: ClassVar[str]
    tested_quantity: ClassVar[str]  # the label of the parameters that differ between segments
    parameter_specs: ClassVar[Mapping[str, ParameterSpec]]  # for one change
    segment_parameter_specs: ClassVar[Mapping[str, ParameterSpec]]
    has_segment_sigma: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = False
    relative_cost: ClassVar[float] = 1.0  # of one segment's evidence; 1 for the normal family

    @classmethod
    @abstractmethod
    def make_default_priors(cls, series: ObservedSeries) -> dict[str, Prior]:
        """Return a default prior for each name in `segment_parameter_specs`."""

    @classmethod
    def to_single_change_priors(cls, priors: Mapping[str, Prior]) -> dict[str, Prior]:
        """Convert the priors of the multiple change-point model to those for one change."""
        return dict(priors)

    def get_segment_priors(self) -> dict[str, Prior]:
        """Convert the priors for one change to those of the multiple change-point model."""
        return {name: self.priors[name] for name in self.segment_parameter_specs}

    @property
    @abstractmethod
    def bases(self) -> tuple[BaseParameters, BaseParameters]:
        """The base parameters before and after a single change."""

    @property
    @abstractmethod
    def shared(self) -> GridParameter:
        """The parameter that all segments share."""

    def make_base_parameters(self) -> dict[str, GridParameter]:
        """Return the hyperparameters of the base in the multiple change-point model."""
        return {}

    def get_base(self, values: Mapping[str, float]) -> BaseParameters:
        return self.bases[0]

    @abstractmethod
    def compute_log_evidence(
        self, statistics: SegmentStatistics, base: BaseParameters, shared: Any
    ) -> np.ndarray:
        """Compute each segment's log marginal likelihood, without `compute_log_constant`."""

    def compute_log_constant(self, shared: np.ndarray) -> Any:
        """Compute the terms of the log likelihood that do not depend on the segmentation."""
        return 0.0

    @abstractmethod
    def estimate_shared(self, sides: tuple[SegmentStatistics, SegmentStatistics]) -> np.ndarray:
        """Return a point estimate of the shared parameter for each split."""

    @abstractmethod
    def compute_predictive_cdf(
        self,
        weights: np.ndarray,
        statistics: SegmentStatistics,
        base: BaseParameters,
        shared: np.ndarray,
        points: np.ndarray,
    ) -> np.ndarray:
        """Compute the weighted sum of the segments' posterior predictive CDFs at `points`."""

    @abstractmethod
    def estimate_min_sd(
        self, sides: tuple[SegmentStatistics, SegmentStatistics], shared_estimates: np.ndarray
    ) -> float:
        """Estimate the smallest SD of any side, which bounds the probability of rounding ties."""

    def diagnose_noise_scale(self, residual_sd: float) -> list[Diagnostic]:
        """Report a fixed scale parameter that is too small for `residual_sd`."""
        return []

    def build_rounded_splits(
        self, min_sd: float, alphas: tuple[float, ...]
    ) -> RoundedSplitLikelihood | None:
        """Return the DP likelihood in which the base also produces ties; None if unsupported."""
        return None
