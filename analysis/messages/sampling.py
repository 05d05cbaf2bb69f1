"""The wording of diagnostics about a sampler's draws."""

import math
from collections.abc import Sequence

from dpzoo.models.diagnostics.convergence import ConvergenceFailure
from dpzoo.models.messages import Option, Remedy

from . import Catalog


def _format_failure(failure: ConvergenceFailure) -> str:
    rhat = failure.statistics.rhat
    if math.isnan(rhat):
        return f"{failure.name} has too few distinct finite draws to check"
    if rhat >= failure.rhat_limit:
        return f"R-hat of {failure.name} is {rhat:.3f} (limit {failure.rhat_limit})"
    return f"ESS of {failure.name} is {failure.ess:.0f} (minimum {failure.min_ess})"


def _format_not_converged(
    failures: Sequence[ConvergenceFailure], remedies: Sequence[Remedy]
) -> str:
    advice = f"Use {', or '.join(map(str, remedies))}" if remedies else "Increase draws"
    return f"The chains did not converge: {', '.join(map(_format_failure, failures))}. {advice}."


def _format_stalled(
    failures: Sequence[ConvergenceFailure], sweep_count: int, full_truncation: int | None
) -> str:
    advice = "The posterior may be multimodal. Give more informative priors, or fit a simpler model"
    if full_truncation:
        advice = (
            f"All {full_truncation} atoms are occupied, so the chains cannot move between "
            f"clusterings. Use {Option('truncation', 'none')}, or a larger truncation such as "
            f"{Option('truncation', 2 * full_truncation)}"
        )
    return (
        f"The chains did not converge: {', '.join(map(_format_failure, failures))}. Sampling "
        f"stopped at {sweep_count:,} sweeps per chain, because R-hat was not falling. {advice}."
    )


def _format_divergences(count: int, total: int) -> str:
    return (
        f"{count:,} of {total:,} NUTS draws diverged, so the posterior SDs of mu0 and tau may be "
        f"understated. Use {Option('engine', 'gibbs')}."
    )


def _format_too_few_atoms(n_atoms: int, mass: float) -> str:
    return (
        f"The last of {n_atoms} atoms has a posterior weight of {mass:.2g}, so n_clusters, alpha "
        f"and mu0 are unreliable. Use {Option('truncation', 2 * n_atoms)}, or "
        f"{Option('engine', 'gibbs')}."
    )


MESSAGES: Catalog = {
    "not_converged": _format_not_converged,
    "stalled": _format_stalled,
    "divergences": _format_divergences,
    "too_few_atoms": _format_too_few_atoms,
}
