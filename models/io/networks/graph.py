"""The structure of a network of treatments. It imports no pandas, so simulations can use it."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

MAX_STUDIES = 1_000
MAX_TREATMENTS = 100


def find_components[T: Hashable](
    studies: Iterable[Hashable], treatments: Iterable[T]
) -> list[list[T]]:
    """Return the connected sets of treatments, largest first, given each arm's two labels."""
    components: dict[T, list[T]] = {}
    first_treatments: dict[Hashable, T] = {}
    for study, treatment in zip(studies, treatments, strict=True):
        component = components.setdefault(treatment, [treatment])
        target = components[first_treatments.setdefault(study, treatment)]
        if component is not target:
            target += component
            components |= dict.fromkeys(component, target)
    return sorted({id(c): c for c in components.values()}.values(), key=len, reverse=True)


def has_arbitrary_baselines(columns: Mapping[str, np.ndarray]) -> bool:
    """Whether `y` holds contrasts, which are stored with one arm of every study at 0."""
    studies = columns["study"]
    return "y" in columns and set(studies[columns["y"] == 0]) == set(studies)
