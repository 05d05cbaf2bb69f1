"""The wording of the diagnostics of priors from historical trials."""

from . import Catalog

MESSAGES: Catalog = {
    "poor_mixture_fit": (
        "The mixture fits the predictive distribution poorly: its distribution function errs by up "
        "to {cdf_error:.3f}, and its tail probabilities by up to a factor of {tail_ratio:.2g}. A "
        "design that uses it is still exact. More components, or a narrower prior on tau, may fit "
        "better."
    ),
}
