"""Small networks, and the exact posterior of one with normal data, computed without dpzoo."""

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

# Three- and four-arm studies, a repeated treatment, and E, which only one study has.
STUDIES = ("AB", "AB", "AC", "BC", "ABC", "CD", "AD", "ACC", "ABCD", "DE")


def create_arms(studies=STUDIES, **columns):
    index = np.repeat(np.arange(len(studies)), list(map(len, studies)))
    labels = {"study": [f"s{i}" for i in index], "treatment": list("".join(studies))}
    return pd.DataFrame(labels | columns)


def simulate_estimates(studies=STUDIES, seed=1):
    rng, arms = np.random.default_rng(seed), create_arms(studies)
    study = pd.factorize(arms.study)[0]
    se = rng.uniform(0.1, 0.6, len(arms))
    level = pd.factorize(arms.treatment)[0] * 0.3 + rng.normal(0, 2, len(studies))[study]
    return arms.assign(y=rng.normal(level, np.hypot(se, 0.3)), se=se, dose=2 + np.sin(study))


class ExactPosterior:
    """The usual model of contrasts against each study's first arm, by quadrature over tau.

    `matrix` is the design of the arms, and `prior_cov` the covariance of its coefficients.
    """

    def __init__(self, arms, matrix, prior_cov, taus, tau_log_prior=0.0):
        first = arms.groupby("study", sort=False).cumcount().to_numpy() == 0
        baseline = np.flatnonzero(first)[pd.factorize(arms.study)[0]]
        difference = (np.eye(len(arms)) - np.eye(len(arms))[baseline])[~first]
        y, x = difference @ arms.y.to_numpy(), difference @ matrix
        means, covs, log_density = [], [], []
        for tau in taus:
            noise = difference * (arms.se.to_numpy() ** 2 + tau**2 / 2) @ difference.T
            marginal = x @ prior_cov @ x.T + noise
            gain = linalg.solve(marginal, x @ prior_cov, assume_a="pos").T
            means.append(gain @ y)
            covs.append(prior_cov - gain @ x @ prior_cov)
            log_density.append(stats.multivariate_normal.logpdf(y, cov=marginal))
        log_joint = np.array(log_density) + tau_log_prior
        self.log_evidence, self.weights = special.logsumexp(log_joint), special.softmax(log_joint)
        self.taus, self.means, self.covs = np.array(taus), np.array(means), np.array(covs)

    @property
    def tau_moments(self):
        mean = self.weights @ self.taus
        return mean, np.sqrt(self.weights @ (self.taus - mean) ** 2)

    def compute_moments(self, combination):
        means = self.means @ combination
        variances = self.covs @ combination @ combination
        mean = self.weights @ means
        return mean, np.sqrt(self.weights @ (variances + (means - mean) ** 2))


# A grid of tau with the log prior of halfnormal(0.5).
TAUS = np.arange(0.005, 2.5, 0.01)
TAU_LOG_PRIOR = special.log_softmax(stats.halfnorm.logpdf(TAUS, scale=0.5))
PRIORS = {"d": "normal(0, 2)", "tau": "halfnormal(0.5)"}


def solve_levels(arms, nodes, names):
    """Return the posterior of the levels `names` under `PRIORS`, given each arm's node."""
    matrix = 1.0 * (np.asarray(nodes)[:, None] == np.array(list(names)))
    return ExactPosterior(arms, matrix, 2.0 * np.eye(len(names)), TAUS, TAU_LOG_PRIOR)
