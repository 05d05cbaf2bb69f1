"""Published mixture priors, and a trial's posterior probability computed without dpzoo."""

import numpy as np
from scipy import integrate, special, stats

import dpzoo as dz


def create_prior(family, weights, first, second, **keywords):
    terms = [f"{w}*{family}({a}, {b})" for w, a, b in zip(weights, first, second, strict=True)]
    return dz.MixturePrior(" + ".join(terms), **keywords)


# The mixtures that RBesT's introductory vignettes print for their two examples.
SPONDYLITIS_PRIOR = create_prior(
    "beta",
    [0.4723034, 0.2187767, 0.1773941, 0.1315259],
    [29.9536521, 19.8356785, 11.4688323, 2.1945470],
    [92.5626364, 42.1699658, 53.2523489, 4.7800841],
)
CROHN_PRIOR = create_prior(
    "normal",
    [0.41947919, 0.38086525, 0.09983051, 0.09982505],
    [-54.24748106, -46.74973560, -53.40585020, -39.08029230],
    [17.72099173, 7.07360635, 42.44598927, 18.87401783],
    sigma=88,
)


def list_posterior_components(prior, y, n):
    """Return each component's posterior weight and SciPy distribution."""
    (a, b), outcome = prior.parameters.T, prior.outcome
    if outcome == "binary":
        log_marginal = stats.betabinom.logpmf(y, n, a, b)
        components = map(stats.beta, a + y, b + n - y, strict=True)
    elif outcome == "count":
        time = n * (prior.exposure or 1)
        log_marginal = stats.nbinom.logpmf(y, a, b / (b + time))
        components = map(stats.gamma, a + y, 0 * a, 1 / (b + time), strict=True)
    else:
        variance = prior.sigma**2 / n
        log_marginal = stats.norm.logpdf(y, a, np.sqrt(b**2 + variance))
        precision = b**-2 + 1 / variance
        components = map(
            stats.norm, (a / b**2 + y / variance) / precision, precision**-0.5, strict=True
        )
    return list(zip(special.softmax(np.log(prior.weights) + log_marginal), components, strict=True))


def integrate_probability(design, y_t, y_c):
    """Return P(treated - control > margin), by adaptive quadrature over the narrower arm."""
    total = 0.0
    for weight_t, treated in list_posterior_components(design.prior_t, y_t, design.n_t):
        for weight_c, control in list_posterior_components(design.prior_c, y_c, design.n_c):

            def compute_integrand(u, treated=treated, control=control):
                if control.std() < treated.std():
                    return treated.sf(control.ppf(u) + design.margin)
                return control.cdf(treated.ppf(u) - design.margin)

            edges = np.linspace(0, 1, 41)
            parts = integrate.tanhsinh(
                compute_integrand, edges[:-1], edges[1:], maxlevel=5, atol=1e-11
            )
            total += weight_t * weight_c * parts.integral.sum()
    return total


def simulate_power(design, true_t, true_c, rng, trial_count=3000, draw_count=4000):
    """Simulate trials, and decide each from draws of its two posteriors."""
    draws = []
    for prior, n, truth in [
        (design.prior_t, design.n_t, true_t),
        (design.prior_c, design.n_c, true_c),
    ]:
        if prior is None:
            draws.append(np.zeros((1, 1)))
            continue
        weights, (a, b), size = prior.weights, prior.parameters.T, (trial_count, 1)
        if design.outcome == "binary":
            y = rng.binomial(n, truth, size)
            log_marginal, draw = stats.betabinom.logpmf(y, n, a, b), rng.beta
            first, second = a + y, b + n - y
        elif design.outcome == "count":
            time = n * (design.exposure or 1)
            y = rng.poisson(time * truth, size)
            log_marginal, draw = stats.nbinom.logpmf(y, a, b / (b + time)), rng.gamma
            first, second = a + y, 1 / (b + time + 0 * y)
        else:
            variance = design.sigma**2 / n
            y = rng.normal(truth, variance**0.5, size)
            log_marginal, draw = stats.norm.logpdf(y, a, np.sqrt(b**2 + variance)), rng.normal
            precision = b**-2 + 1 / variance + 0 * y
            first, second = (a / b**2 + y / variance) / precision, precision**-0.5
        edges = special.softmax(np.log(weights) + log_marginal, axis=1).cumsum(axis=1)[:, None, :-1]
        index = (rng.random((trial_count, draw_count, 1)) > edges).sum(axis=2)
        draws.append(draw(*(np.take_along_axis(x, index, axis=1) for x in (first, second))))
    sign = 1 if design.direction == "greater" else -1
    probabilities = (sign * (draws[0] - draws[1] - design.margin) > 0).mean(axis=1)
    return (probabilities > design.threshold).mean()
