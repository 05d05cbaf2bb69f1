"""The design of a trial with one or two arms, and its exact operating characteristics."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..errors import InputError
from .arguments import parse_number, parse_values
from .assurance import average_power
from .boundaries import create_boundary, list_control_results, tabulate_critical_results
from .families import BETA
from .final_analysis import TrialAnalysis, analyze_trial
from .mixture_prior import unwrap_scalar
from .sample_size import find_arm_sizes
from .specification import DesignSpecification, require_scalar
from .type1_error import MaxType1Error, find_max_type1_error, find_plausible_range

if TYPE_CHECKING:
    import pandas as pd


class TrialDesign(DesignSpecification):
    """A trial that succeeds if P(treated - control > `margin`) exceeds `threshold`.

    Its operating characteristics are sums or integrals, and not simulations.

    Parameters
    ----------
    n_t : int
        The number of treated patients.
    n_c : int, default 0
        The number of controls. With none and no `prior_c`, the trial has one arm, whose value is
        compared with `margin`. With none but a `prior_c`, the control is wholly historical.
    prior_t, prior_c : MixturePrior or str, optional
        Each arm's prior. By default it is vague: beta(1, 1), gamma(0.5, 0.001 `exposure`) or
        normal(0, 10,000 `sigma`).
    threshold : float, default 0.975
        The posterior probability that success requires.
    direction : {"greater", "less"}, default "greater"
        With "less" the trial succeeds if P(treated - control < `margin`) exceeds `threshold`.
    margin : float, default 0
        A difference on the outcome's scale. For non-inferiority it is negative with "greater", and
        positive with "less".
    outcome : {"binary", "normal", "count"}, optional
        By default it follows from the priors, or from `sigma` or `exposure`, or else is binary.
    sigma : float, optional
        For a normal outcome, the known SD of one patient's value. By default, the priors'.
    exposure : float, optional
        For Poisson counts, one patient's follow-up. By default the priors', or 1.

    Examples
    --------
    >>> import dpzoo as dz
    >>> design = dz.TrialDesign(n_t=24, n_c=24, threshold=0.95)
    >>> round(design.compute_power(true_t=0.6, true_c=0.25), 4)
    0.8187
    """

    def __repr__(self) -> str:
        """A design that borrows also states its cost."""
        sizes = f"{self.n_t:,} treated" + (f" and {self.n_c:,} controls" if self.prior_c else "")
        lines = [
            f"TrialDesign, {self.outcome} outcome, {sizes}",
            f"  success if P({self.rule.hypothesis}) > {self.threshold:g}",
            f"  treated ~ {self.prior_t}",
            *([f"  control ~ {self.prior_c}"] if self.prior_c else []),
        ]
        if self.is_borrowing:
            try:
                error, _, ends = self.compute_max_type1_error()
            except InputError:  # the plausible range is beyond the limits, or the margin's reach
                return "\n".join(lines)
            reference = self.remove_borrowing().compute_max_type1_error(ends).error
            where = " for a true control value of {:g} to {:g}".format(*ends) if ends else ""
            lines.append(
                f"  type I error up to {error:.3f}{where}; without borrowing, {reference:.3f}"
            )
        return "\n".join(lines)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with different arguments.

        Parameters
        ----------
        **changes
            New values for any arguments of `TrialDesign`.

        Returns
        -------
        TrialDesign
            The validated copy.
        """
        return type(self)(**(self.arguments | changes))

    def remove_borrowing(self) -> Self:
        """Return the same design with vague priors.

        Returns
        -------
        TrialDesign
            A wholly historical control becomes a control arm as large as the treated one.
        """
        n_c = self.n_c or (self.n_t if self.prior_c else 0)
        return self.replace(prior_t=None, prior_c=None, n_c=n_c)

    def compute_boundary(self, control: Any = None) -> pd.DataFrame:
        """Compute the treated arm's critical result for each result of the control arm.

        Parameters
        ----------
        control : array_like, optional
            The control arm's numbers of events, or its means. By default all counts of a binary
            outcome, and otherwise the results that the plausible control values can give.

        Returns
        -------
        pandas.DataFrame
            `events_c` and `events_t`: the fewest treated events that succeed or, with
            direction="less", the most; missing if no count does. Or `mean_c` and `mean_t`, beyond
            which the trial succeeds. Without controls it has only the treated column.
        """
        if control is None:
            return self.tabulate_boundary(find_plausible_range(self))
        values = parse_values("control", control, -np.inf, np.inf)
        y_c = [self.parse_statistic("control", value, self.n_c) for value in values.flat]
        return tabulate_critical_results(self.rule, np.array(y_c))

    def tabulate_boundary(self, control_range: tuple[float, float] | None) -> pd.DataFrame:
        """Return `compute_boundary`'s table for these true control values."""
        y_c = np.arange(self.n_c + 1)
        if self.n_c and self.rule.family is not BETA:
            y_c = list_control_results(self.rule, self.parse_control_range(control_range))
        return tabulate_critical_results(self.rule, y_c)

    def compute_power(self, true_t: Any, true_c: Any = None) -> Any:
        """Compute the probability of success.

        Parameters
        ----------
        true_t : float or array_like
            The treated arm's true proportion, mean or rate.
        true_c : float or array_like, optional
            The control arm's, for a design that has one. Arrays broadcast.

        Returns
        -------
        float or numpy.ndarray
            The power. Where `true_t` - `true_c` equals the margin, it is the type I error.
        """
        values = (
            self.parse_true_values("true_t", true_t),
            self.parse_control_values("true_c", true_c),
        )
        try:
            treated, control = np.broadcast_arrays(*values)
        except ValueError:
            raise InputError(
                f"true_t and true_c have the shapes {values[0].shape} and {values[1].shape}, which "
                "do not broadcast",
                code="invalid_argument",
            ) from None
        boundary = create_boundary(self.rule, values[1].ravel())
        power = boundary.compute_power(treated.ravel(), control.ravel())
        return unwrap_scalar(power.reshape(treated.shape))

    def compute_max_type1_error(self, control_range: Any = None) -> MaxType1Error:
        """Find the largest type I error over a range of true control values.

        Parameters
        ----------
        control_range : pair of float, optional
            By default it covers the central 99% of each prior, without the vague components. Either
            side of a median it spans a factor of 2 to 10 in odds or rates, or 0.4 to 1.25 `sigma`.

        Returns
        -------
        MaxType1Error
            The `error`, the `true_c` at which it occurs, and the `control_range`.
        """
        control_range = find_plausible_range(self) if control_range is None else control_range
        ends = None if control_range is None else self.parse_control_range(control_range)
        return find_max_type1_error(self.rule, ends)

    def compute_assurance(
        self, effect: Any, true_c: Any = None, *, at: Mapping[str, Any] | None = None
    ) -> Any:
        """Compute the probability of success, averaged over a distribution of the effect.

        Parameters
        ----------
        effect : trace, MixturePrior or str
            A meta-analysis, whose prediction for a new trial is applied to `true_c` on its own
            scale, such as the odds ratio. Or a normal prior of treated - control. With one arm, a
            one-arm meta-analysis or a prior of the treated value.
        true_c : float or array_like, optional
            The control arm's true value, for a design that has one.
        at : dict, optional
            The new trial's value of each of the meta-analysis's moderators.

        Returns
        -------
        float or numpy.ndarray
            The assurance, in the shape of `true_c`.
        """
        distribution, controls = (
            self.parse_effect(effect, at),
            self.parse_control_values("true_c", true_c),
        )
        boundary = create_boundary(self.rule, controls.ravel())
        assurances = [
            average_power(boundary, distribution.compute_treated_values(control), control)
            for control in controls.flat
        ]
        return unwrap_scalar(np.reshape(assurances, controls.shape))

    def find_sample_size(
        self,
        power: float | None = None,
        true_t: float | None = None,
        true_c: float | None = None,
        *,
        assurance: float | None = None,
        effect: Any = None,
        at: Mapping[str, Any] | None = None,
    ) -> Self:
        """Find the smallest trial, in the same allocation ratio, with a given power or assurance.

        With counts, power is a sawtooth in the size, so a slightly larger trial can have less.
        If a prior conflicts with the true values, power can also peak and then fall as the trial
        grows; the search may pass over such a peak.

        Parameters
        ----------
        power : float, optional
            The target power at `true_t`.
        true_t, true_c : float, optional
            The arms' true values.
        assurance : float, optional
            The target assurance under `effect`, in place of `power`.
        effect : trace, MixturePrior or str, optional
            As for `compute_assurance`.
        at : dict, optional
            As for `compute_assurance`.

        Returns
        -------
        TrialDesign
            This design with the `n_t` and `n_c` found.

        Raises
        ------
        InputError
            If no trial of up to 1,000,000 patients in an arm reaches the target.
        """
        control = require_scalar("true_c", self.parse_control_values("true_c", true_c))
        is_power = assurance is None and effect is None and at is None
        if not is_power and (power is not None or true_t is not None):
            raise InputError(
                "give either power with true_t, or assurance with effect",
                code="conflicting_targets",
            )
        name, target = ("power", power) if is_power else ("assurance", assurance)
        target = parse_number(name, target, 0, 1)
        if is_power:
            treated = np.array([require_scalar("true_t", self.parse_true_values("true_t", true_t))])
        else:
            treated = self.parse_effect(effect, at).compute_treated_values(control)
        self.require_alternative(treated, control, target)
        n_t, n_c = find_arm_sizes(self.rule, name, target, treated, control)
        return self.replace(n_t=n_t, n_c=n_c)

    def analyze(
        self,
        events_t: int | None = None,
        events_c: int | None = None,
        *,
        mean_t: float | None = None,
        mean_c: float | None = None,
        n_t: int | None = None,
        n_c: int | None = None,
        time_t: float | None = None,
        time_c: float | None = None,
    ) -> TrialAnalysis:
        """Analyze the completed trial.

        Parameters
        ----------
        events_t, events_c : int, optional
            Each arm's events, for a binary or count outcome.
        mean_t, mean_c : float, optional
            Each arm's mean, for a normal outcome.
        n_t, n_c : int, optional
            The numbers analyzed, if they differ from the design's.
        time_t, time_c : float, optional
            For counts, each arm's total follow-up, if it differs from its size times `exposure`.

        Returns
        -------
        TrialAnalysis
            `success`, the posterior `probability`, the `median`, `lower` and `upper` (95%) of the
            difference, and `posterior_t` and `posterior_c`.
        """
        specified = {"events_t": events_t, "events_c": events_c, "mean_t": mean_t, "mean_c": mean_c}
        specified |= {"n_t": n_t, "n_c": n_c, "time_t": time_t, "time_c": time_c}
        return analyze_trial(self, specified)
