"""The models that users construct. Each selects a likelihood and a predictor for its table."""

from dataclasses import replace
from typing import Any

from .errors import InputError, suggest_name
from .fittable import FittableModel
from .io import Table, tidy
from .likelihoods.arms import OneArmLikelihood
from .likelihoods.base import Likelihood
from .likelihoods.estimates import EstimateLikelihood
from .likelihoods.event_visits import CountVisitLikelihood
from .likelihoods.family_selection import create_visit_likelihood
from .likelihoods.network import NetworkLikelihood, create_network_likelihood
from .likelihoods.normal_visits import NormalVisitLikelihood
from .likelihoods.selection import DEFAULT_STEPS, SelectionLikelihood
from .likelihoods.selection_table import create_selection_table
from .likelihoods.two_arms import TwoArmLikelihood
from .measures import MEASURES, Measure
from .predictors.hyperpriors import ScalarHyperpriors, VectorHyperpriors
from .predictors.longitudinal import LongitudinalPredictor
from .predictors.meta import MetaPredictor
from .predictors.network import NetworkHyperpriors, NetworkPredictor
from .priors.specs import MEAN, MEAN_VECTOR
from .random_effects import EFFECTS_PARAMETER_SPECS

_META_KEYWORDS = ("fixed", "basis", "nested")
_META_SPECS = {**ScalarHyperpriors.parameter_specs, **EFFECTS_PARAMETER_SPECS}
_BINARY_MEASURES = ("or", "rr", "rd")

# Sections of the docstrings below.
_SHARED_DOCUMENTATION = {
    "common_parameters": """\
data : table
    A pandas or polars DataFrame, a mapping from column names to arrays, or a list of records.
effects : {"normal", "t", "skew_t", "dp", "mixture", "common"}, default "normal"
    The distribution of the random effects: normal, Student's t, skew-t, a Dirichlet process (DP), a
    DP mixture of normal distributions, or one common effect. Repeated measures cannot have "skew_t"
    or "common".
priors : mapping or "paper", optional
    Priors by parameter, such as `{"tau": "halfnormal(0.5)", "alpha": 2}`. A number fixes the
    parameter.
truncation : int, "n" or "sqrt", optional
    The number of atoms of a DP or a mixture. By default the DP is not truncated.
columns : mapping, optional
    The data's name for each of the model's columns, where the names are not recognized.""",
    "moderators": """\
fixed : str, optional
    A formula of moderators, such as `"dose + region"`.""",
    "attributes": """\
Attributes
----------
priors : mapping
    Every parameter's prior, defaults included.
data_scaled_priors : frozenset of str
    The priors that are defaults scaled from the data.
heavy_tailed : frozenset of str
    The variables that have no finite posterior variance; report their medians.
unidentified : frozenset of str
    The variables that only the prior determines.""",
}


def _fill_docstring[T: type](cls: T) -> T:
    """Substitute `_SHARED_DOCUMENTATION` into the class's docstring."""
    cls.__doc__ = (cls.__doc__ or "") % _SHARED_DOCUMENTATION
    return cls


@_fill_docstring
class NormalLocation(FittableModel):
    """Meta-analysis of estimates `y` with known standard errors `se`, or one unknown `sigma`.

    Parameters
    ----------
    %(common_parameters)s
    %(moderators)s
    rho : float, default 0
        The correlation of the sampling errors of two estimates from one study, as when both come
        from the same people. Rows whose covariances the table gives keep those, and `rho` then
        applies to the sum of their errors.

    %(attributes)s

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.NormalLocation(dz.load("teacher"), effects="dp").fit(seed=1)
    """

    name, keywords = "normal_location", (*_META_KEYWORDS, "rho")
    parameter_specs = {**_META_SPECS, **EstimateLikelihood.parameter_specs}

    @staticmethod
    def create_likelihood(table: Table, rho: float = 0.0, **options: Any) -> Likelihood:
        predictor = MetaPredictor(table.columns, allow_nesting="se" in table.columns, **options)
        return EstimateLikelihood(predictor, _get_estimate_measure(table), rho)


@_fill_docstring
class SelectionMeta(FittableModel):
    """Meta-analysis of estimates whose chance of publication depends on their p-value.

    That chance is proportional to 1 below the first of `steps`, and then to each
    `selection_weight`. `pop_mean` and `tau` describe the effects before selection.

    Parameters
    ----------
    data : table
        Estimates `y` with standard errors `se`, or two arms' counts, which are converted to those.
        With several rows to a study, the likelihood is tempered to allow for any correlation.
    effects : {"normal", "t", "common"}, default "normal"
        The distribution of the effects before selection.
    priors : mapping or "paper", optional
        Priors by parameter. That of `selection_weight` is `"cumulative_dirichlet(1)"`, which is
        flat over decreasing weights. A number, or a list with one for each step, fixes them.
    truncation : None
        It does not apply.
    columns : mapping, optional
        The data's name for each of the model's columns, where the names are not recognized.
    %(moderators)s
    steps : float or list of float, default [0.025]
        The increasing one-sided p-values at which the chance of publication falls.
    direction : {"greater", "less"}, optional
        Whether publication favours estimates above or below no effect. By default it favours the
        side on which the studies' weighted mean lies.

    %(attributes)s

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.SelectionMeta(dz.load("passive_smoking"), direction="greater").fit(seed=1)
    """

    name, keywords = "selection_meta", (*_META_KEYWORDS, "steps", "direction")
    # The sampler cannot cross between the components of a mixture prior.
    parameter_specs = {
        **_META_SPECS,
        **SelectionLikelihood.parameter_specs,
        "mu0": MEAN,
        "beta": MEAN_VECTOR,
    }

    @classmethod
    def read_table(cls, data: Any, **options: Any) -> Table:
        if isinstance(data, Table) and data.model == cls.name:  # as a trace stores it
            data = replace(data, model=NormalLocation.name)
        table = tidy(data, **options)
        return create_selection_table(table, MODELS[table.model].create_likelihood(table))

    @staticmethod
    def create_likelihood(
        table: Table, steps: Any = DEFAULT_STEPS, direction: str | None = None, **options: Any
    ) -> Likelihood:
        predictor = MetaPredictor(table.columns, allow_nesting=False, **options)
        return SelectionLikelihood(predictor, _get_estimate_measure(table), steps, direction)


def _get_estimate_measure(table: Table) -> Measure:
    return MEASURES[table.measure or ("ratio" if table.scale == "log_ratio" else "effect")]


@_fill_docstring
class BinaryMeta(FittableModel):
    """Meta-analysis of trials with the columns `events_t`, `n_t`, `events_c` and `n_c`.

    The likelihood is binomial, so zero cells need no continuity correction.

    Parameters
    ----------
    %(common_parameters)s
    %(moderators)s
    measure : {"or", "rr", "rd"}, optional
        Whether `theta` is the log odds ratio, the log risk ratio or the arctanh of the risk
        difference, of treated against control. By default it is a review's own measure, or "or".

    %(attributes)s

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.BinaryMeta(dz.load("bcg"), effects="dp").fit(seed=1)
    """

    name, keywords = "binary_meta", ("measure", *_META_KEYWORDS)
    parameter_specs = {**_META_SPECS, **TwoArmLikelihood.parameter_specs}

    @staticmethod
    def create_likelihood(table: Table, measure: str | None = None, **options: Any) -> Likelihood:
        measure = measure or table.measure or "or"
        if measure not in _BINARY_MEASURES:
            raise InputError(
                f"counts have no measure {measure!r}; {suggest_name(measure, _BINARY_MEASURES)}",
                code="unknown_measure",
            )
        return TwoArmLikelihood(MetaPredictor(table.columns, **options), measure)


@_fill_docstring
class RateMeta(FittableModel):
    """Meta-analysis of trials with the columns `events_t`, `time_t`, `events_c` and `time_c`.

    The likelihood is Poisson, and `theta` is the log rate ratio of treated against control.

    Parameters
    ----------
    %(common_parameters)s
    %(moderators)s

    %(attributes)s
    """

    name, keywords, parameter_specs = "rate_meta", _META_KEYWORDS, BinaryMeta.parameter_specs

    @staticmethod
    def create_likelihood(table: Table, **options: Any) -> Likelihood:
        return TwoArmLikelihood(MetaPredictor(table.columns, **options), "irr")


@_fill_docstring
class OneArm(FittableModel):
    """Meta-analysis of proportions or rates.

    With the columns `events` and `n`, `theta` is the log odds. With `events` and `time`, it is the
    log rate.

    Parameters
    ----------
    %(common_parameters)s
    %(moderators)s

    %(attributes)s
    """

    name, keywords, parameter_specs = "one_arm", _META_KEYWORDS, _META_SPECS

    @staticmethod
    def create_likelihood(table: Table, **options: Any) -> Likelihood:
        return OneArmLikelihood(MetaPredictor(table.columns, **options))


@_fill_docstring
class Longitudinal(FittableModel):
    """A mixed model for long data with the columns `subject`, `time` and `y`.

    Parameters
    ----------
    %(common_parameters)s
    random : str or array_like, default "time"
        The terms whose coefficients vary by subject, as a formula: "time" is an intercept and a
        slope, and "time + I(time**2)" a parabola. It may also be a design matrix that all subjects
        share, with a row for each visit in time order.
    fixed : str, optional
        A formula of the terms common to all subjects, such as `"arm + arm:time"`.
    family : {"normal", "binary", "count"}, optional
        The distribution of `y`. By default an outcome with two values is binary. Counts may have a
        column `exposure`.

    %(attributes)s

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.Longitudinal(dz.load("orthodont"), fixed="sex + sex:time").fit(seed=1)
    """

    name, keywords = "longitudinal", ("random", "fixed", "family", "basis")
    parameter_specs = {
        **VectorHyperpriors.parameter_specs,
        **NormalVisitLikelihood.parameter_specs,
        **CountVisitLikelihood.parameter_specs,
        **EFFECTS_PARAMETER_SPECS,
    }

    @staticmethod
    def create_likelihood(table: Table, family: str | None = None, **options: Any) -> Likelihood:
        return create_visit_likelihood(LongitudinalPredictor(table.columns, **options), family)


@_fill_docstring
class NetworkMeta(FittableModel):
    """Network meta-analysis: `d` is each treatment's effect against the reference.

    Parameters
    ----------
    data : table
        A row for each arm, with `study`, `treatment` and one of: `events` and `n`, with any
        follow-up `time`; `events` and `time`; `mean`, `sd` and `n`; or `y` and `se`. Wide and
        contrast layouts are converted to those.
    effects : {"normal", "t", "common"}, default "normal"
        The distribution of the studies' effects. With "t", a low `weight` marks an outlying study.
    priors : mapping, optional
        Priors by parameter, such as `{"d": "normal(0, 10)", "tau": "halfnormal(1)"}`. That of `d`
        applies to every contrast, and that of `nu` to each study's baseline.
    truncation : None
        It does not apply.
    columns : mapping, optional
        The data's name for each of the model's columns, where the names are not recognized.
    reference : str, optional
        The treatment whose `d` is 0. By default it is the most studied of those named like a
        control, or else of all.
    measure : str, optional
        "or" or "hr" for events in patients, and "md" or "smd" for means. "hr" needs a follow-up
        time, and is then the default. Otherwise the default is the first of each pair.
    fixed : str, optional
        A formula of study-level covariates. Every treatment has the same interaction with them,
        `beta`, against the reference.

    %(attributes)s

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.NetworkMeta(dz.load("smoking"), reference="no contact").fit(seed=1)
    """

    name, keywords = "network_meta", ("reference", "measure", "fixed", "basis")
    reader_keywords = ("fixed", "measure")
    parameter_specs = {
        **NetworkHyperpriors.parameter_specs,
        **NetworkLikelihood.parameter_specs,
        **EFFECTS_PARAMETER_SPECS,
    }

    @staticmethod
    def create_likelihood(table: Table, measure: str | None = None, **options: Any) -> Likelihood:
        measure = measure or table.measure or ("ratio" if table.scale == "log_ratio" else None)
        return create_network_likelihood(NetworkPredictor(table.columns, **options), measure)

    @property
    def data_columns(self) -> dict[str, Any]:
        return {
            name: self.table.columns[name] for name in ("study", "treatment")
        } | super().data_columns


MODELS: dict[str, type[FittableModel]] = {
    model.name: model
    for model in (
        NormalLocation,
        BinaryMeta,
        RateMeta,
        OneArm,
        Longitudinal,
        NetworkMeta,
        SelectionMeta,
    )
}
