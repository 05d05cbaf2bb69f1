"""The distributions of random effects, by the names that users, study files and traces use."""

from ..errors import InputError, suggest_name
from .base import RandomEffects
from .common import CommonEffect
from .dirichlet import DPEffects, MixtureEffects
from .normal import NormalEffects
from .skew_t import SkewTEffects
from .student import StudentTEffects

EFFECTS: dict[str, type[RandomEffects]] = {
    cls.name: cls
    for cls in (
        NormalEffects,
        StudentTEffects,
        SkewTEffects,
        DPEffects,
        MixtureEffects,
        CommonEffect,
    )
}
NETWORK_EFFECTS = tuple(name for name, cls in EFFECTS.items() if cls.supports_networks)
# A model accepts the priors of every G and uses those of its own, so one set serves several fits.
EFFECTS_PARAMETER_SPECS = {
    name: spec for cls in EFFECTS.values() for name, spec in cls.parameter_specs.items()
}


def get_effects_class(name: str) -> type[RandomEffects]:
    if not isinstance(name, str) or name not in EFFECTS:
        raise InputError(
            f"unknown effects {name!r}; {suggest_name(name, EFFECTS)}", code="unknown_effects"
        )
    return EFFECTS[name]
