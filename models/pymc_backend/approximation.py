"""Gaussian approximations to the likelihood of each unit's effect, and of mu0 and beta.

They are no part of the model: they only set the parameterization that NUTS samples.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from ..model import Model
from ..predictors.hyperpriors import compute_mean_prior
from .design import DesignTensors
from .likelihoods import create_likelihood_builder
from .reparameterization import Hint, Tensor
from .variables import add_data


class HintBuilder:
    """Derives hints from each row's estimate of eta.

    Each column of [Z X y] is regressed on each unit's Z by weighted least squares. `between`
    (unit, coef, column) holds the coefficients, and `within` (row, column) the residuals.
    """

    def __init__(self, model: Model, inputs: Mapping[str, Tensor], design: DesignTensors) -> None:
        self.model, self.design = model, design
        predictor, n_coefs = model.predictor, model.predictor.n_coefs
        likelihood = create_likelihood_builder(model.likelihood)
        y, se = likelihood.gaussian_approximation
        errors = likelihood.build_approximation_errors(add_data("hint_se", se), inputs)
        self.row_hint = Hint(add_data("hint_y", y), errors**-2)

        columns = np.column_stack([predictor.scaled_matrix, y])
        z = columns[:, :n_coefs]
        row_products = (z / se[:, None] ** 2)[:, :, None] * columns[:, None, :]
        cross_products = np.zeros((model.n_units, n_coefs, columns.shape[1]))
        np.add.at(cross_products, predictor.unit_of_row, row_products)
        information = cross_products[:, :, :n_coefs]
        self.between = np.linalg.pinv(information, 1e-10, hermitian=True) @ cross_products
        self.within = columns - np.einsum("ja,jac->jc", z, self.between[predictor.unit_of_row])
        # Plug-in precisions, which do not depend on the parameters.
        self.default_row_precision = se**-2.0
        self.default_unit_precision = np.einsum("iaa->ia", information)

    def build_row_hint(self, offset: Tensor) -> Hint:
        """Return the hint for each row's eta minus `offset`."""
        return Hint(self.row_hint.estimate - offset, self.row_hint.precision)

    def build_unit_hint(self, beta: Tensor | None = None) -> Hint:
        """Return the hint for each unit's effect, given `beta`."""
        if beta is None:
            return self._unit_hint
        fixed_terms = self._drop_scalar_axis(self.between[:, :, self.model.predictor.n_coefs : -1])
        shift = (add_data("hint_terms", fixed_terms) * beta).sum(axis=-1)
        return Hint(self._unit_hint.estimate - shift, self._unit_hint.precision)

    def create_coefficient_regression(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return x, y and the square roots of the default weights of a regression on (mu0, beta).

        Its rows are those of `between` and `within`.
        """
        estimates, unit_precision = self.between[:, :, -1], self.default_unit_precision
        if self.model.distribution.has_heterogeneity:
            robust_sd = np.sqrt(np.median((estimates - np.median(estimates, axis=0)) ** 2, axis=0))
            unit_precision = Hint(estimates, unit_precision).add_variance(robust_sd).precision
        sqrt_weights = np.sqrt(np.concatenate([unit_precision.ravel(), self.default_row_precision]))
        stacked = np.vstack([self.between.reshape(unit_precision.size, -1), self.within])
        return stacked[:, :-1], stacked[:, -1], sqrt_weights

    def build_coefficient_hint(self, sd: Tensor) -> tuple[Tensor, Tensor, Hint]:
        """Return the prior (mu0, beta) = mean + factor e, e ~ Normal(0, I), and a hint for e.

        Effects with SD `sd` are integrated out. The factor is rotated so that, at the default
        precisions, the coordinates of e are also independent in the posterior.
        """
        mean, factor = compute_mean_prior(self.model.predictor, self.model.priors)
        x, y, sqrt_weights = self.create_coefficient_regression()
        y = y - x @ mean
        rotation = np.linalg.svd(sqrt_weights[:, None] * (x @ factor), full_matrices=False).Vh.T
        factor = factor @ rotation
        x = x @ factor
        default_estimate = np.linalg.lstsq(sqrt_weights[:, None] * x, sqrt_weights * y)[0]

        # One diagonal Newton step from that estimate, at the parameter-dependent precisions.
        unit_weights = self._unit_hint.add_variance(sd).precision.ravel()
        weights = pt.concatenate([unit_weights, self._row_precision])
        information = weights @ add_data("hint_squares", x**2) + 1e-9
        score = weights @ add_data("hint_products", x * (y - x @ default_estimate)[:, None])
        hint = Hint(add_data("hint_common", default_estimate) + score / information, information)
        return add_data("common_mean", mean), add_data("common_root", factor), hint

    @cached_property
    def _row_precision(self) -> Tensor:
        if self.design.tau_within is None:
            return self.row_hint.precision
        return self.row_hint.add_variance(self.design.tau_within).precision

    @cached_property
    def _unit_hint(self) -> Hint:
        precision, z = self._row_precision, self.design.random_matrix
        if z is not None:
            precision = precision[:, None] * z**2
        estimate = add_data("hint_theta", self._drop_scalar_axis(self.between[:, :, -1]))
        return Hint(estimate, self.design.sum_by_unit(precision, self.model.n_units))

    def _drop_scalar_axis(self, values: np.ndarray) -> np.ndarray:
        """Remove the coefficient axis of `values` (unit, coef, ...) if the effects are scalar."""
        return values[:, 0] if self.design.random_matrix is None else values
