import numpy as np
import pytest
from cli_fixtures import forbid_failed_steps, run_cli  # noqa: F401

import dpzoo as dz


def fit_normal_and_dp(model, **options):
    return {
        effects: model.replace(effects=effects).fit(seed=1, **options)
        for effects in ("normal", "dp")
    }


@pytest.fixture(scope="session")
def fit_both():
    return fit_normal_and_dp


@pytest.fixture(scope="session")
def catheters():
    return fit_normal_and_dp(dz.BinaryMeta(dz.load("catheters")))


@pytest.fixture(scope="session")
def orthodont():
    return fit_normal_and_dp(dz.Longitudinal(dz.load("orthodont"), fixed="sex + sex:time"))


@pytest.fixture(scope="session")
def two_groups():
    """Sixteen precise studies, alternately at -1 and 1."""
    y = np.tile([-1.0, 1.0], 8) + np.random.default_rng(1).normal(0, 0.05, 16)
    return fit_normal_and_dp(
        dz.NormalLocation({"y": y, "se": np.full(16, 0.05)}, priors={"alpha": 0.5})
    )


@pytest.fixture(scope="session")
def conjugate():
    """The posterior mean and SD of mu0 ~ normal(0, sd) under normal effects with tau known."""

    def compute_moments(y, se, tau, sd):
        weight = 1 / (np.square(se) + tau**2)
        precision = weight.sum() + 1 / sd**2
        return weight @ y / precision, precision**-0.5

    return compute_moments
