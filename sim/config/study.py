"""A simulation study: scenarios, the methods to compare on them, and a decision rule."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import IO, Any

from dpzoo.models import __version__
from dpzoo.models.errors import InputError, raise_input_errors, suggest_name

from ..arguments import parse_mapping, parse_path
from ..fingerprints import describe_function
from ..generators import GENERATORS
from ..identity import compute_digest, to_json_value
from ..metrics.scores import Scorer
from ..sections import parse_toml, validate_section
from .batches import SimulationTask
from .scenarios import Scenario
from .schema import DecisionRule, StudySettings
from .sweeps import expand_methods, override_method
from .validation import expand_scenarios, parse_settings, read_case_table

BUNDLED_STUDY_DIRECTORY = Path(__file__).parents[1] / "studies"
FORMAT_VERSION = 3
DEFAULT_ESTIMANDS = ("mu0", "pop_mean", "beta", "contrast", "league", "rank")
ESTIMANDS = (*DEFAULT_ESTIMANDS, "pop_sd", "tau_within", "theta_new", "theta", "d")


class Study:
    """A validated simulation study. Its keywords are the top-level keys of a study file.

    Parameters
    ----------
    methods : mapping
        The methods to compare, by name. Each is a mapping with `effects` (a Bayesian model) or
        `estimator` (a classical one), or a function `(data, seed)`. A function returns a trace, or
        maps estimands to draws, a `Probability`, an `Estimate` or a point estimate.
    model : str, optional
        "normal_location", "binary_meta", "rate_meta", "one_arm", "longitudinal",
        "selection_meta" or "network_meta". It is required unless the generator and every method
        are user-defined functions.
    generator : callable, optional
        A function `(rng, **scenario) -> (data, truth)` whose keywords are the keys of `data`.
        `truth` maps estimands to their true values. The default is the model's built-in generator.
    data : mapping, optional
        The generator's arguments. Lists are crossed into scenarios.
    cases : list of mapping or data frame, optional
        Overrides of `data`, each of which gives a grid of scenarios.
    priors : mapping, str or list, optional
        The priors, or the name of a preset, that the Bayesian methods share. A list is swept.
    replicates : int, default 1000
        The number of data sets per scenario.
    seed : int, default 1
        The seed from which all data sets and fits derive.
    estimands : list of str, optional
        The quantities to score. The default is those of `mu0`, `pop_mean`, `beta`, `contrast`,
        `league` and `rank` that have a true value, or every key of a user's generator's truth.
    contrast : mapping, optional
        The two rows of covariates that `contrast` compares, such as `{"arm": [1, 0], "time": 12}`.
    interval : float, default 0.95
        The probability of each interval.
    decision : mapping, optional
        The decision rule: `null` (0), `direction` ("greater") and `threshold` (0.95).
    reference : str, optional
        The method that the others are compared with. The default is the first.
    engine : {"gibbs", "pymc"}, default "gibbs"
        The sampler of the Bayesian methods that specify none.
    truncation : int, str or list, optional
        The truncation level of the DP: a number of atoms, "n", "sqrt" or "none". A list is swept.
    title : str, optional
        The heading of the report.

    Attributes
    ----------
    scenarios : list of Scenario
        The expanded grid. The `values` of a scenario are its `data` settings.
    methods : dict
        The methods by name, with sweeps expanded, as in "dp(alpha=2)".
    replicates : int
        As given.
    seed : int
        As given.

    Raises
    ------
    InputError
        If any key is invalid. The message lists them all.
    """

    def __init__(self, /, *positional: Any, **config: Any) -> None:
        if positional:
            raise InputError(
                "Study takes keywords, as in Study(model=..., data=..., methods=...); "
                "use Study(**keys) for a mapping and read_study(source) for a file",
                code="invalid_argument",
            )
        if hasattr(type(config.get("cases")), "__arrow_c_stream__"):
            config["cases"] = read_case_table(config["cases"])
        self.raw_config = to_json_value(config)

        errors: list[str] = []
        self.settings = settings = parse_settings(self.raw_config, errors)
        decision = validate_section(DecisionRule, settings.decision, "decision", errors)
        self.decision = decision or DecisionRule()
        self.scenarios = expand_scenarios(settings, errors)
        self.methods = expand_methods(settings, errors)
        estimands = _resolve_estimands(settings, self.scenarios, errors)
        if not errors and settings.reference not in (None, *self.methods):
            suggestion = suggest_name(str(settings.reference), self.methods)
            errors.append(f"reference: no method is named {settings.reference!r}; {suggestion}")
        raise_input_errors("the study cannot be run", list(dict.fromkeys(errors)), "invalid_study")

        self.replicates, self.seed = settings.replicates, settings.seed
        self.scorer = Scorer(estimands, settings.interval, self.decision.null)
        generator = settings.generator or GENERATORS[str(settings.model)]
        self.task = SimulationTask(
            generator, self.methods, self.scorer, self.seed, settings.contrast
        )
        self._generator_id = describe_function(generator) if settings.generator else settings.model
        self._revisions: Mapping[str, int] = {}
        self._method_keys = self._compute_method_keys()

    def __repr__(self) -> str:
        return (
            f"<Study: {len(self.scenarios)} scenarios, {self.replicates} replicates, "
            f"methods {', '.join(self.methods)}>"
        )

    def replace(self, **changes: Any) -> Study:
        """Return a copy with some top-level keys replaced.

        Parameters
        ----------
        **changes : dict
            Keywords of `Study`. Each replaces the previous value entirely.

        Returns
        -------
        Study
            The validated copy.
        """
        return Study(**(self.raw_config | changes))

    def apply_overrides(
        self,
        *,
        data: Mapping[str, Any] | None = None,
        priors: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> Study:
        """Return a copy with `data` and `priors` merged in, and other top-level keys replaced.

        `priors`, `engine` and `truncation` take precedence over each method's settings. Keywords
        that are None are ignored.
        """
        changes = {key: value for key, value in changes.items() if value is not None}
        prior_overrides = parse_mapping("priors", priors)
        methods = {
            name: override_method(method, prior_overrides, changes)
            for name, method in self.raw_config["methods"].items()
        }
        config = override_data(self.raw_config, parse_mapping("data", data))
        return Study(**config | changes | {"methods": methods})

    def compute_cell_key(self, scenario: Scenario, method: str) -> str:
        """Compute the storage key of the rows of one method on one scenario.

        It hashes exactly what the rows depend on, so it excludes the method's name, the number of
        replicates, the decision threshold, and the other scenarios and methods.
        """
        revision = self._revisions.get(method, 0)
        return compute_digest([scenario.key, self._method_keys[method], revision])[:20]

    def select_revisions(self, revisions: Mapping[str, int]) -> Study:
        """Return a copy whose methods store their rows under these revision numbers.

        A revision separates the rows of a function whose results changed while its fingerprint
        did not, as when it reads a file.
        """
        study = copy(self)
        study._revisions = revisions
        return study

    def _compute_method_keys(self) -> dict[str, str]:
        """Hash each method. Distinct functions with equal fingerprints also hash their names."""
        estimands = sorted(self.scorer.estimands or ())
        scoring = [estimands, self.scorer.interval, self.scorer.null, self.settings.contrast]
        shared = [FORMAT_VERSION, __version__, self._generator_id, self.seed, scoring]
        keys = {
            name: compute_digest([shared, method.get_identity()])
            for name, method in self.methods.items()
        }
        function_ids = defaultdict(set)
        for name, key in keys.items():
            function_ids[key].add(id(self.methods[name].function))
        return {
            name: key if len(function_ids[key]) == 1 else compute_digest([key, name])
            for name, key in keys.items()
        }

    def to_config(self) -> dict[str, Any]:
        """Return the configuration as JSON values, with defaults filled in and sweeps expanded."""
        settings = self.settings
        return {
            "title": settings.title,
            "model": settings.model,
            "generator": self._generator_id if settings.generator else None,
            "replicates": self.replicates,
            "seed": self.seed,
            "estimands": to_json_value(self.scorer.estimands),
            "contrast": settings.contrast,
            "interval": settings.interval,
            "reference": settings.reference or next(iter(self.methods)),
            "data": settings.data,
            "cases": settings.cases,
            "methods": {name: method.to_config() for name, method in self.methods.items()},
            "decision": self.decision.model_dump(),
        }


type StudyLike = Study | Mapping[str, Any] | Path | str | IO[Any]


def list_bundled_studies() -> list[str]:
    return sorted(file.stem for file in BUNDLED_STUDY_DIRECTORY.glob("*.toml"))


def read_study(source: str | Path | IO[Any]) -> Study:
    """Read and validate a TOML study file.

    Parameters
    ----------
    source : str, Path or file object
        The file, or the name of a bundled study such as "table1".

    Returns
    -------
    Study
        The study. Its `title` defaults to the file's name without the extension.
    """
    return Study(**load_study_config(source, "source"))


def load_study(source: StudyLike) -> Study:
    """Return `source` if it is a `Study`, and otherwise load and validate it."""
    return source if isinstance(source, Study) else Study(**load_study_config(source))


def load_study_config(source: StudyLike, parameter: str = "study") -> dict[str, Any]:
    """Load a study's configuration without validating it. Errors call `source` `parameter`."""
    if isinstance(source, Study):
        return parse_mapping(parameter, source.raw_config)
    if isinstance(source, Mapping):
        return parse_mapping(parameter, source)
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        return parse_toml(source.read, parameter, Path(name).stem if isinstance(name, str) else "")
    path = parse_path(parameter, source, "a Study, a study file or the name of a bundled study")
    if not path.is_file():
        if str(source) not in list_bundled_studies():
            suggestion = suggest_name(str(source), list_bundled_studies())
            raise InputError(
                f"{source} is neither a study file nor a bundled study; {suggestion}",
                code="study_not_found",
            )
        path = BUNDLED_STUDY_DIRECTORY / f"{source}.toml"
    return parse_toml(path.read_bytes, str(source), path.stem)


def override_data(config: dict[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with the `data` values set in every scenario.

    A malformed `config` is returned unchanged, for `Study` to reject.
    """
    base_data, cases = config.get("data", {}), config.get("cases", [])
    if not isinstance(cases, list):
        return config
    if not all(isinstance(table, dict) for table in [base_data, *cases]):
        return config
    cases = [{key: value for key, value in case.items() if key not in data} for case in cases]
    return config | {"data": base_data | dict(data), "cases": cases}


def _resolve_estimands(
    settings: StudySettings, scenarios: list[Scenario], errors: list[str]
) -> tuple[str, ...] | None:
    """Return the estimands to score. None means every key of a user generator's truth."""
    requested = tuple(dict.fromkeys(settings.estimands or ()))
    if settings.generator:
        return requested or None
    designs = [scenario.design for scenario in scenarios if scenario.design]
    available = {name for design in designs for name in design.estimands}
    if settings.contrast:
        available.add("contrast")
    for name in requested:
        if name not in ESTIMANDS:
            errors.append(f"estimands: {name!r} is unknown; {suggest_name(name, ESTIMANDS)}")
        elif scenarios and name not in available | {"beta"}:
            errors.append(f"estimands: no scenario has a true {name}")
    if requested and settings.contrast and "contrast" not in requested:
        errors.append("contrast: is given, but is not among the estimands")
    return requested or tuple(name for name in DEFAULT_ESTIMANDS if name in available)
