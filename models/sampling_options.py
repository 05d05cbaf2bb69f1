"""The options of one call to an engine."""

import secrets
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .diagnostics.convergence import (
    DEFAULT_CRITERIA,
    FIXED_LENGTH_CRITERIA,
    SIMULATION_CRITERIA,
    ConvergenceCriteria,
)
from .errors import InputError, raise_input_errors
from .model import Model

MAX_CHAINS = 64
MAX_STORED_VALUES = 500_000_000  # 4 GB

type Seed = int | np.random.SeedSequence | None


def resolve_seed(seed: int | None) -> int:
    """Return `seed` or, if it is None, a random seed that is short enough to print and retype."""
    return secrets.randbelow(10**6) if seed is None else seed


@dataclass(frozen=True)
class SamplingOptions:
    """If `draws` is None, the engine samples until the convergence criteria are met."""

    draws: int | None
    chains: int
    seed: Seed
    thin: int | None
    simulation_mode: bool
    check_tails: bool = False  # in simulation mode; any other run checks them

    def get_criteria(self, model: Model) -> ConvergenceCriteria:
        if self.simulation_mode:
            return SIMULATION_CRITERIA._replace(check_tails=self.check_tails)
        criteria = FIXED_LENGTH_CRITERIA if self.draws else DEFAULT_CRITERIA
        return criteria._replace(nuisance=model.distribution.get_nuisance_variables(model.n_units))

    def spawn_chain_seeds(self) -> list[np.random.SeedSequence]:
        """Like `SeedSequence.spawn`, but independent of how often the seed has been used."""
        seed = self.seed
        root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        keys = [(*root.spawn_key, chain) for chain in range(self.chains)]
        return [np.random.SeedSequence(root.entropy, spawn_key=key) for key in keys]

    def validate_for(self, model: Model) -> None:
        """Raise `InputError` if an option is invalid, or the draws would not fit in memory."""
        chains = 0 if self.chains is None else self.chains
        counts = {"draws": self.draws, "chains": chains, "thin": self.thin}
        errors = [
            f"{name} must be an integer above 0, not {count!r}"
            for name, count in counts.items()
            if count is not None and not _is_integer(count, minimum=1)
        ]
        if not (isinstance(self.seed, np.random.SeedSequence | None) or _is_integer(self.seed, 0)):
            errors.append(f"seed must be a non-negative integer, not {self.seed!r}")
        raise_input_errors("cannot sample", errors, code="invalid_sampling_options")
        if self.chains > MAX_CHAINS:
            raise InputError(
                f"at most {MAX_CHAINS} chains can be run, not {self.chains:,}",
                code="too_many_chains",
            )
        max_draws = MAX_STORED_VALUES // (self.chains * model.layout.values_per_draw)
        if self.draws and self.draws > max_draws:
            raise InputError(
                f"at most {max_draws:,} draws per chain fit in 4 GB; use thin for a longer run",
                code="too_many_draws",
            )


def _is_integer(value: object, minimum: int) -> bool:
    return isinstance(value, Integral) and int(value) >= minimum
