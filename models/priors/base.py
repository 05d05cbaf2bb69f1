"""The interface of a prior family, and the specification of the parameter that it applies to."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..numerics import compute_exp

# A float, or nested tuples of floats for a vector or matrix parameter.
type Argument = Any
# A PyTensor variable. PyMC is imported only when a graph is built.
type Tensor = Any
type Priors = Mapping[str, Prior]


class KernelRecord(NamedTuple):
    """A scalar prior for the compiled samplers: a density that they implement, and its arguments.

    A density with one argument has it in both fields.
    """

    density: str
    first: float
    second: float


@dataclass(frozen=True)
class ParameterSpec:
    """The priors that a parameter accepts, and the one that `priors="paper"` gives it.

    The prior of a `positive` parameter is truncated below at `lower_bound`. An `is_correlation`
    parameter lies strictly between -1 and 1.
    """

    families: Collection[type[Prior]]
    positive: bool = False
    paper_prior: Prior | None = None
    max_ndim: int = 0
    allows_zero: bool = False
    lower_bound: float = 0.0
    upper_bound: float = math.inf
    is_correlation: bool = False

    @property
    def truncation_point(self) -> float:
        return self.lower_bound if self.positive else -math.inf


@dataclass(frozen=True)
class Prior:
    """A prior distribution. A subclass's fields are its arguments, in the grammar's order.

    A family implements the methods that its parameters need; matrix priors have no quantiles.
    """

    family: ClassVar[str]
    is_fixed: ClassVar[bool] = False
    # The arguments that may be zero or negative.
    signed_arguments: ClassVar[tuple[str, ...]] = ()
    # For each argument, the power of c that multiplies it when the variable is multiplied by c.
    scale_exponents: ClassVar[tuple[int, ...]] = ()

    @property
    def args(self) -> tuple[Argument, ...]:
        return tuple(vars(self).values())

    @property
    def ndim(self) -> int:
        """The number of dimensions of the largest argument."""
        return max(map(np.ndim, self.args))

    def __str__(self) -> str:
        return self.to_text("{:.4g}")

    def to_text(self, number_format: str = "{!r}") -> str:
        """Write the prior in the grammar; by default with every digit, so that it parses back."""
        arguments = ", ".join(format_argument(arg, number_format) for arg in self.args)
        return f"{self.family}({arguments})"

    def validate_arguments(self) -> None:
        """Raise `InputError` if the arguments do not define a distribution."""
        for name, value in vars(self).items():
            if name not in self.signed_arguments and np.min(value) <= 0:
                raise InputError(
                    f"the {name} of {self.family} must be above 0", code="invalid_prior_argument"
                )
        if len({np.shape(arg) for arg in self.args if np.ndim(arg)}) > 1:
            raise InputError(
                f"the lists in {self.family} differ in length", code="invalid_prior_argument"
            )

    def validate_for(self, spec: ParameterSpec) -> None:
        """Raise `InputError` if the parameter cannot have this prior."""
        if type(self) not in spec.families:
            names = ("a fixed value" if cls.is_fixed else cls.family for cls in spec.families)
            raise InputError(
                f"{self} does not apply here; choose from {', '.join(names)}",
                code="inapplicable_prior",
            )
        if self.ndim > spec.max_ndim:
            expected = "numbers or lists of numbers" if spec.max_ndim else "single numbers"
            raise InputError(
                f"{self} does not apply here; give {expected}", code="inapplicable_prior"
            )

    def split_elements(self, name: str, labels: list[str]) -> list[Self]:
        """Return a scalar prior for each of the `labels` of the vector parameter `name`."""
        if any(np.shape(arg) not in ((), (len(labels),)) for arg in self.args):
            raise InputError(
                f"{name}: give one number for all, or one each for {', '.join(labels)}",
                code="invalid_prior_shape",
            )
        columns = [np.broadcast_to(arg, len(labels)).tolist() for arg in self.args]
        return [type(self)(*args) for args in zip(*columns, strict=True)]

    def scale_by(self, factor: Any) -> Self:
        """Return the prior of `factor` times the variable. Several factors give a vector's."""
        scaled = (
            np.multiply(arg, np.power(factor, float(exponent)) if exponent else 1)
            for arg, exponent in zip(self.args, self.scale_exponents, strict=True)
        )
        return type(self)(*(to_argument(arg.tolist()) for arg in scaled))

    @property
    def moments(self) -> tuple[float, float]:
        """The mean and SD of a scalar coefficient with this prior."""
        raise NotImplementedError(f"{self.family} is not the prior of a coefficient")

    @property
    def has_finite_variance(self) -> bool:
        return True

    @property
    def vanishes_near_zero(self) -> bool:
        """Whether a positive variable is bounded away from 0, or its density decays
        exponentially."""
        return False

    @property
    def kernel_record(self) -> KernelRecord:
        return KernelRecord(self.family, self.args[0], self.args[-1])

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        """Draw from the untruncated distribution. For a matrix prior, `size` is its order."""
        raise NotImplementedError(f"{self.family} cannot be drawn from")

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        """Evaluate the normalized log density of the prior truncated below at `lower`."""
        raise NotImplementedError(f"{self.family} has no density")

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        """Evaluate the log density of a positive variable at exp(`log_x`), which may be beyond
        the range of floats."""
        return self.compute_log_density(compute_exp(log_x), 0.0)

    def compute_quantile(self, probability: float) -> float:
        """Return a quantile of the prior of a positive scalar."""
        raise NotImplementedError(f"{self.family} has no quantiles")

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        """Add a PyMC variable above `lower` to the current model.

        The first axis of `args` holds the prior's arguments as data, so that one compiled graph
        serves every prior of the family.
        """
        raise NotImplementedError(f"{self.family} is not the prior of a positive scalar")

    def build_real_variable(self, name: str, args: Tensor) -> Tensor:
        """Like `build_positive_variable`, for a parameter of either sign."""
        return self.build_positive_variable(name, args, lower=-math.inf)


def to_argument(value: Any) -> Argument:
    """Convert nested lists to nested tuples, which are hashable."""
    return tuple(map(to_argument, value)) if isinstance(value, list) else value


def format_argument(argument: Argument, number_format: str) -> str:
    if isinstance(argument, tuple):
        return f"[{', '.join(format_argument(item, number_format) for item in argument)}]"
    return number_format.format(float(argument)).removesuffix(".0")
