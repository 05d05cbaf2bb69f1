"""The result of sampling, as plain arrays: what an engine returns, and every analysis reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .errors import InputError, ModifiedModelError, suggest_name
from .messages import Diagnostic
from .model import Model
from .parameters import PARAMETERS
from .random_effects.population import Population
from .summaries import Summary, summarize_draws


class Estimand(NamedTuple):
    """A scalar: a variable and, if that is a vector or matrix, one of its elements."""

    variable: str
    element: str = ""
    position: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.variable}[{self.element}]" if self.position else self.variable

    def with_variable(self, variable: str) -> Estimand:
        """Return the same element of another variable."""
        return self._replace(variable=variable)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model with its posterior draws, each shaped (chain, draw, ...).

    `cluster` indexes each unit's atom, if there are clusters. `diagnostics` is empty if the draws
    passed every check. `cpu_seconds` is the time spent sampling. `modification` describes how the
    sampled PyMC graph differed from `model.build()`, and is empty if it did not.
    """

    model: Model
    posterior: Mapping[str, np.ndarray]
    cluster: np.ndarray | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    engine: str = "gibbs"
    seed: Any = None
    cpu_seconds: float = 0.0
    thin: int = 1
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    modification: str = ""

    def require_unmodified(self) -> None:
        """Call before refitting, scoring, simulating from or describing `model`."""
        if self.modification:
            raise ModifiedModelError(self.modification)

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of chains and of draws in each."""
        return next(iter(self.posterior.values())).shape[:2]

    @property
    def unit_labels(self) -> list[str]:
        return [str(label) for label in self.model.layout.coords[self.model.unit]]

    def iter_estimands(self, *variables: str) -> Iterator[Estimand]:
        """Yield each scalar of those `variables` that the fit has, or of every parameter."""
        for name in variables or PARAMETERS:
            if name not in self.posterior:
                continue
            if self.posterior[name].ndim == 2:
                yield Estimand(name)
                continue
            layout = self.model.layout
            elements = enumerate(map(str, layout.coords[layout.all_dims[name][0]]))
            for combination in combinations(elements, self.posterior[name].ndim - 2):
                position, names = zip(*combination, strict=True)
                yield Estimand(name, ", ".join(names), position)

    def find_estimand(self, estimand: Estimand) -> Estimand | None:
        """Return this fit's estimand of the same name, if any; its position may differ."""
        matches = (
            candidate
            for candidate in self.iter_estimands(estimand.variable)
            if str(candidate) == str(estimand)
        )
        return next(matches, None)

    def get_coefficient(self, coef: str | None = None) -> Estimand:
        """Return `pop_mean` or, for vector effects, its element `coef`; by default, the last."""
        elements = {candidate.element: candidate for candidate in self.iter_estimands("pop_mean")}
        if coef is not None and coef not in elements:
            hint = "this model has only one" if "" in elements else suggest_name(coef, elements)
            raise InputError(
                f"there is no coefficient {coef!r}; {hint}", code="unknown_coefficient"
            )
        return elements[next(reversed(elements)) if coef is None else coef]

    def get_draws(self, estimand: Estimand) -> np.ndarray:
        element: tuple[Any, ...] = (..., *estimand.position)
        return self.posterior[estimand.variable][element]

    def summarize_estimand(self, estimand: Estimand, prob: float = 0.95) -> Summary:
        is_heavy_tailed = estimand.variable in self.model.heavy_tailed
        return summarize_draws(self.get_draws(estimand), prob, heavy_tailed=is_heavy_tailed)

    def is_identified(self, variable: str) -> bool:
        """Whether the data, and not only the prior, determine `variable`."""
        return variable not in self.model.unidentified

    def is_fixed(self, variable: str) -> bool:
        """Whether `variable` is constant in the posterior."""
        return (
            variable not in self.posterior
            or not np.ptp(self.posterior[variable], axis=(0, 1)).any()
        )

    def get_thinned_draws(self, name: str, max_draws: int) -> np.ndarray:
        """Return up to `max_draws` evenly spaced draws, chains pooled, of a variable or "cluster".

        A fixed parameter is repeated. Equal values of `max_draws` select the same draws. The result
        may be a view, and must not be modified.
        """
        if name == "cluster" and self.cluster is not None:
            array = self.cluster
        else:
            array = self.model.layout.get_parameter(self.posterior, name)
        total = self.shape[0] * self.shape[1]
        if max_draws >= total:
            return array.reshape(total, *array.shape[2:])
        indices = np.linspace(0, total, min(max_draws, total), endpoint=False).astype(int)
        return array[np.unravel_index(indices, self.shape)]

    def get_pooled_draws(self, max_draws: int) -> dict[str, np.ndarray]:
        """Return `get_thinned_draws` of every variable, including fixed ones and "cluster"."""
        names = list(self.model.layout.all_dims)
        if self.cluster is not None:
            names.append("cluster")
        return {name: self.get_thinned_draws(name, max_draws) for name in names}

    def get_thinned_indices(self, max_draws: int) -> np.ndarray:
        """Return evenly spaced indices within a chain that give up to `max_draws` in total."""
        chains, length = self.shape
        count = min(length, max_draws // chains)
        return np.arange(count) * length // count

    def select_draws(self, draws: np.ndarray | slice) -> Fit:
        """Return a copy with only these `draws` of each chain."""
        indices = np.arange(self.shape[1])[draws]  # `take` keeps C order, unlike indexing
        values, stats = (
            {k: v.take(indices, axis=1) for k, v in d.items()} for d in (self.posterior, self.stats)
        )
        cluster = None if self.cluster is None else self.cluster.take(indices, axis=1)
        return replace(self, posterior=values, cluster=cluster, stats=stats)

    def draw_population(self, rng: np.random.Generator, max_draws: int) -> Population:
        """Draw G for each of the posterior draws that `get_thinned_draws` selects."""
        return self.model.distribution.draw_population(rng, self.get_pooled_draws(max_draws))
