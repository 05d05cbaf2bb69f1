"""The methods that connect a model to the engines."""

import secrets
import warnings
from typing import TYPE_CHECKING

from .engines import sample_posterior, select_engine
from .errors import ConvergenceWarning
from .model import Model

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree


class FittableModel(Model):
    """The base class of the models that users construct."""

    sample = sample_posterior

    def build(self) -> pm.Model:
        """Build the model as a PyMC graph, to sample, check or extend.

        Returns
        -------
        pymc.Model
            A new graph. The result of `pm.sample` on it is accepted wherever a fit is.
        """
        select_engine("pymc", self)
        # PyMC is slow to import, and the default engine does not need it.
        from .pymc_backend.builder import build_graph
        from .pymc_backend.metadata import attach_metadata

        graph = build_graph(self).graph
        attach_metadata(graph, self)
        return graph

    def fit(
        self,
        engine: str = "gibbs",
        draws: int | None = None,
        chains: int = 4,
        seed: int | None = None,
        *,
        thin: int | None = None,
    ) -> DataTree:
        """Sample the posterior.

        Parameters
        ----------
        engine : {"gibbs", "pymc"}, default "gibbs"
            The compiled sampler, or nutpie on `build()`.
        draws : int, optional
            Draws to keep per chain. By default, sampling continues, up to a limit, until R-hat is
            below 1.01 and the bulk and tail ESS of `pop_mean`, `mu0`, `tau` and `beta` are 1,000.
        chains : int, default 4
            Chains to run in parallel, from dispersed starting points.
        seed : int, optional
            By default one is chosen, and stored in the result.
        thin : int, optional
            Sweeps per kept draw, for long runs of the compiled sampler.

        Returns
        -------
        xarray.DataTree
            An ArviZ trace with the groups `posterior`, `observed_data` and `constant_data`. Its
            attributes record the model, the priors, the seed and any failed check.

        Warns
        -----
        ConvergenceWarning
            If the draws fail a convergence check.
        """
        from .serialization import convert_to_datatree

        seed = secrets.randbits(31) if seed is None else seed
        result = sample_posterior(self, engine, draws, chains, seed, thin=thin)
        for diagnostic in result.diagnostics:
            warnings.warn(str(diagnostic), ConvergenceWarning, stacklevel=2)
        return convert_to_datatree(result)
