"""Refits of a network with other priors on tau, and the conclusions that differ between fits."""

import math

import numpy as np

from dpzoo.models.diagnostics.statistics import MIN_DRAWS, compute_mcse_mean
from dpzoo.models.engines import sample_posterior
from dpzoo.models.progress import show_progress
from dpzoo.models.results import Fit

from ..estimands.fits import get_refit_seed
from ..sensitivity.variants import list_alternative_scale_priors
from .effects import TreatmentEffects


def refit_with_other_priors(fit: Fit) -> dict[str, Fit]:
    """Refit with each alternative prior on tau. The keys are the priors' text."""
    name, priors = list_alternative_scale_priors(fit.model)
    refits = {}
    with show_progress("Refitting with other priors", len(priors)) as task:
        for prior in priors:
            model = fit.model.replace(priors={name: prior})
            refits[str(prior)] = sample_posterior(model, seed=get_refit_seed(fit))
            task.advance_by()
    return refits


def find_changed_conclusions(
    original: TreatmentEffects, other: TreatmentEffects, prob: float
) -> list[str]:
    """List the treatments whose interval against the reference excludes no effect in one fit only,
    or on opposite sides. A difference within two Monte Carlo standard errors does not count."""
    tail = (1 - prob) / 2
    changed = []
    for index, treatment in enumerate(original.treatments[1:], start=1):
        signs = [(effects.draws[..., index] > 0).astype(float) for effects in (original, other)]
        first, second = (sign.mean() for sign in signs)
        if np.ptp(np.digitize([first, second], [tail, 1 - tail])):
            errors = [
                compute_mcse_mean(sign)
                for sign in signs
                if np.ptp(sign) and sign.shape[1] >= MIN_DRAWS
            ]
            if abs(first - second) > 2 * math.hypot(*errors):
                changed.append(treatment)
    return changed
