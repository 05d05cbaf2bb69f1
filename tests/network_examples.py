"""Small networks with known structure, for the tests of the analysis and of the command line."""

from itertools import combinations

import numpy as np
import pandas as pd


def create_network(pairs, effects, *, repeats=1, se=0.1, tau=0.0, seed=0):
    """Return two-arm studies of `pairs`, as arms with means around the treatments' `effects`."""
    rng = np.random.default_rng(seed)
    rows = []
    for first, second in pairs:
        for repeat in range(repeats):
            baseline = rng.normal()
            for treatment in (first, second):
                mean = baseline + effects[treatment] + rng.normal(0, np.hypot(se, tau / 2**0.5))
                rows.append((f"{first}/{second} {repeat}", treatment, mean, 10 * se, 100))
    return pd.DataFrame(rows, columns=["study", "treatment", "mean", "sd", "n"])


def create_complete_network(names="ABCD", **options):
    """Every pair of `names` is compared, and the effects rise by 0.5 from one name to the next."""
    effects = {name: 0.5 * index for index, name in enumerate(names)}
    return create_network(combinations(names, 2), effects, **options)


def shift_arms(data, study_prefix, treatment, shift):
    is_shifted = data["study"].str.startswith(study_prefix) & (data["treatment"] == treatment)
    return data.assign(mean=data["mean"] + shift * is_shifted)
