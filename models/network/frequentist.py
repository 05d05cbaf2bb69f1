"""Frequentist network meta-analysis by weighted least squares, as in the R package netmeta.

Each arm's estimate is its study's baseline plus its treatment's level, with variance
se² + tau² / 2. Eliminating the baselines gives netmeta's model of correlated contrasts.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..frequentist.inference import SignificanceTest
from ..io.networks.graph import find_components
from ..likelihoods.network import NetworkLikelihood


class FrequentistNetwork(NamedTuple):
    """The "common" and "random" `effects` against the first treatment, and their `covariances`.

    `total` is the sum of `heterogeneity` (within designs) and `inconsistency` (between designs).
    `random_inconsistency` is the latter's test given the heterogeneity within designs.
    A treatment's values are NaN if only `omitted_studies` connect it to the first.
    """

    treatments: tuple[str, ...]
    effects: Mapping[str, np.ndarray]
    covariances: Mapping[str, np.ndarray]
    tau: float
    total: SignificanceTest
    heterogeneity: SignificanceTest
    inconsistency: SignificanceTest
    random_inconsistency: SignificanceTest
    corrected_studies: tuple[str, ...] = ()
    omitted_studies: tuple[str, ...] = ()

    @property
    def i_squared(self) -> float:
        """I², as a fraction. It is NaN if Q has no degrees of freedom."""
        q, df = self.total.statistic, self.total.df
        return 1 - df / max(q, df) if df else math.nan

    def estimate_contrast(
        self, treatment: str, comparator: str, effects: str = "random"
    ) -> tuple[float, float]:
        """Return the estimate of `treatment` minus `comparator`, and its standard error."""
        first, second = map(self.treatments.index, (treatment, comparator))
        estimates, covariance = self.effects[effects], self.covariances[effects]
        variance = covariance[first, first] + covariance[second, second]
        variance -= 2 * covariance[first, second]
        return float(estimates[first] - estimates[second]), float(np.sqrt(variance))


class Arms(NamedTuple):
    """Each arm's estimate and variance, and the indices of its study and treatment."""

    y: np.ndarray
    variance: np.ndarray
    study: np.ndarray
    treatment: np.ndarray

    def select_rows(self, rows: np.ndarray) -> Arms:
        return Arms(*(values[rows] for values in self))


class _WeightedFit(NamedTuple):
    """`q` has the expectation `df` + `trace` tau² if the fit's own tau is 0."""

    levels: np.ndarray
    covariance: np.ndarray
    q: float
    df: int
    trace: float


def fit_frequentist_network(likelihood: NetworkLikelihood) -> FrequentistNetwork:
    """Fit the arms' estimates, without covariates.

    As in netmeta, a study is omitted if no patient has the event, or if all do.
    """
    predictor, estimates = likelihood.predictor, likelihood.compute_estimates()
    study, labels = predictor.unit_of_row, np.array(predictor.labels, dtype=object)
    is_omitted = np.zeros(len(labels), dtype=bool)
    if "events" in (columns := predictor.columns):
        is_omitted = np.bincount(study, columns["events"]) == 0
        if "n" in columns:
            is_omitted |= np.bincount(study, columns["n"] - columns["events"]) == 0
    is_corrected = (np.bincount(study, estimates.corrected) > 0) & ~is_omitted
    arms = Arms(estimates.y, estimates.se**2, study, predictor.treatment_of_row)
    return pool_arms(arms.select_rows(~is_omitted[study]), tuple(predictor.treatments))._replace(
        corrected_studies=tuple(labels[is_corrected]), omitted_studies=tuple(labels[is_omitted])
    )


def pool_arms(arms: Arms, treatments: tuple[str, ...]) -> FrequentistNetwork:
    """Fit common and random effects, with the generalized DerSimonian-Laird estimate of tau."""
    common = _fit_weighted(arms, len(treatments), 0.0)
    tau = _estimate_tau([common])
    fits = {"common": common, "random": _fit_weighted(arms, len(treatments), tau)}
    designs = _split_designs(arms)
    within = [_fit_weighted(design, design.treatment.max() + 1, 0.0) for design in designs]
    tau_within = _estimate_tau(within)
    random_within = [_fit_weighted(d, d.treatment.max() + 1, tau_within) for d in designs]
    return FrequentistNetwork(
        treatments,
        {name: fit.levels for name, fit in fits.items()},
        {name: fit.covariance for name, fit in fits.items()},
        tau if common.df else math.nan,
        SignificanceTest(common.q, common.df),
        SignificanceTest(sum(fit.q for fit in within), sum(fit.df for fit in within)),
        _test_between_designs(common, within),
        _test_between_designs(_fit_weighted(arms, len(treatments), tau_within), random_within),
    )


def _fit_weighted(arms: Arms, treatment_count: int, tau: float) -> _WeightedFit:
    """Fit the levels with each study's weighted mean removed, which eliminates its baseline."""
    weights = 1 / (arms.variance + tau**2 / 2)
    labels, study = np.unique(arms.study, return_inverse=True)
    # The first treatment of each component is held at 0.
    components = list(map(sorted, find_components(study.tolist(), arms.treatment.tolist())))
    free = np.array([t for component in components for t in component[1:]], dtype=int)
    values = np.column_stack([arms.treatment[:, None] == free, arms.y])
    fractions = weights / np.bincount(study, weights)[study]
    means = np.zeros((len(labels), values.shape[1]))
    np.add.at(means, study, fractions[:, None] * values)
    values -= means[study]
    design, y = values[:, :-1], values[:, -1]
    weighted_design = weights[:, None] * design
    inverse = np.linalg.inv(design.T @ weighted_design)
    coefficients = inverse @ (weighted_design.T @ y)
    df = len(y) - len(labels) - len(free)
    q = float(weights @ (y - design @ coefficients) ** 2) if df else 0.0
    trace = weights @ (1 - fractions) - np.vdot(inverse, weighted_design.T @ weighted_design)
    is_connected = np.isin(np.arange(treatment_count), next((c for c in components if 0 in c), 0))
    levels, covariance = np.zeros(treatment_count), np.zeros((treatment_count, treatment_count))
    levels[free], covariance[np.ix_(free, free)] = coefficients, inverse
    levels[~is_connected] = covariance[~is_connected] = covariance[:, ~is_connected] = np.nan
    return _WeightedFit(levels, covariance, q, df, float(trace) / 2)


def _estimate_tau(fits: list[_WeightedFit]) -> float:
    """Equate the total Q of common-effect `fits` to its expectation."""
    excess = sum(fit.q - fit.df for fit in fits)
    return math.sqrt(excess / sum(fit.trace for fit in fits)) if excess > 0 else 0.0


def _split_designs(arms: Arms) -> list[Arms]:
    """Group the studies by their sets of treatments. A set with one arm of each has no Q."""
    rows_by_design: dict[frozenset[int], list[int]] = {}
    for study in np.unique(arms.study):
        rows = np.flatnonzero(arms.study == study).tolist()
        rows_by_design.setdefault(frozenset(arms.treatment[rows].tolist()), []).extend(rows)
    return [
        arms.select_rows(np.array(rows))
        for design, rows in rows_by_design.items()
        if len(rows) > len(design)
    ]


def _test_between_designs(total: _WeightedFit, within: list[_WeightedFit]) -> SignificanceTest:
    df = total.df - sum(fit.df for fit in within)
    return SignificanceTest(max(total.q - sum(fit.q for fit in within), 0.0) if df else 0.0, df)
