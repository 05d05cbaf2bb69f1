"""The predictor of a network meta-analysis, whose rows are the arms of its studies.

    delta_ik = level[t] + X_i beta [t is not the reference] + e_ik    e_ik ~ Normal(0, tau / √2)
    eta_ik = nu_i + delta_ik - mean over k of delta_ik

for arm k of study i, on treatment t. Contrasts then have SD tau and correlation 1/2, and no arm is
special. `d` is `level` minus the reference's.
"""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, suggest_name
from ..io.networks.graph import MAX_STUDIES, MAX_TREATMENTS
from ..io.spelling import normalize_label
from ..messages import Diagnostic
from ..priors.base import ParameterSpec, Prior, Priors
from ..priors.real import Normal
from ..priors.specs import SCALE
from ..types import Columns, Dims, Values
from .base import Predictor, factorize_labels
from .formulas import expand_formulas
from .hyperpriors import Hyperpriors, PriorScales, select_prior
from .validation import validate_terms

MAX_ARMS_PER_STUDY = 30
_OUTCOME_COLUMNS = {"treatment", "mean", "sd", "se"}


class NetworkHyperpriors(Hyperpriors):
    """`d` is the prior of every contrast between treatments, at the mean of the terms."""

    parameter_specs = {
        "d": ParameterSpec((Normal,)),
        "tau": SCALE,
        "beta": ParameterSpec((Normal,), max_ndim=1),
        "beta_scaled": ParameterSpec((Normal,), max_ndim=1),
    }
    replaced_priors = {"beta": ("beta_scaled",)}

    def resolve_priors(self, user_priors: Priors, scales: PriorScales) -> dict[str, Prior]:
        default = Normal(0.0, scales.mean_sd)
        priors = {"d": user_priors.get("d", default)}
        if priors["d"].args[0]:
            raise InputError(
                f"d: the mean must be 0, not {priors['d'].args[0]:g}, because this prior applies "
                "to every contrast in both directions",
                code="inapplicable_prior",
            )
        if self.predictor.terms:
            [(name, prior)] = select_prior(user_priors, "beta", default).items()
            prior.split_elements(name, self.predictor.terms)  # validates the lengths of lists
            priors[name] = prior
        return priors | {"tau": user_priors.get("tau", scales.tau_prior)}

    def get_fixed_values(self, priors: Priors) -> dict[str, np.ndarray]:
        return {} if self.predictor.terms else {"beta": np.zeros(0)}

    def tau_has_variance(self, priors: Priors) -> bool:
        return priors["tau"].has_finite_variance


class NetworkPredictor(Predictor):
    """`treatment_of_row` indexes `treatments`, which are the reference, then the rest by name."""

    unit, units, coef_dims = "study", "studies", ()
    is_network, hyperpriors_class = True, NetworkHyperpriors

    def __init__(
        self,
        columns: Columns,
        reference: str | None = None,
        fixed: str | None = None,
        basis: Any = None,
    ) -> None:
        self.columns = columns
        self.labels, self.unit_of_row = factorize_labels(columns["study"])
        self.arm_counts = np.bincount(self.unit_of_row)
        names = columns["treatment"].tolist()
        arms = set(zip(self.unit_of_row.tolist(), names, strict=True))
        self.study_counts = Counter(name for _, name in arms)
        self._check_limits()
        self.reference = self._select_reference(reference)
        self.treatments = sorted(
            self.study_counts, key=lambda name: (name != self.reference, name.casefold(), name)
        )
        index = {name: position for position, name in enumerate(self.treatments)}
        self.treatment_of_row = np.array([index[name] for name in names])
        self.options = {"reference": self.reference, "fixed": fixed, "basis": basis}
        self.expansion = expand_formulas(columns, "study", "1", fixed)
        validate_terms(self)
        if self.terms and basis is None:
            self._validate_interactions()

    def _check_limits(self) -> None:
        for count, limit, noun in (
            (self.n_units, MAX_STUDIES, "studies"),
            (len(self.study_counts), MAX_TREATMENTS, "treatments"),
            (self.arm_counts.max(), MAX_ARMS_PER_STUDY, "arms in one study"),
        ):
            if count > limit:
                raise InputError(
                    f"a network can have at most {limit:,} {noun}, not {count:,}",
                    code="network_too_large",
                )

    @cached_property
    def _controls(self) -> set[str]:
        from ..io.schemas.comparisons import find_controls  # the reader is slow to import

        return find_controls(list(self.study_counts))

    @cached_property
    def treatments_by_evidence(self) -> list[str]:
        """The treatments by decreasing number of studies. Of equals, a control comes first."""
        counts = self.study_counts
        return sorted(counts, key=lambda name: (-counts[name], name not in self._controls, name))

    def _select_reference(self, requested: str | None) -> str:
        counts = self.study_counts
        if requested is None:
            return min(self.treatments_by_evidence, key=lambda name: name not in self._controls)
        name = str(requested)
        matches = {normalize_label(treatment): treatment for treatment in counts}
        if match := name if name in counts else matches.get(normalize_label(name)):
            return match
        raise InputError(
            f"reference: there is no treatment {name!r}; {suggest_name(name, sorted(counts))}",
            code="unknown_treatment",
        )

    def _validate_interactions(self) -> None:
        """Raise `InputError` unless the terms are study-level, and the contrasts identify beta."""
        arm_level = [
            term
            for term, column in zip(self.terms, self.fixed_matrix.T, strict=True)
            if not self.is_unit_level(column)
        ]
        if arm_level := arm_level or sorted(self.expansion.variables & _OUTCOME_COLUMNS):
            raise InputError(
                f"fixed: a network's terms must describe whole studies, and {arm_level[0]} "
                "describes arms",
                code="arm_level_term",
            )
        if np.linalg.matrix_rank(self.pair_matrix, rtol=1e-9) < self.effect_count:
            raise InputError(
                f"fixed: the interaction with {', '.join(map(self.format_term, self.terms))} "
                "cannot be separated from the treatments' effects. Each term must vary among the "
                f"studies that compare the same treatments with the reference, {self.reference!r}",
                code="rank_deficient_design",
            )

    @property
    def row_dim(self) -> str:
        return "row"

    @property
    def coords(self) -> dict[str, Any]:
        return super().coords | {"treatment": self.treatments, "row": range(self.n_rows)}

    @property
    def population_dims(self) -> Dims:
        return {"d": ("treatment",), "tau": ()}

    @property
    def dims(self) -> Dims:
        return {"beta": ("term",)}

    @property
    def latent_dims(self) -> Dims:
        return {"eta": ("row",)}

    @property
    def resolved_options(self) -> dict[str, Any]:
        return super().resolved_options if self.terms else self.options

    @property
    def effect_count(self) -> int:
        """The number of free elements of d and beta."""
        return len(self.treatments) - 1 + len(self.terms)

    @property
    def residual_df(self) -> int:
        """The number of independent contrasts that are left to estimate tau."""
        return self.n_rows - self.n_units - self.effect_count

    @cached_property
    def rows_by_study(self) -> np.ndarray:
        """The rows, sorted so that each study's are adjacent."""
        return np.argsort(self.unit_of_row, kind="stable")

    @cached_property
    def arm_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the second row of every pair of arms within a study."""
        order = self.rows_by_study
        first, second = pair_within_groups(self.unit_of_row[order], self.unit_of_row[order])
        return order[first[first < second]], order[second[first < second]]

    @cached_property
    def pair_matrix(self) -> np.ndarray:
        """The design of the contrasts of `arm_pairs`: each treatment's level, then scaled terms."""
        levels = np.eye(len(self.treatments))[self.treatment_of_row]
        matrix = np.hstack([levels, self.interact_terms(self.scaled_matrix[:, 1:])])
        first, second = self.arm_pairs
        return matrix[second] - matrix[first]

    @cached_property
    def mean_terms(self) -> np.ndarray:
        """The mean of each term over the arms, or over those that a stored `basis` is from."""
        return -np.linalg.solve(self.basis[1:, 1:].T, self.basis[0, 1:])

    def interact_terms(self, terms: np.ndarray) -> np.ndarray:
        """Return `terms`, shaped (row, term), with 0 in the reference's arms."""
        return terms * (self.treatment_of_row > 0)[:, None]

    def compute_effects(self, values: Values, terms: np.ndarray | None = None) -> np.ndarray:
        """Return each treatment's effect against the reference, at `terms` or else `mean_terms`."""
        if not self.terms:
            return values["d"]
        interaction = values["beta"] @ (self.mean_terms if terms is None else terms)
        return values["d"] + interaction[..., None] * (np.arange(len(self.treatments)) > 0)

    def compute_expected_delta(self, values: Values) -> np.ndarray:
        """Return each arm's delta without its e, as (..., row)."""
        delta = values["d"][..., self.treatment_of_row]
        if not self.terms:
            return delta
        return delta + values["beta"] @ self.interact_terms(self.fixed_matrix).T

    def draw_new_effects(
        self, rng: np.random.Generator, values: Values, terms: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw `compute_effects` in one new study. `values` includes the fixed parameters."""
        effects = self.compute_effects(values, terms)
        deviations = _draw_deviation_sd(rng, values, 1) * rng.standard_normal(effects.shape)
        return effects + deviations - deviations[..., :1]

    def draw_replicate_eta(
        self, rng: np.random.Generator, distribution: Any, values: Values
    ) -> np.ndarray:
        """Draw eta for new studies with the same arms. Each keeps its fitted baseline."""
        sd = _draw_deviation_sd(rng, values, self.n_units)[..., self.unit_of_row]
        delta = rng.normal(self.compute_expected_delta(values), sd)
        return delta + self.compute_study_means(values["eta"] - delta)[..., self.unit_of_row]

    def compute_study_means(self, values: np.ndarray, weights: Any = 1.0) -> np.ndarray:
        """Average `values` over each study's arms, from (..., row) to (..., study)."""
        order, starts = self.rows_by_study, self.arm_counts.cumsum() - self.arm_counts
        weights = (weights * np.ones(self.n_rows))[order]
        totals = np.add.reduceat(values[..., order] * weights, starts, axis=-1)
        return totals / np.add.reduceat(weights, starts)

    @property
    def formula(self) -> str:
        return "eta_ik"

    @property
    def equations(self) -> tuple[str, ...]:
        interaction = f" + X_i beta [treatment is not {self.reference}]" if self.terms else ""
        return (
            "eta_ik = nu_i + delta_ik - mean over k of delta_ik, for arm k of study i",
            f"delta_ik = d[treatment]{interaction} + e_ik, with d[{self.reference}] = 0",
            *([f"X_i = [{', '.join(self.terms)}]"] if self.terms else []),
        )

    def format_effect_equations(self, distribution: Any) -> tuple[str, ...]:
        if distribution.has_unit_weights:
            return ("e_i ~ multivariate StudentT(df, mean 0, SD tau / sqrt(2))",)
        return (
            "e_ik ~ Normal(0, tau / sqrt(2))" if distribution.has_heterogeneity else "e_ik = 0",
        )

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        if not self.terms:
            return ()
        return (Diagnostic("note", "network_model.interaction", {"reference": self.reference}),)


def pair_within_groups(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all indices i, j with left[i] == right[j], in order of i. `right` is sorted."""
    starts = right.searchsorted(left)
    counts = right.searchsorted(left, "right") - starts
    offsets = np.repeat(starts - (counts.cumsum() - counts), counts)
    return np.repeat(np.arange(len(left)), counts), np.arange(len(offsets)) + offsets


def _draw_deviation_sd(rng: np.random.Generator, values: Values, study_count: int) -> np.ndarray:
    """Draw the SD of e in each of `study_count` new studies, as (..., study)."""
    sd = np.asarray(values["tau"])[..., None] * np.full(study_count, 0.5**0.5)
    if "df" not in values:
        return sd
    df = np.asarray(values["df"])[..., None]
    return sd * np.sqrt((df - 2) / rng.chisquare(df, sd.shape))
