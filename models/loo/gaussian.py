"""A likelihood that is Gaussian in a unit's effect, combined with normal components of its prior.

    log p(y | theta) = constant - |r - R theta|² / 2        theta ~ Normal(mean, scale C C')

With B = R C, the marginal is r ~ Normal(R mean, I + scale B B'). Arrays have coefficients first and
draws last. The linear algebra loops over the few coefficients and is vectorized over the draws.
"""

from typing import NamedTuple

import numpy as np

# The rows of a lower triangular matrix, each element an array over (component, draw).
type LowerTriangle = list[list[np.ndarray]]


class GaussianFactor(NamedTuple):
    """The likelihood in square-root information form. The methods' `cov_root` is C."""

    precision_root: np.ndarray  # R, upper triangular: (coef, coef, draw)
    target: np.ndarray  # r: (coef, draw)
    log_constant: np.ndarray

    @classmethod
    def from_regression(
        cls, z: np.ndarray, y: np.ndarray, sqrt_weight: np.ndarray, log_constant: np.ndarray
    ) -> GaussianFactor:
        """Reduce -sum_j weight_j (y_j - z_j theta)² / 2 by modified Gram-Schmidt.

        `z` is (row, coef), and `y` and `sqrt_weight` are (row, draw).
        """
        n_coefs = z.shape[1]
        columns = [*(z.T[:, :, None] * sqrt_weight), y * sqrt_weight]
        upper = np.zeros((n_coefs, n_coefs + 1, y.shape[1]))
        for i in range(n_coefs):
            upper[i, i] = np.sqrt(np.square(columns[i]).sum(axis=0))
            direction = columns[i] / np.maximum(upper[i, i], 1e-300)
            for j in range(i + 1, n_coefs + 1):
                upper[i, j] = (direction * columns[j]).sum(axis=0)
                columns[j] = columns[j] - upper[i, j] * direction
        residual_sum_of_squares = np.square(columns[-1]).sum(axis=0)
        return cls(upper[:, :-1], upper[:, -1], log_constant - residual_sum_of_squares / 2)

    def compute_residuals(self, theta: np.ndarray) -> np.ndarray:
        """Return r - R theta, for `theta` of shape (coef, any, draw)."""
        return self.target[:, None] - multiply_matrices(self.precision_root, theta)

    def compute_mahalanobis(
        self, cov_root: np.ndarray, mean: np.ndarray, scale: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared Mahalanobis distance of r, and its covariance's log determinant."""
        loading = multiply_matrices(self.precision_root, cov_root)
        lower = _compute_cholesky(scale, multiply_matrices(loading, loading.swapaxes(0, 1)))
        log_det = 2 * sum(np.log(row[-1]) for row in lower)
        whitened = _solve_lower(lower, self.compute_residuals(mean))
        return compute_squared_norms(whitened), np.asarray(log_det)

    def compute_log_marginal(
        self, cov_root: np.ndarray, mean: np.ndarray, scale: np.ndarray
    ) -> np.ndarray:
        """Return log p(y) under each component: (component, draw)."""
        result, log_det = self.compute_mahalanobis(cov_root, mean, scale)
        result *= -0.5
        result += self.log_constant - log_det / 2
        return result

    def draw_effects(
        self,
        rng: np.random.Generator,
        cov_root: np.ndarray,
        mean: np.ndarray,
        scale: np.ndarray,
        from_posterior: np.ndarray,
    ) -> np.ndarray:
        """Draw theta = mean + sqrt(scale) C u, from the prior except where `from_posterior`.

        In the posterior, u has the precision I + scale B'B.
        """
        loading_t = multiply_matrices(self.precision_root, cov_root).swapaxes(0, 1)
        gram = multiply_matrices(loading_t, loading_t.swapaxes(0, 1))
        lower = _compute_cholesky(scale * from_posterior, gram)
        score = multiply_matrices(loading_t, self.compute_residuals(mean))
        u = _solve_lower(lower, np.sqrt(scale) * from_posterior * score)
        u += rng.standard_normal(u.shape)
        for i in reversed(range(len(u))):  # back substitution
            u[i] /= lower[i][i]
            for j in range(i):
                u[j] -= lower[i][j] * u[i]
        return mean + np.sqrt(scale) * multiply_matrices(cov_root, u)


def multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the matrix product for each draw along the last axis."""
    return np.einsum("abs,bks->aks", left, right)


def compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the sum of squares over the first of three axes."""
    return np.einsum("aks,aks->ks", vectors, vectors)


def _compute_cholesky(scale: np.ndarray, gram: np.ndarray) -> LowerTriangle:
    """Factorize I + scale gram. Pivots are clipped at 1, their bound in exact arithmetic."""
    lower: LowerTriangle = []
    for i in range(len(gram)):
        row: list[np.ndarray] = []
        for j in range(i):
            inner_product = sum(row[k] * lower[j][k] for k in range(j))
            row.append((scale * gram[i, j] - inner_product) / lower[j][j])
        pivot = scale * gram[i, i] - sum(map(np.square, row))
        lower.append([*row, np.sqrt(1 + np.maximum(pivot, 0))])
    return lower


def _solve_lower(lower: LowerTriangle, rhs: np.ndarray) -> np.ndarray:
    """Solve lower x = rhs by forward substitution."""
    solution = np.empty((len(rhs), *np.broadcast_shapes(rhs[0].shape, lower[0][0].shape)))
    for i, row in enumerate(lower):
        remainder = rhs[i]
        for j in range(i):
            remainder = remainder - row[j] * solution[j]
        np.divide(remainder, row[i], out=solution[i])
    return solution
