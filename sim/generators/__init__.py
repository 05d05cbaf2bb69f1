"""The built-in data generators, one for each model.

A generator takes a random number generator and one scenario's values, and returns `(data, truth)`:
the table to fit, and the true value of each estimand. User-defined generators have the same form.
"""

from collections.abc import Callable

from .design import GeneratorResult, ScenarioDesign
from .longitudinal import LongitudinalDesign
from .meta import BinaryDesign, LocationDesign, OneArmDesign, RateDesign, SelectionDesign
from .network import NetworkDesign

type DataGenerator = Callable[..., GeneratorResult]

DESIGNS: dict[str, type[ScenarioDesign]] = {
    "normal_location": LocationDesign,
    "selection_meta": SelectionDesign,
    "binary_meta": BinaryDesign,
    "rate_meta": RateDesign,
    "one_arm": OneArmDesign,
    "longitudinal": LongitudinalDesign,
    "network_meta": NetworkDesign,
}
GENERATORS: dict[str, DataGenerator] = {
    name: design.generate_data for name, design in DESIGNS.items()
}
