"""The keys of a study file, with their types, ranges and defaults.

The keys of `[data]` are the fields of the designs in `generators`.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from dpzoo.models.random_effects import EFFECTS

from ..generators import DESIGNS
from ..methods.models import CLASSICAL_LABELS
from ..sections import ConfigSection, Integer, OpenUnitInterval, require_choice

MAX_REPLICATES = 1_000_000

EngineName = Literal["gibbs", "pymc"]


def _validate_contrast(contrast: dict[str, Any]) -> dict[str, Any]:
    pairs = [value for value in contrast.values() if isinstance(value, list)]
    if contrast and (not pairs or any(len(pair) != 2 or pair[0] == pair[1] for pair in pairs)):
        raise ValueError(
            "give two values of the covariate to compare, as in {arm = [1, 0], time = 12}"
        )
    return contrast


class StudySettings(ConfigSection):
    """The top-level keys of a study file."""

    model: Annotated[str, require_choice(DESIGNS)] | None = None
    generator: Callable[..., Any] | None = None
    title: str = ""
    replicates: Annotated[Integer, Field(ge=1, le=MAX_REPLICATES)] = 1000
    seed: Annotated[Integer, Field(ge=0)] = 1
    estimands: Annotated[list[str], Field(min_length=1)] | None = None
    contrast: Annotated[dict[str, Any], AfterValidator(_validate_contrast)] = {}
    interval: OpenUnitInterval = 0.95
    reference: str | None = None
    engine: EngineName = "gibbs"
    truncation: Any = None
    data: dict[str, Any] = {}
    cases: list[dict[str, Any]] = []
    priors: Any = None
    methods: Annotated[dict[str, Any], Field(min_length=1)]
    decision: dict[str, Any] = {}


class DecisionRule(ConfigSection):
    """A fit rejects `null` if its posterior probability in `direction` exceeds `threshold`."""

    null: float = 0.0
    direction: Literal["greater", "less", "two-sided"] = "greater"
    threshold: OpenUnitInterval = 0.95


class ModelOptions(ConfigSection):
    """The keys of a `[methods.NAME]` table that are keywords of the model."""

    fixed: str | None = None
    random: str | None = None
    measure: str | None = None
    family: str | None = None
    rho: Annotated[float, Field(gt=-1, lt=1)] | None = None
    steps: list[OpenUnitInterval] | None = None
    direction: Literal["greater", "less", ""] | None = None


class ModelSettings(ModelOptions):
    """A Bayesian method. The names of G's own parameters are shorthand for `priors` keys."""

    effects: Annotated[str, require_choice(EFFECTS)]
    priors: Any = None
    alpha: Any = None
    df: Any = None
    skew: Any = None
    between_share: Any = None
    truncation: Any = None
    engine: EngineName | None = None


class ClassicalSettings(ModelOptions):
    """A classical method."""

    estimator: Annotated[str, require_choice(CLASSICAL_LABELS)]
