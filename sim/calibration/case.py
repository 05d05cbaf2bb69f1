"""A calibration case: a likelihood, a predictor and a random-effects model, with proper priors."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from dpzoo.models.model import Model
from dpzoo.models.zoo import MODELS

from .designs import CalibrationDesign
from .observations import ObservationModel
from .prior_draws import Priors, Values

MAX_OBSERVED_VALUE = 1e9


@dataclass(frozen=True)
class CalibrationCase:
    """One model to calibrate.

    `truncation` is the number of atoms of a truncated DP. `misspecified_priors` replace some of
    `priors` in the fit only, which injects an error that calibration must detect.
    """

    label: str
    observations: ObservationModel
    design: CalibrationDesign
    effects: str
    priors: Priors
    truncation: int | None = None
    misspecified_priors: Priors = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name in reports. It also seeds the case's replicates."""
        return f"{self.observations.model}: {self.label}"

    def draw_joint(self, rng: Generator) -> tuple[Values, Values]:
        """Draw true parameters from the priors, and data given those parameters.

        Data that reach `MAX_OBSERVED_VALUE` are rejected and redrawn. A rejection rule that depends
        only on the data changes no posterior, so the ranks remain uniform.
        """
        while True:
            parameters = self.design.draw_parameters(rng, self.priors, self.truncation)
            columns, eta = self.design.columns, self.design.compute_eta(parameters)
            nuisance, observed = self.observations.draw_data(rng, self.priors, columns, eta)
            if all(np.abs(column).max() < MAX_OBSERVED_VALUE for column in observed.values()):
                return parameters | nuisance, columns | observed

    def compute_log_likelihood(self, data: Values, values: Values) -> np.ndarray:
        """Compute it up to a constant, for each draw along the first axis of `values`."""
        eta = self.design.compute_eta(values)
        return self.observations.compute_log_likelihood(data, eta, values).sum(axis=1)

    def build_model(self, data: Values) -> Model:
        priors = {**self.priors, **self.misspecified_priors}
        options = {**self.observations.options, **self.design.options}
        model_class = MODELS[self.observations.model]
        table: Any = data
        if self.observations.model in ("binary_meta", "rate_meta"):
            # Each row has its own control arm, even if another row's counts are the same.
            reader_options = {name: options.get(name) for name in model_class.reader_keywords}
            table = model_class.read_table(data, shared_control="separate", **reader_options)
        return model_class(table, self.effects, priors, self.truncation, **options)
