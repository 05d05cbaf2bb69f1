"""Generalized least squares in the three-level model, and the steps of REML.

    y ~ Normal(X b, V)      V = diag(v + tau_within² f) + tau² [rows of the same study]

These are the data's `independent_rows`, and f is their `within_factor`. With W = V^-1,
b = (X'WX)^-1 X'W y, and P y = W (y - X b) defines P.
"""

from functools import cached_property

import numpy as np

from .rows import EstimateRows

_MAX_STEP_HALVINGS = 40


class GLSFit:
    """Generalized least squares at fixed between-study and within-study variances.

    `variances` holds those two. `wx` is X'W, `py` is P y, and `q` is y'P y.
    """

    def __init__(self, data: EstimateRows, between_variance: float, within_variance: float) -> None:
        self.data, rows = data, data.independent_rows
        self.variances = np.array((between_variance, within_variance))
        # With one row per study, V is diagonal and includes the between-study variance.
        diagonal_variance = within_variance if data.is_nested else between_variance
        self._row_weight = 1 / (rows.variance + diagonal_variance * rows.within_factor)
        if data.is_nested:
            study_weight = data.sum_by_study(self._row_weight)
            self._rank_one_coefficient = between_variance / (1 + between_variance * study_weight)
        self.wx = self.apply_precision(rows.design.T)
        self._information = information = self.wx @ rows.design
        self.cov = 1 / information if len(information) == 1 else np.linalg.inv(information)
        self.coefs = self.cov @ (self.wx @ rows.y)
        self.residuals = rows.y - rows.design @ self.coefs
        self.py = self.apply_precision(self.residuals)
        self.q = float(self.residuals @ self.py)

    def apply_precision(self, x: np.ndarray) -> np.ndarray:
        """Compute x W, by the Sherman-Morrison formula within each study."""
        weighted = x * self._row_weight
        if not self.data.is_nested:
            return weighted
        correction = self._rank_one_coefficient * self.data.sum_by_study(weighted.T).T
        return weighted - self._row_weight * correction[..., self.data.study]

    @cached_property
    def deviance(self) -> float:
        """log |V| + log |X'WX| + y'Py: -2 times the restricted log likelihood, up to a constant."""
        total = self.q - np.log(self._row_weight).sum() + np.linalg.slogdet(self._information)[1]
        if self.data.is_nested:
            total += np.log1p(self.variances[0] * self.data.sum_by_study(self._row_weight)).sum()
        return float(total)

    def compute_trace(self, between_studies: bool) -> float:
        """Compute tr(P A), where A is the derivative of V with respect to the between-study
        variance, or else the within-study variance."""
        data, wx, weight = self.data, self.wx, self._row_weight
        if not data.is_nested:
            trace_wa = weight.sum()
        elif between_studies:
            trace_wa = self.apply_precision(np.ones(len(data.y))).sum()
            wx = data.sum_by_study(wx.T).T
        else:
            root_factor = np.sqrt(data.independent_rows.within_factor)
            squares = data.sum_by_study((weight * root_factor) ** 2)
            trace_wa = (weight * root_factor**2).sum() - self._rank_one_coefficient @ squares
            wx = wx * root_factor
        return float(trace_wa - np.vdot(self.cov, wx @ wx.T))

    def find_improved_fit(self) -> GLSFit | None:
        """Take one REML step, halved until the deviance decreases; None at convergence."""
        step, expected_decrease = self._compute_average_information_step()
        if expected_decrease < 1e-12:
            return None
        for _ in range(_MAX_STEP_HALVINGS):
            candidate = GLSFit(self.data, *np.maximum(self.variances + step, 0.0))
            if candidate.deviance < self.deviance:
                return candidate
            step = step / 2
        return None

    def _compute_average_information_step(self) -> tuple[np.ndarray, float]:
        """Compute the step in `variances`, and its first-order decrease of the deviance.

        Twice the score is y'PAPy - tr(PA), and twice the average information is y'PAPAPy.
        """
        data = self.data
        if data.is_nested:
            within_apy = data.independent_rows.within_factor * self.py
            apy = np.array([data.sum_by_study(self.py)[data.study], within_apy])
        else:
            apy = np.array([self.py])
        traces = [self.compute_trace(between_studies=i == 0) for i in range(len(apy))]
        score = apy @ self.py - traces
        if not data.identifies_tau:
            score[0] = 0
        # A variance stays at the boundary unless its score is positive.
        free = np.flatnonzero((score > 0) | (self.variances[: len(apy)] > 0))
        apy = apy[free]
        cross_product = apy @ self.wx.T
        information = self.apply_precision(apy) @ apy.T - cross_product @ self.cov @ cross_product.T
        ridge = np.diag(1e-9 * (np.diag(information) + score[free] ** 2))
        step = np.zeros(2)
        step[free] = np.linalg.solve(information + ridge, score[free])
        return step, float(step[free] @ score[free])
