"""The checks of a network that can warn. Each allows for the number of tests that it makes."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dpzoo.models.engines import sample_posterior
from dpzoo.models.messages import Diagnostic
from dpzoo.models.network.accessors import get_likelihood, get_predictor
from dpzoo.models.network.checks import UnrelatedMeansFit, fit_node_splits, fit_unrelated_means
from dpzoo.models.network.deviance import DevianceSummary, summarize_deviance
from dpzoo.models.predictors.network_design import create_unrelated_design
from dpzoo.models.random_effects import NETWORK_EFFECTS
from dpzoo.models.results import Fit

from ..diagnostics.failures import FailureLog
from ..estimands.fits import Fits, get_primary_fit, get_refit_seed
from ..estimands.prior_posterior import compute_scale_shift
from ..formatting.display import get_fit_title
from .consistency import tabulate_node_splits
from .formats import get_intervals
from .geometry import NetworkGeometry

# Tests of inconsistency have little power, and posterior p-values are conservative.
SPLIT_FAMILYWISE_LEVEL = 0.10
# Under consistency, the DIC falls by chi-squared(k) - 2k for k loops: by over 5 about 1% of times.
MIN_DIC_DIFFERENCE = 5.0
POOR_FIT_LEVEL = 0.01
OUTLIER_FAMILYWISE_LEVEL = 0.05
UNRELATED_MEANS = "unrelated mean effects"


def _create_warning(name: str, **fields: Any) -> Diagnostic:
    return Diagnostic("warning", f"network_checks.{name}", fields)


class NetworkChecks:
    """The checks of `fits`, each computed on first use. One that raises an exception is None."""

    def __init__(self, fits: Fits, prob: float = 0.95) -> None:
        self.fits, self.prob = fits, prob
        self.fit = get_primary_fit(fits)
        self.model = self.fit.model
        self.measure = self.model.likelihood.measure
        self.geometry = NetworkGeometry.from_model(self.model)
        self.failures = FailureLog()

    @cached_property
    def node_splits(self) -> pd.DataFrame | None:
        """The rows of `split_nodes`, from the smallest p-value up."""

        def run_splits() -> pd.DataFrame:
            splits = fit_node_splits(self.model, get_refit_seed(self.fit))
            table = tabulate_node_splits(self.fit, splits, self.prob)
            return table.sort_values("p_value", kind="stable", ignore_index=True)

        return self.failures.run_step("the node splits", run_splits)

    @cached_property
    def unrelated_means(self) -> UnrelatedMeansFit | None:
        """None if the model has no more parameters than the consistency model, and so equals it."""
        predictor = get_predictor(self.model)
        precedence = predictor.treatments_by_evidence
        design = create_unrelated_design(predictor, self.model.priors, precedence)
        if design.matrix.shape[1] <= predictor.effect_count:
            return None
        return self.failures.run_step(
            "the unrelated-mean-effects model",
            lambda: fit_unrelated_means(self.model, get_refit_seed(self.fit)),
        )

    @cached_property
    def compared_fits(self) -> Fits:
        """`fits`, then a refit of the primary model for each distribution of effects they lack.

        The refits give the DIC and the outliers, but no intervals: a common effect's undercover
        with heterogeneity, and those of t effects with skewed effects.
        """

        def refit(effects: str) -> Fit:
            model = self.model.replace(effects=effects)
            return sample_posterior(model, seed=get_refit_seed(self.fit))

        fitted = {*self.fits, *(fit.model.effects for fit in self.fits.values())}
        refits = {
            name: self.failures.run_step(f"the fit of {get_fit_title(name)}", partial(refit, name))
            for name in NETWORK_EFFECTS
            if name not in fitted
        }
        return {**self.fits, **{name: fit for name, fit in refits.items() if fit}}

    @cached_property
    def deviance(self) -> DevianceSummary:
        return summarize_fit_deviance(self.fit)

    @cached_property
    def weights(self) -> pd.DataFrame | None:
        """Each study's `t_weight` in the first fit with t effects, and whether it is an `outlier`.

        Given its k standardized contrasts z, a study's expected weight is (df + k) / (df + z'z).
        That is solved for z'z, which is compared with chi-squared(k) at a Bonferroni level. The
        factor df / (df + 2) approximates the squared scale of a t fitted to standard normal data.
        """
        fits = self.compared_fits.values()
        fit = next((fit for fit in fits if fit.model.distribution.has_unit_weights), None)
        if fit is None:
            return None
        weight = fit.posterior["weight"].mean(axis=(0, 1))
        df = np.median(fit.get_thinned_draws("df", 1_000))
        contrast_counts = self.geometry.arm_counts - 1
        distance = ((df + contrast_counts) / weight - df).clip(0) * df / (df + 2)
        is_outlier = len(weight) * chdtrc(contrast_counts, distance) < OUTLIER_FAMILYWISE_LEVEL
        columns = {"study": self.geometry.studies, "t_weight": weight, "outlier": is_outlier}
        return pd.DataFrame(columns).sort_values("t_weight", kind="stable")

    @property
    def inconsistent_splits(self) -> pd.DataFrame | None:
        splits = self.node_splits
        return None if splits is None else splits[splits["p_adjusted"] < SPLIT_FAMILYWISE_LEVEL]

    @property
    def dic_difference(self) -> float | None:
        """The DIC of the consistency model minus that of unrelated mean effects."""
        return (
            self.deviance.dic - self.unrelated_means.deviance.dic if self.unrelated_means else None
        )

    @property
    def has_poor_fit(self) -> bool:
        """Whether the deviance at the posterior mean is large for its degrees of freedom."""
        deviance = self.deviance
        df = max(deviance.data_point_count - deviance.p_d, 1)
        return bool(chdtrc(df, max(deviance.residual_deviance - deviance.p_d, 0)) < POOR_FIT_LEVEL)

    @property
    def data_point_counts(self) -> np.ndarray:
        """The number of arms in each study or, for contrast data, of independent contrasts."""
        return self.geometry.arm_counts - self.has_contrast_data

    def compute_study_deviance(self, summary: DevianceSummary) -> np.ndarray:
        """Sum the residual deviance in `summary` over each study's arms."""
        return np.bincount(self.geometry.study_of_arm, summary.row_deviance)

    @property
    def excess_deviance(self) -> pd.Series:
        """Each study's residual deviance minus its data points, from the largest down."""
        excess = self.compute_study_deviance(self.deviance) - self.data_point_counts
        return pd.Series(excess, self.geometry.studies).sort_values(ascending=False, kind="stable")

    @property
    def has_contrast_data(self) -> bool:
        return not get_likelihood(self.model).has_baselines

    def collect_warnings(self) -> list[Diagnostic]:
        checks = {
            "the check of consistency": self._check_consistency,
            "the check of fit": self._check_fit,
            "the check for outliers": self._check_outliers,
            "the check of prior influence": self._check_priors,
        }
        collect = self.failures.collect_items
        return [warning for name, check in checks.items() for warning in collect(name, check)]

    def _check_consistency(self) -> Iterator[Diagnostic]:
        splits, flagged = self.node_splits, self.inconsistent_splits
        if splits is not None and flagged is not None:
            if len(flagged):
                yield _create_warning(
                    "inconsistent_split",
                    comparisons=_list_comparisons(flagged),
                    measure=self.measure,
                    direct=get_intervals(flagged, "direct")[0],
                    indirect=get_intervals(flagged, "indirect")[0],
                    p_value=flagged["p_value"].iloc[0],
                    p_adjusted=flagged["p_adjusted"].iloc[0],
                    split_count=len(splits),
                    has_multi_arm_study=self._has_multi_arm_study(*_list_comparisons(flagged)[0]),
                )
            if not splits["converged"].all():
                comparisons = _list_comparisons(splits[~splits["converged"]])
                yield _create_warning("split_not_converged", comparisons=comparisons)
        if self.unrelated_means and not self.unrelated_means.is_converged:
            yield _create_warning("refit_not_converged", title=UNRELATED_MEANS)
        if (self.dic_difference or 0) > MIN_DIC_DIFFERENCE:
            yield _create_warning("unrelated_means_fit_better", difference=self.dic_difference)

    def _has_multi_arm_study(self, *pair: str) -> bool:
        incidence = self.geometry.incidence
        has_pair = incidence[:, list(map(self.geometry.treatments.index, pair))].all(axis=1)
        return bool((incidence[has_pair].sum(axis=1) > 2).any())

    def _check_fit(self) -> Iterator[Diagnostic]:
        for name, fit in self.compared_fits.items():
            if name not in self.fits and fit.diagnostics:
                yield _create_warning("refit_not_converged", title=get_fit_title(name))
        if self.has_poor_fit:
            excess = self.excess_deviance
            yield _create_warning(
                "poor_fit",
                residual_deviance=self.deviance.residual_deviance,
                data_point_count=self.deviance.data_point_count,
                studies=tuple(excess.index[excess > excess.iloc[0] / 2][:3]),
                has_heterogeneity=self.model.distribution.has_heterogeneity,
            )

    def _check_outliers(self) -> Iterator[Diagnostic]:
        if self.weights is not None and self.weights["outlier"].any():
            outliers = self.weights[self.weights["outlier"]]
            yield _create_warning(
                "outliers", studies=tuple(outliers["study"]), weights=tuple(outliers["t_weight"])
            )

    def _check_priors(self) -> Iterator[Diagnostic]:
        if "tau" in self.fit.posterior:
            shift = compute_scale_shift(self.fit, "tau")
            if not self.fit.is_identified("tau") or (shift and shift.is_negligible):
                yield _create_warning("tau_equals_prior")


def summarize_fit_deviance(fit: Fit) -> DevianceSummary:
    return summarize_deviance(fit.model, fit.posterior["eta"])


def _list_comparisons(splits: pd.DataFrame) -> tuple[tuple[str, str], ...]:
    return tuple(zip(splits["treatment"], splits["comparator"], strict=True))
