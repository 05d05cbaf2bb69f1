"""A model's specification: a likelihood, a predictor and a distribution of effects, with priors.

It imports no engine. `fittable.FittableModel` adds the methods that call them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from .errors import InputError, suggest_name
from .io import Table, tidy
from .io.table import MEAN_COLUMNS
from .layout import PosteriorLayout
from .likelihoods.base import Likelihood
from .messages import Diagnostic, Remedy
from .predictors.base import Predictor
from .predictors.hyperpriors import create_hyperpriors
from .prior_resolution import find_data_scaled_priors, override_priors, resolve_priors
from .priors.base import ParameterSpec, Priors
from .priors.grammar import PriorsInput, parse_priors
from .random_effects import EFFECTS, NETWORK_EFFECTS, get_effects_class
from .random_effects.base import RandomEffects
from .random_effects.truncation import parse_truncation


class Model(ABC):
    """An immutable random-effects model with its data and priors.

    data_j ~ likelihood(eta_j)    eta_j = Z_j theta[unit of j] + X_j beta    theta_i ~ G
    """

    name: ClassVar[str]  # in study files and traces
    keywords: ClassVar[tuple[str, ...]]  # the model-specific keyword arguments
    reader_keywords: ClassVar[tuple[str, ...]] = ("fixed",)  # those that `tidy` also needs
    parameter_specs: ClassVar[Mapping[str, ParameterSpec]]  # every prior that it can take

    _is_frozen = False

    @staticmethod
    @abstractmethod
    def create_likelihood(table: Table, **options: Any) -> Likelihood:
        """Create the likelihood of these data, with its predictor."""

    @classmethod
    def read_table(cls, data: Any, **options: Any) -> Table:
        """Validate `data`; `options` are keywords of `tidy`."""
        return tidy(data, cls.name, **options)

    def __init__(
        self,
        data: Any,
        effects: str = "normal",
        priors: PriorsInput = None,
        truncation: int | str | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        # Not a public keyword: those of `priors` that a stored model had scaled from the data.
        stored_data_scaled = options.pop("_data_scaled", frozenset())
        effects_class = get_effects_class(effects)
        if unknown := sorted(options.keys() - set(self.keywords)):
            raise InputError(
                f"{self.name} takes no {unknown[0]}; {suggest_name(unknown[0], self.keywords)}",
                code="unknown_option",
            )
        reader_options = {name: options.get(name) for name in self.reader_keywords}
        self.table: Table = self.read_table(data, columns=columns, **reader_options)
        if fixed := self.table.complete_formula(options.get("fixed")):
            options["fixed"] = fixed
        self.options, self._truncation = options, truncation
        self._user_priors = parse_priors(priors, self.parameter_specs)
        if not effects_class.has_heterogeneity and "nested" in self.keywords:
            options = options | {"nested": False}
        likelihood = self.create_likelihood(self.table, **options)
        _validate_design(likelihood.predictor, effects_class)
        self.likelihood = likelihood.with_known_parameters(self._user_priors)
        self.predictor: Predictor = self.likelihood.predictor
        n_atoms = parse_truncation(truncation, self.n_units)
        self.distribution: RandomEffects = effects_class.from_priors(self._user_priors, n_atoms)
        explicit_names = set(priors) - {"preset"} if isinstance(priors, Mapping) else set()
        self.priors: Priors = MappingProxyType(
            resolve_priors(self.likelihood, self.distribution, self._user_priors, explicit_names)
        )
        self.data_scaled_priors = find_data_scaled_priors(
            self.likelihood, self.distribution, self.priors.keys() - self._user_priors.keys()
        ) | (self.priors.keys() & self._user_priors.keys() & set(stored_data_scaled))
        self.layout = PosteriorLayout(self.likelihood, self.distribution, self.priors)
        self._is_frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_frozen:
            raise AttributeError("models are immutable; use replace() for a changed copy")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A formula's functions cannot be pickled, so unpickling constructs the model again."""
        return partial(type(self), **self._get_arguments({})), ()

    def __repr__(self) -> str:
        title = f"{type(self).__name__}, {self.effects} effects, n = {self.n_units:,}"
        lines = [title, *(f"  {line}" for line in self.equations), "Priors (scales are SDs)"]
        lines += [f"  {line}" for line in self.prior_lines]
        return "\n".join([*lines, *map(str, self.notes)])

    @property
    def effects(self) -> str:
        """The name of G."""
        return self.distribution.name

    @property
    def unit(self) -> str:
        return self.predictor.unit

    @property
    def n_units(self) -> int:
        return self.predictor.n_units

    @property
    def n_atoms(self) -> int | None:
        return self.distribution.n_atoms

    @property
    def resolved_options(self) -> dict[str, Any]:
        """`options`, including those inferred from the data. With `priors` they fix the model."""
        return self.predictor.resolved_options | self.likelihood.resolved_options

    @property
    def data_columns(self) -> dict[str, np.ndarray]:
        """The columns that the model reads, and any arm means, in the predictor's row order."""
        likelihood, predictor = self.likelihood, self.predictor
        names = {self.unit, *likelihood.observed_columns, *likelihood.known_columns}
        names.update(predictor.expansion.variables)
        if predictor.columns.keys() >= set(MEAN_COLUMNS):
            names.update(MEAN_COLUMNS)
        return {name: values for name, values in predictor.columns.items() if name in names}

    @property
    def heavy_tailed(self) -> frozenset[str]:
        """The variables with no finite posterior variance.

        With one or two atoms, tau has the tail of its prior.
        """
        if not self.distribution.has_heterogeneity:
            return frozenset()
        has_few_atoms = self.n_units <= 2 or self.distribution.is_clustered
        if not has_few_atoms or create_hyperpriors(self.predictor).tau_has_variance(self.priors):
            return frozenset()
        variables = frozenset({"tau", "pop_sd", "theta_new"})
        return variables | {"pop_mean"} if self.distribution.is_discrete else variables

    @property
    def unidentified(self) -> frozenset[str]:
        """The variables that only the prior determines."""
        return self.likelihood.get_unidentified(self.distribution, self.layout.dims)

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        """What a reader of the results should know about the data and the model."""
        return (
            *self.table.notes,
            *self.distribution.notes,
            *self.predictor_notes,
            *self.likelihood.get_notes(self.distribution, self.layout.dims),
        )

    @property
    def predictor_notes(self) -> tuple[Diagnostic, ...]:
        return self.predictor.notes + create_hyperpriors(self.predictor).get_notes(self.priors)

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            *self.likelihood.format_equations(self.priors),
            *self.predictor.equations,
            *self.predictor.format_effect_equations(self.distribution),
        )

    @property
    def prior_lines(self) -> tuple[str, ...]:
        return tuple(f"{k} {'=' if p.is_fixed else '~'} {p}" for k, p in self.priors.items())

    def replace(self, *, priors: PriorsInput = None, **changes: Any) -> Self:
        """Return a copy of the model with different arguments.

        Parameters
        ----------
        priors : mapping or str, optional
            Priors that override those given before; the others are kept.
        **changes
            New values for any other argument of the model, such as `effects` or `data`.

        Returns
        -------
        Model
            A model of the same class.
        """
        overrides = priors or {}
        if not isinstance(overrides, Mapping):
            overrides = {"preset": overrides}
        return type(self)(**(self._get_arguments(overrides) | changes))

    def _get_arguments(self, prior_overrides: Mapping[str, Any]) -> dict[str, Any]:
        priors = override_priors(self.likelihood, self._user_priors, self.priors, prior_overrides)
        arguments = {"effects": self.effects, "priors": priors, "truncation": self._truncation}
        data_scaled = self.data_scaled_priors - prior_overrides.keys()
        if prior_overrides.get("preset"):
            data_scaled = frozenset()
        return {"data": self.table, **arguments, "_data_scaled": data_scaled, **self.options}

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> Self:
        """Return the same model, data-scaled priors and truncation included, for other data."""
        table = replace(self.table, columns=columns)
        return self.replace(
            data=table, priors=self.priors, truncation=self.n_atoms, **self.resolved_options
        )

    def without_unit(self, label: str) -> Self:
        """Return the same model without the unit `label`."""
        retained = self.table.columns[self.unit] != str(label)
        if retained.all():
            raise InputError(f"there is no {self.unit} {label!r}", code="unknown_unit")
        if self.n_units <= _get_min_units(type(self.distribution)):
            raise InputError(
                f"without {label!r}, too few {self.predictor.units} are left", code="single_study"
            )
        return self.with_columns({k: column[retained] for k, column in self.table.columns.items()})


def _get_min_units(effects_class: type[RandomEffects]) -> int:
    return 2 if effects_class.has_heterogeneity else 1


def _validate_design(predictor: Predictor, effects_class: type[RandomEffects]) -> None:
    """Raise `InputError` if this distribution of effects cannot describe these units."""
    if predictor.coef_dims and not effects_class.supports_vectors:
        alternatives = [name for name, cls in EFFECTS.items() if cls.supports_vectors]
        raise InputError(
            f"repeated measures cannot have {effects_class.title}; choose from "
            f"{', '.join(alternatives)}",
            code="unsupported_model",
        )
    if predictor.is_network and not effects_class.supports_networks:
        raise InputError(
            f"a network cannot have {effects_class.title}, because the direction of a contrast "
            "between treatments is arbitrary",
            code="unsupported_model",
            remedies=[Remedy({"effects": name}) for name in NETWORK_EFFECTS],
        )
    if predictor.n_units < _get_min_units(effects_class):
        remedies = [Remedy({"effects": "common"}, "to analyse it alone")]
        if predictor.n_rows > 1 and not predictor.is_network:
            remedies.append(
                Remedy({"columns": {"study": "none"}}, "if its rows are separate studies")
            )
        raise InputError(
            f"there is only one {predictor.unit}, {predictor.labels[0]!r}, so "
            f"{effects_class.title} cannot be estimated",
            code="single_study",
            remedies=[] if predictor.coef_dims else remedies,
        )
