"""The benchmark networks: the bundled ones, and simulated ones up to the stated limits."""

import numpy as np
import pandas as pd
from scipy.special import expit

import dpzoo as dz
from dpzoo.models.zoo import NetworkMeta


def simulate_network(study_count: int, treatment_count: int, has_events: bool) -> pd.DataFrame:
    """Simulate arms with normal effects, seeded by `study_count`. One study in seven has three.

    A treatment is chosen with a probability inverse to its rank, so there are a few hubs.
    """
    rng, popularity = np.random.default_rng(study_count), 1 / np.arange(1, treatment_count + 1)
    # The first studies form a tree, so that the network is connected.
    studies = [np.array([rng.integers(new), new]) for new in range(1, treatment_count)]
    for index in range(len(studies), study_count):
        arm_count = 2 if index % 7 else 3
        studies.append(rng.choice(treatment_count, arm_count, False, popularity / popularity.sum()))
    study, treatment = (
        np.repeat(np.arange(study_count), list(map(len, studies))),
        np.hstack(studies),
    )
    eta = rng.normal(-1.5, 0.6, study_count)[study] + rng.normal(0, 0.3, treatment_count)[treatment]
    eta += rng.normal(0, 0.3 / np.sqrt(2), len(eta))
    n = np.ceil(150 * rng.lognormal(0, 0.7, study_count)).astype(int)[study]
    arms = pd.DataFrame({"study": study, "treatment": [f"drug {t}" for t in treatment], "n": n})
    if has_events:
        return arms.assign(events=rng.binomial(n, expit(eta)))
    return arms.assign(mean=rng.normal(eta, 2 / np.sqrt(n)), sd=2.0)


def build_network_models() -> list[tuple[str, NetworkMeta]]:
    """Return each case's name and model."""
    smoking = dz.load("smoking")
    return [
        ("smoking network", NetworkMeta(smoking)),
        ("smoking network", NetworkMeta(smoking, "t")),
        ("glucose network", NetworkMeta(dz.load("glucose"))),
        ("network of 110 odds ratios, 12 treatments", NetworkMeta(simulate_network(110, 12, True))),
        ("network of 100 means, 40 treatments", NetworkMeta(simulate_network(100, 40, False))),
        (
            "network of 1000 odds ratios, 100 treatments",
            NetworkMeta(simulate_network(1000, 100, True)),
        ),
    ]
