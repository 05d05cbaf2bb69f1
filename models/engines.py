"""The registry of sampling engines. Engines import models; models import no engine."""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

from .errors import InputError, suggest_name
from .messages import Remedy
from .model import Model
from .results import Fit
from .sampling_options import SamplingOptions, Seed


class EngineModule(Protocol):
    """What an engine's module defines."""

    def supports_model(self, model: Model) -> bool:
        """Whether the engine implements this combination of likelihood and effects."""

    def sample_model(self, model: Model, options: SamplingOptions) -> Fit:
        """Draw from the posterior of a supported model."""


class Engine(NamedTuple):
    """A compiled engine is fast, can thin, and may run in several threads at once."""

    module_name: str
    is_compiled: bool

    def load_module(self) -> EngineModule:
        """Import the engine on first use, since numba and PyMC are slow to import."""
        return cast(EngineModule, import_module(self.module_name))


ENGINES = {
    "gibbs": Engine("dpzoo.models.gibbs.engine", is_compiled=True),
    "pymc": Engine("dpzoo.models.pymc_backend.nuts", is_compiled=False),
}


def is_compiled(engine: str = "gibbs", **_: object) -> bool:
    """Whether these sampling keywords select a compiled engine; False for an unknown one."""
    return str(engine) in ENGINES and ENGINES[engine].is_compiled


def select_engine(name: str, model: Model) -> EngineModule:
    """Return the engine `name`, or raise `InputError` if it does not support `model`."""
    if not isinstance(name, str) or name not in ENGINES:
        raise InputError(
            f"unknown engine {name!r}; {suggest_name(name, ENGINES)}", code="unknown_engine"
        )
    module = ENGINES[name].load_module()
    if not module.supports_model(model):
        others = [key for key in ENGINES if ENGINES[key].load_module().supports_model(model)]
        raise InputError(
            f"the engine {name!r} does not support {model.name} with {model.distribution.title}",
            code="unsupported_model",
            remedies=[Remedy({"engine": other}) for other in others],
        )
    return module


def sample_posterior(
    model: Model,
    engine: str = "gibbs",
    draws: int | None = None,
    chains: int = 4,
    seed: Seed = None,
    *,
    thin: int | None = None,
    simulation_mode: bool = False,
    check_tails: bool = False,
) -> Fit:
    """Sample as `FittableModel.fit` does, but return plain arrays and issue no warning.

    `simulation_mode` runs two chains in one thread, until the bulk ESS of `mu0`, `pop_mean` and
    `beta` is 1,000. With `check_tails`, their tail ESS must be 1,000 too.
    """
    chains = 2 if simulation_mode else chains
    options = SamplingOptions(draws, chains, seed, thin, simulation_mode, check_tails)
    options.validate_for(model)
    module = select_engine(engine, model)
    if thin and not is_compiled(engine):
        raise InputError("thin is for the compiled sampler only", code="invalid_sampling_options")
    return module.sample_model(model, options)
