"""Every number in the report on a network, independent of its wording and layout."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from dpzoo.models.diagnostics.statistics import compute_chain_statistics
from dpzoo.models.frequentist.estimators import compute_wald_interval
from dpzoo.models.network.accessors import get_likelihood, get_predictor
from dpzoo.models.network.frequentist import FrequentistNetwork, fit_frequentist_network
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.results import Fit
from dpzoo.models.summaries import summarize_draws

from ..estimands.fits import Fits, select_heterogeneous_fits, validate_prob
from ..estimands.summary_columns import add_reporting_scale
from .absolute import resolve_reference_risk, tabulate_absolute_effects
from .checks import UNRELATED_MEANS, NetworkChecks, summarize_fit_deviance
from .effects import TreatmentEffects, collect_effects, parse_point
from .ranking import Ranking, validate_better
from .sensitivity import refit_with_other_priors

type Interval = tuple[float, float, float]

_MISSING: Interval = math.nan, math.nan, math.nan


class NetworkAnalysis(NetworkChecks):
    """The estimates and checks of `fits`, each computed on first use. The first fit is primary."""

    def __init__(
        self,
        fits: Fits,
        prob: float = 0.95,
        better: str | None = None,
        at: CovariatePoint | None = None,
        control_risk: float | None = None,
    ) -> None:
        super().__init__(fits, validate_prob(prob))
        self.primary_name = next(iter(fits))
        self.better = None if better is None else validate_better(better)
        self.point = parse_point(fits, at)
        self.reference_risk = resolve_reference_risk(self.model, control_risk)
        self.effects = collect_effects(fits, self.point)
        self.primary_effects = self.effects[self.primary_name]
        self.treatments = self.geometry.treatments
        self.reference = self.treatments[0]

    @cached_property
    def order(self) -> np.ndarray:
        """The treatment indices by their medians: the best first, or else the lowest."""
        medians = np.median(self.primary_effects.draws, axis=(0, 1))
        return np.argsort(-medians if self.better == "higher" else medians, kind="stable")

    def tabulate_against(self, effects: TreatmentEffects, comparator: int = 0) -> pd.DataFrame:
        """Return the other treatments' contrasts with `comparator` in `order`, with their
        numbers of `studies` and of `direct` comparisons."""
        counts = self.geometry.study_counts
        others = np.delete(np.arange(len(counts)), comparator)
        table = effects.tabulate_contrasts(self.prob, [comparator]).set_axis(others)
        table = table.assign(studies=counts.diagonal()[others], direct=counts[comparator, others])
        return table.loc[self.order[self.order != comparator]]

    @cached_property
    def against_reference(self) -> dict[str, pd.DataFrame]:
        return {name: self.tabulate_against(effects) for name, effects in self.effects.items()}

    @property
    def estimates(self) -> pd.DataFrame:
        """The primary fit's estimates against the reference."""
        return self.against_reference[self.primary_name]

    @cached_property
    def league(self) -> pd.DataFrame:
        """The primary fit's estimates of every contrast."""
        return self.primary_effects.tabulate_contrasts(self.prob)

    @property
    def league_intervals(self) -> np.ndarray:
        """The (median, lower, upper) of treatment i against j at [i, j], both in `order`."""
        count = len(self.treatments)
        intervals = np.zeros((count, count, 3))
        intervals[~np.eye(count, dtype=bool)] = self.league[["median", "lower", "upper"]]
        return intervals.swapaxes(0, 1)[np.ix_(self.order, self.order)]

    @property
    def treatment_counts(self) -> pd.DataFrame:
        return self.geometry.tabulate_treatments(self.model.table.columns.get("events"))

    @property
    def comparison_counts(self) -> pd.DataFrame:
        """The evidence on each direct comparison, and whether it has a node split."""
        table, keys = self.geometry.tabulate_comparisons(), ["treatment", "comparator"]
        if self.node_splits is None:
            return table
        is_split = table.set_index(keys).index.isin(self.node_splits.set_index(keys).index)
        return table.assign(evidence=np.where(is_split, "direct and indirect", "direct"))

    @cached_property
    def ranking(self) -> Ranking | None:
        return Ranking.from_draws(self.primary_effects.draws, self.better) if self.better else None

    @cached_property
    def absolute_effects(self) -> pd.DataFrame | None:
        if self.reference_risk is None:
            return None
        table = tabulate_absolute_effects(self.primary_effects, self.reference_risk, self.prob)
        return table.loc[[0, *self.order[self.order != 0]]]

    def summarize_tau(self, fit: Fit) -> Interval:
        """Return the median and limits of the between-study SD; NaN for a common effect."""
        if not fit.model.distribution.has_heterogeneity:
            return _MISSING
        return self._summarize_scale(fit.get_thinned_draws("tau", math.prod(fit.shape)))

    def _summarize_scale(self, draws: np.ndarray) -> Interval:
        summary = summarize_draws(draws, self.prob, heavy_tailed=True)
        return summary.median, summary.lower, summary.upper

    @cached_property
    def frequentist(self) -> FrequentistNetwork | None:
        """None with covariates, which the frequentist model lacks."""
        if self.model.predictor.terms:
            return None
        likelihood = get_likelihood(self.model)
        return self.failures.run_step(
            "the frequentist estimates", lambda: fit_frequentist_network(likelihood)
        )

    @property
    def frequentist_effects(self) -> str:
        """The frequentist counterpart of the primary fit: "common" unless both estimate tau."""
        can_estimate_tau = self.frequentist and self.frequentist.total.df
        has_heterogeneity = self.model.distribution.has_heterogeneity
        return "random" if has_heterogeneity and can_estimate_tau else "common"

    @property
    def design_p_value(self) -> float | None:
        """The p-value of the design-by-treatment test, with the primary fit's kind of effects."""
        if not (frequentist := self.frequentist):
            return None
        is_random = self.frequentist_effects == "random"
        test = frequentist.random_inconsistency if is_random else frequentist.inconsistency
        return test.p_value if test.df else None

    def tabulate_frequentist(self, pairs: pd.DataFrame, method: str) -> pd.DataFrame:
        """Estimate the contrasts in `pairs` with the `method` "random" or "common"."""
        assert self.frequentist is not None
        table = pairs[["treatment", "comparator"]].assign(method=method)
        table[["estimate", "se"]] = [
            self.frequentist.estimate_contrast(*row) for row in table.itertuples(index=False)
        ]
        median, lower, upper = compute_wald_interval(table["estimate"], table["se"], self.prob)
        table = table.assign(median=median, lower=lower, upper=upper)
        return add_reporting_scale(table, self.measure).drop(
            columns=["median", "p_greater"], errors="ignore"
        )

    @cached_property
    def model_fit(self) -> pd.DataFrame:
        """The deviance of each of `compared_fits`, and of unrelated mean effects.

        The refits with other effects have no estimate of tau, since they give no intervals.
        """
        results = {
            name: (
                self.deviance if fit is self.fit else summarize_fit_deviance(fit),
                self.summarize_tau(fit) if name in self.fits else _MISSING,
            )
            for name, fit in self.compared_fits.items()
        }
        if unrelated := self.unrelated_means:
            has_tau = self.model.distribution.has_heterogeneity
            tau = self._summarize_scale(unrelated.tau) if has_tau else _MISSING
            results[UNRELATED_MEANS] = unrelated.deviance, tau
        columns = ["residual_deviance", "data_point_count", "p_d", "dic"]
        rows = [
            [name, *(getattr(deviance, column) for column in columns), *tau]
            for name, (deviance, tau) in results.items()
        ]
        return pd.DataFrame(rows, columns=["method", *columns, "tau", "tau_lower", "tau_upper"])

    @cached_property
    def prior_refits(self) -> dict[str, TreatmentEffects]:
        """The first random-effects fit by its prior on tau, followed by its refits with others."""
        name = next(iter(select_heterogeneous_fits(self.fits)), None)
        if name is None:
            return {}
        fit = self.fits[name]
        refits = self.failures.run_step(
            "the refits with other priors", lambda: refit_with_other_priors(fit)
        )
        if not refits:
            return {}
        return {str(fit.model.priors["tau"]): self.effects[name]} | {
            prior: TreatmentEffects(refit, self.treatments, self.point)
            for prior, refit in refits.items()
        }

    @cached_property
    def prior_estimates(self) -> dict[str, pd.DataFrame]:
        return {prior: self.tabulate_against(item) for prior, item in self.prior_refits.items()}

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Each fit's free parameters as fitted, with their convergence diagnostics."""
        rows = []
        for name, fit in self.fits.items():
            reference = get_predictor(fit.model).reference
            for estimand in fit.iter_estimands("d", "beta", "tau", "df"):
                if (estimand.variable, estimand.element) != ("d", reference):
                    rows.append(
                        {"estimand": str(estimand), "method": name}
                        | fit.summarize_estimand(estimand, self.prob)._asdict()
                        | compute_chain_statistics(fit.get_draws(estimand))._asdict()
                    )
        return pd.DataFrame(rows).drop(columns="p_greater")

    @property
    def arms(self) -> pd.DataFrame:
        """The data, with each arm's residual deviance and leverage, and its study's t weight."""
        table = pd.DataFrame(dict(self.model.table.columns))
        added = {"deviance": self.deviance.row_deviance, "leverage": self.deviance.row_leverage}
        if self.unrelated_means:
            added["deviance_unrelated"] = self.unrelated_means.deviance.row_deviance
        if self.weights is not None:
            added["t_weight"] = self.weights["t_weight"][self.geometry.study_of_arm].to_numpy()
        for name, values in added.items():
            table[f"{name}_fitted" if name in table else name] = values
        return table
