"""The population-level variables of a posterior, in the order of every table."""

from typing import NamedTuple

PRIMARY_ESS = 1000
SECONDARY_ESS = 400


class Parameter(NamedTuple):
    """`label` is the display name, in which {unit} and {units} stand for the model's nouns.

    `min_ess` is the effective sample size that a fit requires, or 0 if it is not checked.
    `is_plotted` selects the defaults of the trace and rank plots.
    """

    label: str
    min_ess: int = SECONDARY_ESS
    is_plotted: bool = False


PARAMETERS = {
    "d": Parameter("Treatment effect", PRIMARY_ESS, is_plotted=True),
    "beta": Parameter("Fixed term", PRIMARY_ESS, is_plotted=True),
    "pop_mean": Parameter("Population mean", PRIMARY_ESS, is_plotted=True),
    "pop_sd": Parameter("Between-{unit} SD"),
    "tau_within": Parameter("Within-{unit} SD", is_plotted=True),
    "theta_new": Parameter("New {unit}", 0),
    "mu0": Parameter("Base measure's mean", PRIMARY_ESS, is_plotted=True),
    "tau": Parameter("Base measure's SD", PRIMARY_ESS, is_plotted=True),
    "corr": Parameter("Base measure's correlation"),
    "sigma": Parameter("Residual SD", is_plotted=True),
    "overdispersion": Parameter("Overdispersion", is_plotted=True),
    "nu0": Parameter("Mean baseline", is_plotted=True),
    "tau_nu": Parameter("SD of baselines", is_plotted=True),
    "df": Parameter("Degrees of freedom"),
    "skew": Parameter("Skewness parameter"),
    "selection_weight": Parameter("Selection weight", is_plotted=True),
    "n_clusters": Parameter("Number of clusters"),
    "alpha": Parameter("Concentration", is_plotted=True),
    "between_share": Parameter("Share between clusters"),
}
