"""The wording of the notes on the frequentist estimators."""

from . import Catalog

CLASSICAL_METHODS_TEXT = (
    "For comparison we give the inverse-variance common effect, the DerSimonian–Laird estimate, "
    "and the REML estimate with the modified Hartung–Knapp interval. The modification is Knapp and "
    "Hartung's ad hoc safeguard: the scale factor is at least 1, so that studies which agree by "
    "chance cannot narrow the interval."
)
SAFEGUARD_CAPTION = (
    "The modified Hartung–Knapp interval has the ad hoc safeguard: its scale factor is at least 1."
)
ROBUST_METHODS_TEXT = (
    "As studies had several estimates, REML had three levels and a t interval, and we also give "
    "its cluster-robust interval (CR2, with Satterthwaite's degrees of freedom)."
)
COUNT_METHODS_TEXT = (
    "Those methods add 0.5 to each cell of a table with an empty one, including a table with no "
    "events. The Mantel–Haenszel and Peto estimates, where given, need no such correction."
)

# Each completes a sentence such as "The DerSimonian–Laird estimate ...".
MESSAGES: Catalog = {
    "independent_rows": "takes the rows of a study as independent",
    "correlated_rows": "uses the covariance of each study's errors",
    "cluster_robust": (
        "has a CR2 interval with Satterthwaite's degrees of freedom, which does not depend on "
        "knowing the correlation within a study"
    ),
    "too_many_rows": "cannot be computed with so many rows in one study",
    "study_means": "pools each study's inverse-variance mean",
    "three_levels": "has a t interval in place of Hartung–Knapp's",
    "too_few_studies": "needs more studies",
}
