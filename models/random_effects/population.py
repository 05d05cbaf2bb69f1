"""Posterior draws of G as finite mixtures: their distribution functions, and effects from them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .skew_t_distribution import compute_skew_t_cdf, compute_skew_t_moments


class Population(NamedTuple):
    """For each draw, G is the mixture by `weight` of location_k + scale_k covariance_root e.

    e has mean 0 and variance 1. It is normal, Student's t given `df`, or a scalar skew-t given
    `df` and `skew`. A scale or a covariance root of 0 is a point mass.
    """

    weight: np.ndarray  # (draw, component)
    location: np.ndarray  # (draw, component, coef)
    scale: np.ndarray  # (draw, component)
    covariance_root: np.ndarray  # (draw, coef, coef)
    df: np.ndarray | None = None  # (draw,)
    skew: np.ndarray | None = None  # (draw,)

    def draw_effects(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw `count` effects from each draw of G: (draw, unit, coef)."""
        draw_count, component_count = self.weight.shape
        uniforms = rng.random((draw_count, count))
        location, scale = self.location, self.scale
        if component_count > 1:
            draws = np.arange(draw_count)[:, None]
            # One search serves all the draws, with draw d's cumulative weights in (d, d + 1].
            cumulative = self.weight.cumsum(axis=1)
            edges = (draws + cumulative / cumulative[:, -1:]).ravel()
            flat_index = _search_with_guide_table(edges, draws + uniforms, count // 8 + 1)
            flat_index = np.minimum(flat_index, (draws + 1) * component_count - 1)
            location = location.reshape(len(edges), -1).take(flat_index, axis=0)
            scale = scale.take(flat_index)
        noise, root = self._draw_standardized(rng, count), self.covariance_root
        deviations = noise * root if root.shape[1:] == (1, 1) else noise @ root.mT
        return location + scale[..., None] * deviations

    def _draw_standardized(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw e: (draw, unit, coef)."""
        shape = (len(self.weight), count, self.covariance_root.shape[1])
        if self.df is None:
            return rng.standard_normal(shape)
        df = self.df[:, None, None]
        chi_square = rng.chisquare(df, (*shape[:2], 1))
        noise = rng.standard_normal(shape)
        if self.skew is None:
            return noise * np.sqrt((df - 2) / chi_square)
        skew = self.skew[:, None, None]
        noise = skew * np.abs(rng.standard_normal(shape)) + np.sqrt(1 - skew**2) * noise
        mean, sd = compute_skew_t_moments(df, skew)
        return (noise * np.sqrt(df / chi_square) - mean) / sd

    def project_onto(self, row: np.ndarray) -> Population:
        """Return the distribution of row @ theta, such as a coefficient or the mean at one time."""
        sd = np.linalg.norm(row @ self.covariance_root, axis=-1)[:, None, None]
        location = (self.location @ row)[..., None]
        skew = None if self.skew is None else self.skew * np.sign(row[0])
        return self._replace(location=location, covariance_root=sd, skew=skew)

    def compute_cdf(self, grid: np.ndarray) -> np.ndarray:
        """Evaluate the distribution function of scalar effects: (draw, grid point)."""
        scale = self.scale * np.abs(self.covariance_root[:, 0])
        cdf = np.zeros((len(self.weight), len(grid)))
        for k in range(self.weight.shape[1]):
            z = (grid - self.location[:, k, :1]) / np.maximum(scale[:, k, None], 1e-150)
            cdf += self.weight[:, k, None] * self._compute_standardized_cdf(z)
        return cdf

    def _compute_standardized_cdf(self, z: np.ndarray) -> np.ndarray:
        """Evaluate the distribution function of e at `z`: (draw, grid point)."""
        from scipy.special import ndtr, stdtr  # slow to import, and a fit does not need it

        if self.df is None:
            return ndtr(z)
        df = self.df[:, None]
        if self.skew is None:
            return stdtr(df, z * np.sqrt(df / (df - 2)))
        mean, sd = compute_skew_t_moments(df, self.skew[:, None])
        return compute_skew_t_cdf(mean + sd * z, df, self.skew[:, None])


def _search_with_guide_table(edges: np.ndarray, keys: np.ndarray, resolution: int) -> np.ndarray:
    """Return `edges.searchsorted(keys, "right")` for `keys` from 0 to the last edge.

    A table with `resolution` cells per unit interval gives the index of every key whose cell
    contains no edge. Only the other keys need a binary search, which is several times slower.
    """
    edge_counts = np.bincount((edges * resolution).astype(int))
    indices = np.where(edge_counts, -1, edge_counts.cumsum()).take((keys * resolution).astype(int))
    needs_search = indices < 0
    indices[needs_search] = edges.searchsorted(keys[needs_search], "right")
    return indices


def create_base_measure(values: Mapping[str, np.ndarray]) -> Population:
    """Return Normal(mu0, tau), or Normal(mu0, cov), for each draw in `values`."""
    draw_count = len(values["mu0"])
    mu0 = values["mu0"].reshape(draw_count, 1, -1)
    tau = values["tau"].reshape(draw_count, -1)
    root = _compute_covariance_root(tau, values["corr"]) if tau.shape[1] > 1 else tau[..., None]
    return Population(np.ones((draw_count, 1)), mu0, np.ones((draw_count, 1)), root)


def _compute_covariance_root(tau: np.ndarray, corr: np.ndarray) -> np.ndarray:
    """Use eigenvalues, since time in calendar years can make `corr` numerically singular."""
    eigenvalues, eigenvectors = np.linalg.eigh(corr)
    return tau[:, :, None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None]
