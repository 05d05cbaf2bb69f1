"""The interface of the built-in designs. A design is one scenario of a `[data]` table."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dpzoo.models.io import Table, tidy

from ..sections import ConfigSection, Integer, require_choice
from .shapes import SHAPES

type Columns = dict[str, np.ndarray]
type Truth = dict[str, Any]
type GeneratorResult = tuple[Any, Truth]
Moderator = Literal["two_groups", "continuous"]

MAX_UNITS = 100_000


class GeneratedData(dict[str, np.ndarray]):
    """The columns of a data set, and the design that generated them."""

    design: ScenarioDesign


class ScenarioDesign(ConfigSection):
    """The parameters of one scenario of a built-in generator."""

    # Keys whose value is a vector, so that only a list of lists gives several scenarios.
    vector_keys: ClassVar[frozenset[str]] = frozenset()
    # What `n` counts, as worded in reports.
    unit_description: ClassVar[str] = "studies"

    n: Annotated[Integer, Field(ge=1, le=MAX_UNITS)]
    shape: Annotated[str, require_choice(SHAPES)] = "normal"

    @classmethod
    def generate_data(cls, rng: np.random.Generator, **values: Any) -> GeneratorResult:
        """Generate a data set and its truth from `values`, which must already be validated."""
        design = cls.model_construct(**values)
        columns, truth = design.draw_data(rng)
        data = GeneratedData(columns)
        data.design = design
        return data, truth

    @abstractmethod
    def draw_data(self, rng: np.random.Generator) -> tuple[Columns, Truth]:
        """Draw the columns of a data set and the true value of each estimand.

        A key at its default must consume no random numbers, so that adding a key to a design
        does not change the data of existing seeds.
        """

    @abstractmethod
    def compute_mean(self, covariates: Mapping[str, np.ndarray]) -> np.ndarray:
        """Compute the true mean of eta at `covariates`. An omitted covariate is 0."""

    @property
    @abstractmethod
    def max_row_count(self) -> int:
        """The number of rows in a data set without dropout."""

    @property
    def estimands(self) -> tuple[str, ...]:
        """The estimands that have a true value in this design."""
        return ("mu0", "pop_mean", "pop_sd", "theta_new", "theta")

    @property
    def model_options(self) -> dict[str, str]:
        """The keywords of the correctly specified model."""
        return {}

    def build_table(self, data: Columns, model: str) -> Table:
        """Build the table for `model`, with metadata that the columns do not determine."""
        return tidy(data, model)

    @property
    def default_contrast(self) -> dict[str, Any]:
        """The contrast of a study that has no `[contrast]` table."""
        return {}


def draw_moderator(rng: np.random.Generator, moderator: Moderator, study_count: int) -> np.ndarray:
    """Draw one value per study: standard normal if continuous, and otherwise 0 and 1 in turn."""
    if moderator == "continuous":
        return rng.standard_normal(study_count)
    return np.arange(study_count) % 2.0


def build_effects_truth(mean: float, tau: float, effects: np.ndarray) -> Truth:
    """Map estimands to true values. The last of `effects` is that of a new, unobserved unit."""
    return {
        "mu0": mean,
        "pop_mean": mean,
        "pop_sd": tau,
        "theta_new": effects[-1],
        "theta": effects[:-1],
    }
