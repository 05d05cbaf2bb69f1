"""Reference predictive densities by direct calculation, sharing no code with dpzoo."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.special import betaln, expit, gammaln, log_expit, logsumexp


def integrate_log_concave(log_integrand, low, high, nodes=121):
    """Return the log integral along the last axis, narrowing the grid around the mass."""
    while True:
        x = np.linspace(low, high, nodes, axis=-1)
        values, step = log_integrand(x), (high - low) / (nodes - 1)
        is_significant = values > values.max(axis=-1, keepdims=True) - 25
        if (is_significant.sum(axis=-1) > nodes / 2).all():
            return logsumexp(values, axis=-1) + np.log(step)
        low = np.where(is_significant, x, np.inf).min(axis=-1) - step
        high = np.where(is_significant, x, -np.inf).max(axis=-1) + step


def compute_normal_logpdf(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def compute_binomial_logpmf(k, n, logit):
    return (
        k * log_expit(logit) + (n - k) * log_expit(-logit) - betaln(k + 1, n - k + 1) - np.log1p(n)
    )


def compute_trial_log_likelihood(counts, nu0, tau_nu, theta, nodes=121):
    events_t, n_t, events_c, n_c = counts
    half_effect, radius = np.asarray(theta)[:, None] / 2, np.full(len(theta), 50 + 10 * tau_nu)

    def log_integrand(nu):
        arms = compute_binomial_logpmf(events_t, n_t, nu + half_effect) + compute_binomial_logpmf(
            events_c, n_c, nu - half_effect
        )
        return arms + compute_normal_logpdf(nu, nu0, tau_nu)

    return integrate_log_concave(log_integrand, nu0 - radius, nu0 + radius, nodes)


def compute_trial_log_marginal(counts, nu0, tau_nu, mu0, tau, nodes=121):
    log_likelihood, radius = (
        partial(compute_trial_log_likelihood, counts, nu0, tau_nu, nodes=nodes),
        np.array(50 + 10 * min(tau, 50)),
    )
    return integrate_log_concave(
        lambda x: log_likelihood(x) + compute_normal_logpdf(x, mu0, tau), -radius, radius, nodes
    )


def compute_label_log_prior(labels, alpha, n_atoms):
    """log P(labels) under a truncated stick, as a product of Beta integrals."""
    sizes = np.bincount(labels, minlength=n_atoms)
    tail_sizes = len(labels) - sizes.cumsum()
    return np.sum((betaln(1 + sizes, alpha + tail_sizes) - betaln(1, alpha))[:-1])


def compute_urn_weights(other_labels, alpha, n_atoms):
    """Return the weights of each other unit's effect and of the base measure in a unit's prior."""
    if not n_atoms:
        return np.ones(len(other_labels)) / (len(other_labels) + alpha), alpha / (
            len(other_labels) + alpha
        )
    joint = [
        compute_label_log_prior(np.append(other_labels, r), alpha, n_atoms) for r in range(n_atoms)
    ]
    probability, sizes = (
        np.exp(joint - logsumexp(joint)),
        np.bincount(other_labels, minlength=n_atoms),
    )
    return probability[other_labels] / sizes[other_labels], probability[sizes == 0].sum()


def get_prior_components(model, draw, i):
    """Return (weight, centre, fraction of the base covariance) for each component of the prior."""
    if "cluster" not in draw:
        return [(1.0, draw["mu0"], 1.0)]
    weights, base_weight = compute_urn_weights(
        np.delete(draw["cluster"], i), draw["alpha"], model.n_atoms
    )
    centres = np.delete(draw.get("component_mean", draw["theta"]), i, axis=0)
    within = 1 - draw.get("between_share", 1.0)
    return [
        (base_weight, draw["mu0"], 1.0),
        *((w, a, within) for w, a in zip(weights, centres, strict=True)),
    ]


def get_unit_data(model, draw, i):
    """Return unit i's columns, Z and X beta, and the base covariance."""
    predictor, tau = model.predictor, np.atleast_1d(draw["tau"])
    rows = predictor.unit_of_row == i
    columns = {name: values[rows] for name, values in predictor.columns.items()}
    cov = np.outer(tau, tau) * draw.get("corr", 1.0)
    return columns, predictor.random_matrix[rows], predictor.fixed_matrix[rows] @ draw["beta"], cov


def get_skew_t_location_and_scale(draw):
    df, skew = draw["df"], draw["skew"]
    mean = skew * np.sqrt(df / np.pi) * np.exp(gammaln((df - 1) / 2) - gammaln(df / 2))
    scale = draw["tau"] / np.sqrt(df / (df - 2) - mean**2)
    return draw["mu0"] - scale * mean, scale


def compute_skew_t_logpdf(theta, draw):
    """Azzalini's density: twice Student's, times a distribution function with df + 1."""
    df, skew, (location, scale) = draw["df"], draw["skew"], get_skew_t_location_and_scale(draw)
    x = (theta - location) / scale
    argument = skew / np.sqrt(1 - skew**2) * x * np.sqrt((df + 1) / (df + x**2))
    with np.errstate(divide="ignore"):
        return np.log(2 / scale) + stats.t.logpdf(x, df) + np.log(stats.t.cdf(argument, df + 1))


def integrate_skew_t_predictive(y, sd, draw):
    """Integrate over theta, on a grid that is dense near the location of G and near the data."""
    location, scale = get_skew_t_location_and_scale(draw)
    offsets = np.sinh(np.linspace(-16, 16, 4001)) / 100
    centre = np.average(y, weights=sd**-2.0)
    theta = np.unique([location + scale * offsets, centre + sd.min() * offsets])
    terms = compute_skew_t_logpdf(theta, draw)
    terms += compute_normal_logpdf(y, theta[:, None], sd).sum(axis=1)
    return logsumexp(terms, b=np.gradient(theta))


def compute_normal_predictive(model, draw, i):
    """log p(y_i | hyperparameters, others' effects), with dense covariance matrices."""
    columns, z, offset, cov = get_unit_data(model, draw, i)
    errors = columns.get("se", np.ones(len(z))) * draw["sigma"]
    noise = np.diag(errors**2 + draw.get("tau_within", 0) ** 2)
    if "skew" in draw:
        return integrate_skew_t_predictive(columns["y"] - offset, np.sqrt(np.diag(noise)), draw)
    if "residual_cov" in model.priors:
        is_observed = np.isin(np.unique(model.predictor.time), columns["time"])
        noise = np.array(model.priors["residual_cov"].args[0])[np.ix_(is_observed, is_observed)]

    def compute_log_density(centre, fraction):
        mean = offset + z @ np.atleast_1d(centre)
        return stats.multivariate_normal.logpdf(
            columns["y"], mean, noise + fraction * z @ cov @ z.T
        )

    if "df" not in draw:
        components = get_prior_components(model, draw, i)
        return logsumexp(
            [compute_log_density(*component[1:]) for component in components],
            b=[component[0] for component in components],
        )
    df, step = draw["df"], min(0.4, draw["df"] ** -0.5)
    chi2 = df * np.exp(step * np.arange(-40, 10))
    terms = [
        compute_log_density(draw["mu0"], (df - 2) / node) for node in chi2
    ] + stats.chi2.logpdf(chi2, df)
    return logsumexp(terms, b=step * chi2)


def simulate_likelihoods(model, draw, i, rng, count=150_000):
    """p(y_i | its effects), for effects drawn from their prior given the others'."""
    columns, z, offset, cov = get_unit_data(model, draw, i)
    weight, centre, fraction = map(
        np.array, zip(*get_prior_components(model, draw, i), strict=True)
    )
    component = rng.choice(len(weight), count, p=weight)
    fraction = (
        (draw["df"] - 2) / rng.chisquare(draw["df"], count) if "df" in draw else fraction[component]
    )
    noise = np.sqrt(fraction)[:, None] * rng.multivariate_normal(np.zeros(len(cov)), cov, count)
    if "skew" in draw:
        skew, (location, scale) = draw["skew"], get_skew_t_location_and_scale(draw)
        x = stats.skewnorm.rvs(skew / np.sqrt(1 - skew**2), size=count, random_state=rng)
        x *= np.sqrt(fraction * draw["df"] / (draw["df"] - 2))
        noise = (location - draw["mu0"] + scale * x)[:, None]
    eta = rng.normal(
        (centre[component].reshape(count, -1) + noise) @ z.T + offset, draw.get("tau_within", 0)
    )
    return np.nan_to_num(_compute_row_likelihoods(model, columns, eta, draw, rng)).prod(axis=1)


def _compute_row_likelihoods(model, columns, eta, draw, rng):
    if "overdispersion" in draw:
        shape = draw["overdispersion"] ** -2.0
        return stats.nbinom.pmf(
            columns["y"], shape, shape / (shape + columns.get("exposure", 1) * np.exp(eta))
        )
    if "y" in columns:
        return np.where(columns["y"], expit(eta), expit(-eta))
    if "n" in columns:
        return np.exp(compute_binomial_logpmf(columns["events"], columns["n"], eta))
    if "events" in columns:
        return stats.poisson.pmf(columns["events"], columns["time"] * np.exp(eta))
    nu = rng.normal(draw["nu0"], draw["tau_nu"], eta.shape)
    if "time_t" in columns:
        treated = stats.poisson.pmf(columns["events_t"], columns["time_t"] * np.exp(nu + eta / 2))
        return treated * stats.poisson.pmf(
            columns["events_c"], columns["time_c"] * np.exp(nu - eta / 2)
        )
    inverse_odds_product, ratio, difference = np.exp(-2 * nu), np.exp(eta), np.tanh(eta)
    risk_given_ratio = 2 / (
        1 + ratio + np.sqrt((1 - ratio) ** 2 + 4 * ratio * inverse_odds_product)
    )
    risk_given_difference = (
        2
        * (1 - difference)
        / (
            2
            - difference
            + inverse_odds_product * difference
            + np.sqrt(4 * inverse_odds_product + difference**2 * (1 - inverse_odds_product) ** 2)
        )
    )
    p_t, p_c = {
        "or": (expit(nu + eta / 2), expit(nu - eta / 2)),
        "rr": (ratio * risk_given_ratio, risk_given_ratio),
        "rd": (risk_given_difference + difference, risk_given_difference),
    }[model.resolved_options["measure"]]
    treated = stats.binom.pmf(columns["events_t"], columns["n_t"], p_t)
    return treated * stats.binom.pmf(columns["events_c"], columns["n_c"], p_c)
