"""The interface of a likelihood. Each engine keeps its own implementation of every likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from copy import copy
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..measures import Measure
from ..messages import Diagnostic
from ..predictors.base import Predictor
from ..predictors.hyperpriors import PriorScales
from ..priors.base import ParameterSpec, Prior, Priors
from ..random_effects.base import RandomEffects
from ..types import Columns, Dims, Values
from .error_correlation import ErrorCorrelation


class RowEstimates(NamedTuple):
    """Each row's estimate of eta, for default priors, starting values and plots.

    `se` is NaN where it is unknown, and `corrected` marks the rows with a continuity correction.
    """

    y: np.ndarray
    se: np.ndarray
    corrected: np.ndarray

    def compute_interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        half_width = NormalDist().inv_cdf((1 + prob) / 2) * self.se
        return self.y - half_width, self.y + half_width


class Arm(NamedTuple):
    """The names of an arm's two columns, and a plural noun for its patients."""

    events_column: str
    size_column: str
    noun: str


class Likelihood(ABC):
    """The distribution of a unit's rows given their eta. The row is the last axis of every array.

    Rows of different units are independent. Within a unit they need not be: a row's log density
    is conditional on the unit's earlier rows, so that the unit's is their sum.
    """

    parameter_specs: ClassVar[Mapping[str, ParameterSpec]] = {}
    # For each prior, the priors that it replaces.
    replaced_priors: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    observed_columns: tuple[str, ...]
    known_columns: tuple[str, ...] = ()  # conditioned on, as standard errors and sample sizes are
    arms: tuple[Arm, ...] = ()  # of a study that counts events
    arm_labels: ClassVar[tuple[str, ...]] = ()  # if there are several arms

    def __init__(self, predictor: Predictor, measure: Measure) -> None:
        """`measure` is the scale of eta."""
        self.predictor, self.data, self.measure = predictor, predictor.columns, measure

    @property
    def observed_name(self) -> str:
        """The name of the observed variable in a PyMC graph and in a trace's log-likelihood."""
        return self.observed_columns[0]

    @property
    def error_correlation(self) -> ErrorCorrelation | None:
        """The correlation of the errors of `compute_estimates`, or None for independence."""
        return None

    @property
    def study_of_row(self) -> np.ndarray:
        """Each row's index among the independent studies, which are usually the units."""
        return self.predictor.unit_of_row

    @property
    def depends_on_rho(self) -> bool:
        """Whether the model takes `rho`, and has rows to which it applies."""
        return False

    # Parameters and priors.

    @property
    def dims(self) -> Dims:
        """The variables that the likelihood adds to the model."""
        return {}

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of any dimensions that the likelihood adds."""
        return {}

    @property
    def resolved_options(self) -> dict[str, Any]:
        """The model's keywords that select this likelihood, whatever the data."""
        return {}

    @property
    @abstractmethod
    def prior_scales(self) -> PriorScales:
        """The scales of the default priors of the predictor's parameters."""

    @property
    def data_scaled_parameters(self) -> set[str]:
        """The parameters whose default prior depends on the outcomes, and not only on `measure`."""
        scales, names = self.prior_scales, {"sigma"}
        if scales.mean:
            names.add("mu0")
        if scales.mean_sd != self.measure.prior_mean_sd:
            names |= {"mu0", "beta"}
        if scales.sd_prior.args[-1] != self.measure.min_tau_scale:
            names |= {"tau", "tau_within"}
        return names

    def with_known_parameters(self, user_priors: Priors) -> Likelihood:
        """Return the likelihood conditional on any structure that `user_priors` fix."""
        return self

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        """Return the user's priors of the likelihood's parameters, and defaults for the rest."""
        return {}

    def get_fixed_values(self, priors: Priors) -> dict[str, np.ndarray]:
        """Return the variables in `dims` that are constants for these data."""
        return {}

    def get_unidentified(self, effects: RandomEffects, free: Collection[str]) -> frozenset[str]:
        """Return the variables that only the prior determines, if those in `free` are sampled."""
        return frozenset()

    # The distribution.

    @abstractmethod
    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        """Write the definition of the likelihood."""

    @abstractmethod
    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        """Estimate eta from the data, or from simulated observations with any leading axes."""

    @property
    def classical_estimates(self) -> tuple[RowEstimates, Measure]:
        """The estimates that a frequentist analysis pools, and their measure."""
        return self.compute_estimates(), self.measure

    @abstractmethod
    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        """Return the mean of each observed column."""

    @abstractmethod
    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        """Draw each observed column."""

    @abstractmethod
    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        """Return the normalized log density of each observed value."""

    def compute_log_kernel(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Return each row's log density minus `compute_log_constant`."""
        return np.asarray(sum(self.compute_log_density(eta, values).values()))

    def compute_log_constant(self, values: Values) -> np.ndarray:
        """Return a term of each row's log density that is costly and does not depend on eta."""
        return np.zeros(1)

    def adjust_log_marginal(
        self, log_density: np.ndarray, rows: np.ndarray, values: Values
    ) -> np.ndarray:
        """Correct the log density of a unit's `rows`, with its effects integrated out, for any
        selection of the units that are observed."""
        return log_density

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return a copy whose log density covers only `rows`. The rows must be independent."""
        subset = copy(self)
        columns = (*self.observed_columns, *self.known_columns)
        subset.data = {name: self.data[name][rows] for name in columns}
        return subset

    # Diagnostics.

    def get_notes(self, effects: RandomEffects, free: Collection[str]) -> tuple[Diagnostic, ...]:
        """Return notes on the model in which the variables in `free` are sampled."""
        return ()

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Warnings of results that the data do not bound."""
        return ()
