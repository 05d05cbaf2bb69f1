"""The nuisance variables of a fit that fail the default criteria, which no table reports."""

from dpzoo.models.diagnostics.convergence import find_nuisance_failures
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.results import Fit


@memoize_per_instance
def find_unconverged_variables(fit: Fit) -> tuple[str, ...]:
    """Return none for a fit with diagnostics: its warning already qualifies every result."""
    if fit.diagnostics:
        return ()
    nuisance = fit.model.distribution.get_nuisance_variables(fit.model.n_units)
    failures = find_nuisance_failures(fit.posterior, nuisance, fit.model.layout)
    return tuple(dict.fromkeys(failure.variable for failure in failures))
