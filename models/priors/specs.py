"""The priors that each kind of parameter accepts."""

from dataclasses import replace

from .base import ParameterSpec
from .beta import Beta
from .mixture import NormalMixture
from .positive import (
    Gamma,
    GammaPrecision,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    LogNormal,
)
from .real import Fixed, Normal, Uniform

_POSITIVE_FAMILIES = (
    Fixed,
    HalfNormal,
    HalfCauchy,
    HalfStudentT,
    Uniform,
    Gamma,
    LogNormal,
    Normal,
)

MEAN = ParameterSpec((Fixed, Normal, Uniform), paper_prior=Normal(0.0, 31.6))
MEAN_VECTOR = ParameterSpec((Fixed, Normal), paper_prior=MEAN.paper_prior, max_ndim=1)
SCALE = ParameterSpec(
    (*_POSITIVE_FAMILIES, GammaPrecision), positive=True, paper_prior=GammaPrecision(0.001, 0.001)
)
CONCENTRATION = ParameterSpec(_POSITIVE_FAMILIES, positive=True)
DEGREES_OF_FREEDOM = ParameterSpec(_POSITIVE_FAMILIES, positive=True, lower_bound=2.0)
FRACTION = ParameterSpec((Fixed, Uniform, Beta), positive=True, allows_zero=True, upper_bound=1.0)
SKEWNESS = ParameterSpec((Fixed, Uniform), is_correlation=True)


def allow_mixtures(spec: ParameterSpec) -> ParameterSpec:
    return replace(spec, families=(*spec.families, NormalMixture))
