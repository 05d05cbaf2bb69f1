"""A conjugate mixture prior, as a protocol states it."""

import math
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..arguments import reject_argument
from ..errors import InputError
from ..messages import Diagnostic, Option, Remedy
from ..number_format import round_relative
from ..priors.base import format_argument
from .arguments import parse_mixture, parse_number, parse_patient_scale, parse_values
from .differences import MIN_BETA_SHAPE
from .ess import compute_elir_information, compute_moment_information
from .families import BETA, GAMMA, NORMAL, ConjugateFamily, Mixtures
from .mixture_fit import KNOT_PROBABILITIES, FitErrors, compute_fit_errors

if TYPE_CHECKING:
    import pandas as pd

    from ..model import Model

REPORTED_PROBABILITIES = np.array([0.001, 0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995, 0.999])
_ESS_METHODS = {"elir": compute_elir_information, "moment": compute_moment_information}
_MAX_VAGUE_PATIENTS = 2.0  # as in beta(1, 1)
_FLAT_SD_RATIO, _FLAT_EXPOSURE_RATIO = 1e4, 1e-3


class Derivation(NamedTuple):
    """The meta-analysis behind a prior, and the `mixture` that was fitted to its prediction.

    `knots` and `quantiles` are the predictive quantiles, on the link scale, at `KNOT_PROBABILITIES`
    and at `REPORTED_PROBABILITIES`.
    """

    model: Model
    seed: Any
    mixture: Mixtures
    knots: np.ndarray
    quantiles: np.ndarray
    diagnostics: tuple[Diagnostic, ...]

    @property
    def errors(self) -> FitErrors:
        return compute_fit_errors(self.mixture, self.knots)

    @property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Values on the outcome's scale, and the predictive distribution function there."""
        return self.mixture.family.invert_link(self.knots), KNOT_PROBABILITIES


class MixturePrior:
    """A mixture of beta, gamma or normal distributions for one arm's proportion, rate or mean.

    `str(prior)` is its exact definition in the prior grammar, which this constructor reads back.

    Parameters
    ----------
    text : str
        Such as "0.8*beta(30, 90) + 0.2*beta(1, 1)", or a single distribution. The families are
        `beta(a, b)`, `gamma(shape, rate)` and `normal(mean, sd)`.
    sigma : float, optional
        For a mean, the SD of one patient's outcome. `compute_ess` and `robustify` need it.
    exposure : float, optional
        For a rate, one patient's follow-up in the rate's unit of time. By default it is 1.

    Attributes
    ----------
    outcome : str
        "binary", "count" or "normal".
    weights, parameters : numpy.ndarray
        Each component's weight, and its two arguments.
    mean, sd : float
        The mixture's moments.
    fit_quality : pandas.DataFrame or None
        For a prior from `derive_map_prior`, before any `robustify`: at each `probability`, the
        `predictive` quantile, the `mixture`'s quantile, and the `mixture_probability` below the
        predictive quantile.

    Examples
    --------
    >>> import dpzoo as dz
    >>> prior = dz.MixturePrior("beta(10, 30)")
    >>> print(prior.robustify(0.2))
    0.8*beta(10, 30) + 0.2*beta(1, 1)
    >>> prior.compute_ess()
    40.0
    """

    def __init__(
        self, text: str, sigma: float | None = None, exposure: float | None = None
    ) -> None:
        self.mixture = parse_mixture(text)
        self.sigma = parse_patient_scale("sigma", sigma, self.family)
        self.exposure = parse_patient_scale("exposure", exposure, self.family)
        self.derivation: Derivation | None = None

    @classmethod
    def from_mixture(
        cls, mixture: Mixtures, sigma: float | None = None, exposure: float | None = None
    ) -> Self:
        """Wrap computed parameters. Rounding the last digits removes floating-point noise."""
        prior = cls.__new__(cls)
        is_kept = mixture.weights > 0
        weights, a, b = (
            np.array([float(f"{value:.{digits}g}") for value in values[is_kept]])
            for values, digits in zip(mixture[1:], (13, 15, 15), strict=True)
        )
        prior.mixture = Mixtures(mixture.family, weights, a, b)
        prior.sigma, prior.exposure, prior.derivation = sigma, exposure, None
        return prior

    @classmethod
    def create_vague(
        cls, family: ConjugateFamily, sigma: float | None, exposure: float | None
    ) -> Self:
        """Return the prior of an arm that borrows nothing. For a rate it is nearly Jeffreys's."""
        parameters = 1.0, 1.0
        if family is GAMMA:
            parameters = 0.5, _FLAT_EXPOSURE_RATIO * (exposure or 1.0)
        elif family is NORMAL:
            parameters = 0.0, _FLAT_SD_RATIO * (sigma or 1.0)
        mixture = Mixtures(family, *np.array([1.0, *parameters])[:, None])
        return cls.from_mixture(mixture, sigma, exposure)

    def with_patient_scale(self, sigma: float | None, exposure: float | None) -> Self:
        """Return a copy with this definition of one patient's information."""
        prior = copy(self)
        prior.sigma, prior.exposure = sigma, exposure
        return prior

    def to_text(self, number_format: str = "{!r}") -> str:
        """Write the prior in the grammar; by default with every digit."""
        terms = [
            [format_argument(value, number_format) for value in component]
            for component in zip(*self.mixture[1:], strict=True)
        ]
        text = " + ".join(f"{weight}*{self.family.name}({a}, {b})" for weight, a, b in terms)
        return text if len(terms) > 1 else text.partition("*")[2]

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        scales = {"sigma": self.sigma, "exposure": self.exposure}
        keywords = "".join(f", {name}={value!r}" for name, value in scales.items() if value)
        return f"MixturePrior({str(self)!r}{keywords})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MixturePrior) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def family(self) -> ConjugateFamily:
        return self.mixture.family

    @property
    def outcome(self) -> str:
        return self.family.outcome

    @property
    def weights(self) -> np.ndarray:
        return self.mixture.weights.copy()

    @property
    def parameters(self) -> np.ndarray:
        return np.column_stack([self.mixture.a, self.mixture.b])

    @property
    def mean(self) -> float:
        return float(self.mixture.compute_moments()[0])

    @property
    def sd(self) -> float:
        return math.sqrt(self.mixture.compute_moments()[1])

    @property
    def patient_information(self) -> float:
        if self.family is not NORMAL:
            return self.exposure or 1.0
        if self.sigma is None:
            raise InputError(
                f"a mean's prior needs {Option('sigma')}, the SD of one patient's outcome",
                code="missing_sigma",
            )
        return self.sigma**-2

    @property
    def informative_part(self) -> Mixtures | None:
        """The components that are worth more than two patients, or None if there are none."""
        family, weights, a, b = self.mixture
        patients = family.compute_information(a, b) / self.patient_information
        if not (mask := patients > _MAX_VAGUE_PATIENTS * (1 + 1e-9)).any():
            return None
        return Mixtures(family, weights[mask] / weights[mask].sum(), a[mask], b[mask])

    @property
    def fit_quality(self) -> pd.DataFrame | None:
        import pandas as pd

        if self.derivation is None:
            return None
        mixture, quantiles = self.derivation.mixture, self.derivation.quantiles
        columns = {
            "probability": REPORTED_PROBABILITIES,
            "predictive": self.family.invert_link(quantiles),
            "mixture": mixture.find_quantiles(REPORTED_PROBABILITIES),
            "mixture_probability": mixture.compute_link_cdf(quantiles),
        }
        return pd.DataFrame(columns)

    def compute_cdf(self, value: Any) -> Any:
        """Compute the probability below `value`.

        Parameters
        ----------
        value : float or array_like
            Proportions, rates or means.

        Returns
        -------
        float or numpy.ndarray
            The probabilities, in the shape of `value`.
        """
        return unwrap_scalar(
            self.mixture.compute_cdf(parse_values("value", value, -np.inf, np.inf))
        )

    def compute_quantile(self, probability: Any) -> Any:
        """Compute quantiles.

        Parameters
        ----------
        probability : float or array_like
            From 1e-9 to 1 - 1e-9.

        Returns
        -------
        float or numpy.ndarray
            The quantiles, in the shape of `probability`.
        """
        values = parse_values("probability", probability, 1e-9, 1 - 1e-9)
        return unwrap_scalar(self.mixture.find_quantiles(values.ravel()).reshape(values.shape))

    def compute_ess(self, method: str = "elir") -> float:
        """Compute the effective sample size (ESS), in patients.

        Parameters
        ----------
        method : {"elir", "moment"}, default "elir"
            The expected local-information ratio, for which the expected posterior ESS is the
            prior's plus the trial's size; or the size of the one conjugate prior that has the same
            mean and SD.

        Returns
        -------
        float
            The ESS.

        Raises
        ------
        InputError
            If the ELIR is not positive, as when two components have different shapes of at most 1.
        """
        if not isinstance(method, str) or method not in _ESS_METHODS:
            reject_argument("method", " or ".join(map(repr, _ESS_METHODS)), method)
        ess = _ESS_METHODS[method](self.mixture) / self.patient_information
        if not ess > 0:
            raise InputError(
                "this prior has no positive ELIR effective sample size: its components conflict "
                "where one patient is most informative",
                code="undefined_ess",
                remedies=[Remedy({"method": "moment"})],
            )
        return ess

    def robustify(self, weight: float = 0.2, mean: float | None = None) -> Self:
        """Add a vague component, which takes over if the new trial conflicts with the prior.

        Parameters
        ----------
        weight : float, default 0.2
            The prior probability that the historical trials do not apply.
        mean : float, optional
            The vague component's mean. For a proportion it is from 0.025 to 0.975, and the
            component is beta(2 `mean`, 2 - 2 `mean`), by default beta(1, 1). Otherwise the
            component has one patient's information, by default at the prior's mean.

        Returns
        -------
        MixturePrior
            The robust prior. A `weight` of 0 returns this prior.
        """
        if isinstance(weight, int | float) and weight == 0:
            return self
        weight, family = parse_number("weight", weight, 0, 1), self.family
        information = self.patient_information
        if mean is not None:
            mean = parse_number("mean", mean, *family.support)
        if family is BETA:
            limit = MIN_BETA_SHAPE / 2
            mean = float(parse_values("mean", mean or 0.5, limit, 1 - limit))
            vague = 2 * mean, 2 * (1 - mean)
        elif family is GAMMA:
            vague = round_relative(shape := (mean or self.mean) * information, shape), information
        else:
            sigma = self.sigma or 1.0
            vague = round_relative(self.mean, sigma) if mean is None else mean, sigma
        _, weights, a, b = self.mixture
        columns = np.column_stack([[(1 - weight) * weights, a, b], [weight, *vague]])
        robust = self.from_mixture(Mixtures(family, *columns), self.sigma, self.exposure)
        robust.mixture, robust.derivation = parse_mixture(str(robust)), self.derivation
        return robust


def unwrap_scalar(values: np.ndarray) -> Any:
    return values if np.ndim(values) else float(values)


def convert_to_prior(name: str, value: Any) -> MixturePrior:
    """Accept a `MixturePrior` or its text as the argument `name`."""
    if isinstance(value, MixturePrior):
        return value
    if not isinstance(value, str):
        reject_argument(name, "a MixturePrior or text such as 'beta(1, 1)'", value)
    try:
        return MixturePrior(value)
    except InputError as error:
        raise InputError(f"{name}: {error}", code=error.code) from None
