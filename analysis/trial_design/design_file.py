"""Design files: TOML with the keywords of `TrialDesign` and `DesignReport`, and their data."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from dpzoo.models.errors import ConvergenceWarning, InputError, raise_input_errors
from dpzoo.models.io import tidy
from dpzoo.models.io.datasets import DATASETS, citation, load
from dpzoo.models.io.options import Options
from dpzoo.models.trial_design.design import TrialDesign
from dpzoo.models.trial_design.map_prior import derive_map_prior, sample_for_prediction
from dpzoo.models.trial_design.mixture_prior import MixturePrior, convert_to_prior
from dpzoo.models.zoo import MODELS
from dpzoo.sim.sections import (
    ConfigSection,
    Integer,
    OpenUnitInterval,
    parse_toml,
    validate_section,
)

from .report import DesignReport

DEFAULT_ROBUST_WEIGHT = 0.2
_READING_KEYS = {field.name for field in fields(Options)}
_DESIGN_KEYS = ("prior_t", "threshold", "direction", "margin", "outcome", "sigma", "exposure")
_REPORT_KEYS = ("true_t", "true_c", "power", "assurance", "control_range")
_MAX_FILE_BYTES = 1_000_000


class DesignSettings(ConfigSection):
    """The top-level keys. One that is None takes the default of the Python keyword."""

    title: str = ""
    n_t: Integer | None = None
    n_c: Integer | None = None
    prior_t: str | None = None
    prior_c: str | None = None
    robust: Annotated[float, Field(ge=0, lt=1)] | None = None
    threshold: float | None = None
    direction: str | None = None
    margin: float | None = None
    outcome: str | None = None
    sigma: float | None = None
    exposure: float | None = None
    true_t: float | None = None
    true_c: float | None = None
    power: OpenUnitInterval | None = None
    assurance: OpenUnitInterval | None = None
    control_range: list[float] | None = None
    historical: dict[str, Any] | None = None
    effect: Annotated[str | dict[str, Any] | None, Field(description="a prior or a table")] = None
    result: dict[str, Any] | None = None

    def select_values(self, keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


class MetaAnalysisSettings(ConfigSection):
    """The keys of `[effect]`, other than the options for reading its `data`."""

    data: str
    effects: str | None = None
    priors: Any = None
    seed: Annotated[Integer, Field(ge=0)] | None = None
    at: dict[str, Any] | None = None


class HistoricalSettings(MetaAnalysisSettings):
    components: Integer | None = None


class ResultSettings(ConfigSection):
    events_t: Integer | None = None
    events_c: Integer | None = None
    mean_t: float | None = None
    mean_c: float | None = None
    n_t: Integer | None = None
    n_c: Integer | None = None
    time_t: float | None = None
    time_c: float | None = None


class DataSection[S: MetaAnalysisSettings](NamedTuple):
    """A table of the file that names data. `path` is None for a bundled data set."""

    settings: S
    reading: dict[str, Any]
    path: Path | None

    @property
    def is_trace(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".nc"

    def load_source(self) -> Any:
        if self.is_trace and self.path:
            from dpzoo.models.traces.files import open_trace  # loads xarray

            return open_trace(self.path)
        return self.path or load(self.settings.data)

    def describe_source(self) -> str:
        return self.path.name if self.path else citation(self.settings.data)


class DesignFile:
    """A validated design file. Nothing is fitted until `build_report`."""

    def __init__(self, path: Path) -> None:
        self.path, errors = path, list[str]()
        settings = validate_section(DesignSettings, _load_toml(path), "", errors)
        self.settings = settings = settings or DesignSettings()
        self.historical = self._parse_section(HistoricalSettings, "historical", errors)
        self.effect = self._parse_section(MetaAnalysisSettings, "effect", errors)
        validate_section(ResultSettings, settings.result or {}, "result", errors)
        errors = errors or list(_find_conflicts(settings))
        raise_input_errors(f"{path} cannot be used", errors, "invalid_design")

    @property
    def data_paths(self) -> list[Path]:
        sections = (self.historical, self.effect)
        return [self.path, *(section.path for section in sections if section and section.path)]

    def build_report(self) -> DesignReport:
        settings = self.settings
        has_control = any((settings.prior_c, self.historical, settings.true_c is not None))
        design = TrialDesign(
            1 if settings.n_t is None else settings.n_t,
            int(has_control) if settings.n_c is None else settings.n_c,
            prior_c=self._derive_control_prior(),
            **settings.select_values(_DESIGN_KEYS),
        )
        weight = DEFAULT_ROBUST_WEIGHT if self.historical else 0.0
        if design.prior_c:  # which now has the design's sigma or exposure
            weight = weight if settings.robust is None else settings.robust
            design = design.replace(prior_c=design.prior_c.robustify(weight))
        sections = {"Historical controls": self.historical, "Effect": self.effect}
        sources = [f"{name}: {part.describe_source()}." for name, part in sections.items() if part]
        return DesignReport(
            design,
            effect=self._fit_effect(),
            at=self.effect.settings.at if self.effect else None,
            result=settings.result,
            title=settings.title,
            source=" ".join(sources),
            **settings.select_values(_REPORT_KEYS),
        )

    def _parse_section[S: MetaAnalysisSettings](
        self, settings_class: type[S], name: str, errors: list[str]
    ) -> DataSection[S] | None:
        values = getattr(self.settings, name)
        if not isinstance(values, Mapping):
            return None
        reading_keys = _READING_KEYS - ({"fixed"} if name == "historical" else set())
        reading = {key: value for key, value in values.items() if key in reading_keys}
        remaining = {key: value for key, value in values.items() if key not in reading_keys}
        if not (settings := validate_section(settings_class, remaining, name, errors)):
            return None
        path = self.path.parent / Path(settings.data).expanduser()
        is_bundled = settings.data in DATASETS and not path.is_file()
        if not (is_bundled or path.exists()):
            errors.append(f"{name}.data: {path} is neither a file nor a bundled data set")
        return DataSection(settings, reading, None if is_bundled else path)

    def _derive_control_prior(self) -> MixturePrior | None:
        settings, section = self.settings, self.historical
        if section is None:
            return (
                None if settings.prior_c is None else convert_to_prior("prior_c", settings.prior_c)
            )
        keywords = section.settings.model_dump(exclude={"data"}) | section.reading
        keywords |= settings.select_values(("sigma", "exposure"))
        with _prefix_errors("historical"), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the report states them
            return derive_map_prior(section.load_source(), **keywords)

    def _fit_effect(self) -> Any:
        if self.effect is None:
            return self.settings.effect
        settings, reading, _ = self.effect
        with _prefix_errors("effect"):
            if self.effect.is_trace:
                if unused := [*reading, *sorted(settings.model_fields_set - {"data", "at"})]:
                    raise InputError(
                        f"{unused[0]} applies to a table, but data is a trace",
                        code="inapplicable_option",
                    )
                return self.effect.load_source()
            table = tidy(self.effect.load_source(), **reading)
            options = {"fixed": reading["fixed"]} if "fixed" in reading else {}
            model = MODELS[table.model](
                table, settings.effects or "normal", settings.priors, **options
            )
            return sample_for_prediction(model, settings.seed)


def _load_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is too large to be a design file", code="invalid_toml")
    return parse_toml(path.read_bytes, str(path), path.stem)


def _find_conflicts(settings: DesignSettings) -> Iterator[str]:
    """Yield a message for each key that is missing, given the others, or that has no effect."""
    has_prior = settings.prior_c is not None or settings.historical is not None
    has_target = settings.power is not None or settings.assurance is not None
    if settings.prior_c is not None and settings.historical is not None:
        yield "prior_c: give either it or [historical], from which it is derived"
    if settings.robust is not None and not has_prior:
        yield "robust: applies to prior_c or [historical], and there is neither"
    if settings.n_t is None and (not has_target or settings.n_c is not None):
        yield "n_t: is required, unless power or assurance is given and the arms are equal"
    if (
        settings.n_t is not None
        and settings.n_c is None
        and (has_prior or settings.true_c is not None)
    ):
        yield "n_c: is required for a design with a control; 0 means a wholly historical one"
    if settings.power is not None and settings.assurance is not None:
        yield "assurance: give either it or power"
    if settings.assurance is not None and settings.effect is None:
        yield "effect: is required for assurance"
    if settings.true_t is None and settings.effect is None:
        yield "true_t: is required, as the treated arm's value at which to compute the power"
    if settings.true_c is None and settings.n_c and not has_prior:
        yield "true_c: is required without prior_c or [historical]"


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    """Prefix an `InputError` with the table of the file that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"[{name}]: {error}", code=error.code) from error
