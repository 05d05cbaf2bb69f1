import pytest

import dpzoo as dz


@pytest.fixture(scope="session")
def smoking():
    """The fit with the priors of NICE's technical support document 4."""
    priors = {"d": "normal(0, 100)", "nu": "normal(0, 100)", "tau": "halfnormal(5)"}
    return dz.NetworkMeta(dz.load("smoking"), priors=priors).fit(seed=1)


@pytest.fixture(scope="session")
def glucose():
    model = dz.NetworkMeta(dz.load("glucose"))
    return {name: model.replace(effects=name).fit(seed=1) for name in ("normal", "t", "common")}
