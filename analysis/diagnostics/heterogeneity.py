"""The posterior of I², and each study's weight in the pooled effect."""

import numpy as np

from dpzoo.models.frequentist import has_classical_estimates
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.random_effects.skew_t_distribution import compute_skew_t_moments
from dpzoo.models.results import Fit

from .regression_data import build_regression_data

_MIN_DRAWS, _MAX_DRAWS = 100, 2_000
_MAX_ARRAY_SIZE = 1_000_000  # draws times rows


def compute_i_squared(fit: Fit) -> dict[str, np.ndarray]:
    """Compute draws of I², from 0 to 100: "total" and, if nested, "between" and "within".

    I² = variance / (variance + a typical sampling variance), where the variance is pop_sd² plus
    any tau_within². With moderators it is the residual I². Without standard errors, or with a
    common effect, the result is empty.
    """
    model, data = fit.model, build_regression_data(fit.model)
    if data is None or not has_classical_estimates(model.likelihood):
        return {}
    if not model.distribution.has_heterogeneity:
        return {}
    between_variance = fit.posterior["pop_sd"] ** 2
    if not model.predictor.is_nested:
        return {"total": data.compute_i2(between_variance)}
    within_variance = model.layout.get_parameter(fit.posterior, "tau_within") ** 2
    percent_scale = 100 / (between_variance + within_variance + data.typical_variance)
    return {
        "total": data.compute_i2(between_variance + within_variance),
        "between": percent_scale * between_variance,
        "within": percent_scale * within_variance,
    }


@memoize_per_instance
def compute_row_weights(fit: Fit) -> np.ndarray | None:
    """Compute each row's weight in `pop_mean`, in percent, averaged over the posterior.

    Conditional on the variances and clusters, the mean of pop_mean is a weighted mean of the
    estimates. Cluster k pools its studies with precision P_k, and its centre has prior variance
    A_k. Then

        mu0 = sum_k c_k mean_k,        c_k proportional to 1 / (A_k + 1 / P_k)
        pop_mean = mu0 + sum_k w_k B_k (mean_k - mu0),        B_k = A_k / (A_k + 1 / P_k)

    with w_k = n_k / (n + alpha). Without clusters each study is a singleton, and w_k = 0. Priors
    and moderators are ignored, and counts and skew-t effects enter by their normal approximations.
    A study's weight is shared in proportion to its rows' precisions, since with correlated errors
    a row's exact weight can be negative.
    """
    model, data = fit.model, build_regression_data(fit.model)
    if data is None:
        return None
    row_count = len(data.y)
    values = fit.get_pooled_draws(
        int(np.clip(_MAX_ARRAY_SIZE // row_count, _MIN_DRAWS, _MAX_DRAWS))
    )
    tau2, between_fraction = values["tau"] ** 2, values.get("between_share", 1.0)
    draw_count = len(tau2)
    # From here on, arrays are shaped (row, draw) or (study, draw).
    if has_classical_estimates(model.likelihood):
        sampling_variance = data.variance[:, None]
    else:
        sampling_variance = np.ones((row_count, 1)) * values["sigma"] ** 2
    within_variance = values.get("tau_within", np.zeros(draw_count)) ** 2
    row_precision = 1 / (sampling_variance + within_variance)
    total_row_precision = data.sum_by_study(row_precision)
    row_fraction = row_precision / total_row_precision[data.study]
    if data.correlation:
        rows = data.independent_rows
        variance = rows.variance[:, None] + np.outer(rows.within_factor, within_variance)
        total_row_precision = data.sum_by_study(1 / variance)
    study_precision = 1 / (1 / total_row_precision + (1 - between_fraction) * tau2)
    prior_variance = between_fraction * tau2
    if model.distribution.has_unit_weights:
        skew = values.get("skew", np.zeros(draw_count))
        _, sd = compute_skew_t_moments(values["df"], skew)
        # Given its weight, an effect is skew-normal, and normal if skew is 0.
        prior_variance = prior_variance * (1 - 2 * skew**2 / np.pi) / (sd**2 * values["weight"].T)
    if fit.cluster is None:
        cluster_precision, cluster_weight = study_precision, np.zeros(study_precision.shape)
    else:
        labels = values["cluster"].T
        cluster_index = labels + (int(labels.max()) + 1) * np.arange(draw_count)
        cluster_precision = np.bincount(cluster_index.ravel(), study_precision.ravel())[
            cluster_index
        ]
        cluster_size = np.bincount(cluster_index.ravel())[cluster_index]
        cluster_weight = cluster_size / (data.n_studies + values["alpha"])
    mu0_weight = study_precision / (1 + prior_variance * cluster_precision)
    direct_weight = cluster_weight * (prior_variance * mu0_weight)
    indirect_weight = (1 - direct_weight.sum(axis=0)) * mu0_weight / mu0_weight.sum(axis=0)
    study_weight = direct_weight + indirect_weight
    return 100 * (row_fraction * study_weight[data.study]).mean(axis=1)
