"""The number of sweeps per kept draw with which a run starts, and by which it is multiplied."""

import math

from ..model import Model
from ..sampling_options import SamplingOptions

# From this many units, alpha usually mixes too slowly for a run of one sweep per draw.
_MIN_SLOW_ALPHA_UNITS = 16
# With the marginal mixture update, a large mixture usually meets the criteria in this many sweeps.
_LARGE_MIXTURE_SWEEPS = 8000


def has_antithetic_draws(model: Model, thin: int = 1) -> bool:
    """Return whether every `thin`-th sweep should be negatively correlated with the one before.

    That needs an untruncated discrete DP of scalar effects, and an odd `thin`: an even number of
    antithetic steps would give positively correlated draws.
    """
    shapes = model.layout.draw_shapes
    is_discrete = model.distribution.is_clustered and "between_share" not in shapes
    return is_discrete and not model.n_atoms and not shapes["mu0"] and thin % 2 == 1


def select_initial_thin(model: Model, options: SamplingOptions, length: int) -> int:
    """Return the thinning of a first run of `length` draws per chain, if the user has not set it.

    Antithetic draws raise the bulk ESS, but not the tail ESS. A simulation checks only the former,
    so it starts with an even thinning, which disables them.
    """
    if options.draws or not model.distribution.is_clustered:
        return 1
    if options.get_criteria(model).nuisance and length * options.chains >= _LARGE_MIXTURE_SWEEPS:
        return 1
    if options.simulation_mode or not has_antithetic_draws(model):
        return 2
    return 3 if model.n_units >= _MIN_SLOW_ALPHA_UNITS and "alpha" in model.layout.dims else 1


def select_thinning_factor(model: Model, length: int, max_length: int) -> int:
    """Return the factor that thins `length` draws to at most `max_length`.

    If the model can have antithetic draws, the factor is rounded up to an odd number to keep them.
    """
    factor = math.ceil(length / max_length)
    return factor + has_antithetic_draws(model, factor + 1)
