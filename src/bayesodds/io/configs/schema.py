"""The schema of an experiment config, and messages for one that breaks it."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bayesodds.errors import InputError, suggest
from bayesodds.io.plan_requests import PLANS, Calibration, Design, Plan
from bayesodds.io.standard import REQUESTS
from bayesodds.io.standard.request import Request
from bayesodds.io.tables.options import Reading
from bayesodds.options import (
    DEVICES,
    FAILURE_POLICIES,
    FAMILY_NAMES,
    INDEX_METHOD_NAMES,
    LEAST_TARGET_SE,
    METHOD_NAMES,
    PSEUDO_PRIOR_NAMES,
    SURFACE_METHOD_NAMES,
)

MAX_CONFIG_BYTES = 20_000_000
MAX_AXIS_VALUES = 100_000_000
_BESIDE_A_TEST = {"test", "sweep", "sequential", "bounds", "inclusion", "average"}
_BESIDE_A_PLAN = {
    *PLANS,
    "models",
    "data",
    "data_file",
    "seed",
    "target_se",
    "device",
    "check_data",
}
_OTHER, _TABLE = "<other>", "<table>"
_Key = str | Annotated[int, Field(ge=1)]  # a column's name or position


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(cls._unknown(key))
        return given

    @classmethod
    def _unknown(cls, key: str) -> str:
        if key in Config.model_fields and cls is not Config:
            return (
                f"unknown key {key!r}. It belongs at the top of the file, above the first [table]."
            )
        return f"unknown key {key!r}. {suggest(key, cls.model_fields)}"


def _check_choice(key: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {key} {value!r}. {suggest(value, choices)}")


@contextmanager
def _in(table: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from None


def _check_function(reference: str | None) -> None:
    if reference is not None and not all(reference.rpartition(":")):
        raise ValueError(f"function must read 'file.py:function', not {reference!r}.")


class _ReadsFile(_Section, Reading):
    """A table whose keys include the options for reading a data file."""

    @field_validator("skip", "keep", "counts", "missing", mode="before")
    @classmethod
    def _as_on_the_command_line(cls, given: Any, about: ValidationInfo) -> Any:
        """Take numbers for text, and one value for a list of them."""
        items = given if isinstance(given, list) else [given]
        if not all(type(item) in (str, int, float) for item in items):
            return given
        texts = [*map(str, items)]
        return texts if about.field_name == "missing" else ",".join(texts) or None

    @model_validator(mode="after")
    def _has_sound_options(self) -> Self:
        for fault in self.faults():
            raise ValueError(fault)
        return self

    def spell(self, name: str, value: str | None) -> str:
        if value is None:
            return f"{'data_file' if isinstance(self, DataFile) else 'predict.NAME'}.{name}"
        bare = name == "header" or (value.isdecimal() and name != "missing")
        return f"{name} = {value if bare else json.dumps(value, ensure_ascii=False)}"


class DataFile(_ReadsFile):
    """A table. `columns` maps each argument to a column, or to several for a matrix."""

    path: str
    columns: Annotated[
        dict[str, _Key | Annotated[list[_Key], Field(min_length=1)]], Field(min_length=1)
    ]
    standardise: list[str] = []
    success: dict[str, str] = {}
    groups: list[str] = []

    @model_validator(mode="after")
    def _names_known_arguments(self) -> Self:
        for name in self.standardise:
            _check_choice("argument to standardise", name, tuple(self.columns))
        for name in (*self.success, *self.groups):
            _check_choice("argument", name, tuple(self.columns))
        for name in self.groups:
            if isinstance(self.columns[name], list) or name in (*self.success, *self.standardise):
                raise ValueError(f"the groups {name!r} must be one column, taken as it stands.")
        return self


class TestEntry(_ReadsFile):
    """A ready-made test. Its `options` are the other keys, which are those of its command."""

    name: str
    path: str | None = None
    options: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        _check_choice("name", given.get("name"), tuple(REQUESTS))
        return _with_options(cls, REQUESTS[given["name"]], given)

    @property
    def request(self) -> Request:
        return _request(REQUESTS[self.name], self.options)

    @model_validator(mode="after")
    def _has_a_request(self) -> Self:
        _ = self.request
        return self

    def spell(self, name: str, value: str | None) -> str:
        return f"test.{name}" if value is None else super().spell(name, value)


def _with_options(section: type[BaseModel], kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Gather the keys that are fields of the request `kind` as the section's `options`."""
    own = {field.name: field for field in fields(kind)}
    shared = section.model_fields.keys() - {"options"}
    for key in given.keys() - own.keys() - shared:
        raise ValueError(f"unknown key {key!r}. {suggest(key, [*own, *sorted(shared)])}")
    options = {key: _as_option(own[key].type, v) for key, v in given.items() if key in own}
    return {key: given[key] for key in given.keys() & shared} | {"options": options}


def _request[T](kind: type[T], options: dict[str, Any]) -> T:
    try:
        return TypeAdapter(kind).validate_python(options)
    except ValidationError as error:
        faults = (f"{fault['loc'][0]}: {fault['msg']}." for fault in error.errors())
        raise ValueError(" ".join(faults)) from None


def _as_option(annotation: Any, value: Any) -> Any:
    """Take one name for a list of them, and numbers for what a command takes as text."""
    kind = get_args(annotation)[0]
    kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    items = value if isinstance(value, list) else [value]
    if list[str] in kinds:
        return [*map(str, items)]
    if str not in kinds or isinstance(value, bool | dict):
        return value
    rows = items if all(isinstance(item, list) for item in items) else [items]
    return "/".join(",".join(map(str, row)) for row in rows)


class PlanEntry(_Section):
    """A [calibration], of a `test` or of the config's models. `options` are as in its command.

    `data` is a function of n. `truth` is "pilot", or for each model a function or values by site.
    """

    kind: ClassVar[type[Plan]] = Calibration
    test: str | None = None
    data: str | None = None
    truth: Any = {}
    options: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        for key in given.keys() & _BESIDE_A_PLAN - {"data"} if isinstance(given, dict) else ():
            raise ValueError(cls._unknown(key))
        return _with_options(cls, cls.kind, given) if isinstance(given, dict) else given

    @property
    def request(self) -> Plan:
        return _request(self.kind, self.options)

    @model_validator(mode="after")
    def _has_a_request(self) -> Self:
        _ = self.request
        each = self.truth.values() if isinstance(self.truth, dict) else [None]
        if self.truth != "pilot" and not all(isinstance(one, str | dict) for one in each):
            raise ValueError("truth must be 'pilot', or give each model a table or a function.")
        for reference in (self.data, *(one for one in each if isinstance(one, str))):
            _check_function(reference)
        if self.test is not None and (self.data or self.truth):
            raise ValueError("a test takes effect or pilot, and no data or truth.")
        return self


class DesignEntry(PlanEntry):
    kind = Design


class ModelEntry(_Section):
    """A family by name, or a function as `file.py:function`."""

    family: str | None = None
    function: str | None = None
    hyperparameters: dict[str, Any] = {}
    prior: float | None = None
    starts: list[dict[str, Any]] | None = None
    periodic: list[str] = []

    @classmethod
    def _unknown(cls, key: str) -> str:
        return f"{super()._unknown(key)} Hyperparameters go in hyperparameters = {{ ... }}."

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.family is None) == (self.function is None):
            raise ValueError("give either family or function.")
        if self.family is not None:
            _check_choice("family", self.family, FAMILY_NAMES)
        _check_function(self.function)
        return self


class PseudoPriorEntry(_Section):
    """Distributions by site, or the prior of this model or another `function`."""

    sites: dict[str, dict[str, Any]] = {}
    function: str | None = None
    hyperparameters: dict[str, Any] = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.sites) == bool(self.function or self.hyperparameters):
            raise ValueError("give either sites, or hyperparameters or a function.")
        _check_function(self.function)
        return self


class AverageEntry(_Section):
    """A quantity to average: a site, one for each model, or a function of the draws."""

    site: str | dict[str, str | float] | None = None
    function: str | None = None
    absent: float | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.site is not None and self.function is not None:
            raise ValueError("give either site or function.")
        _check_function(self.function)
        return self


class PredictEntry(_ReadsFile):
    """New data: inline, or in a file with the columns of [data_file] less the `unknown` ones."""

    data: dict[str, Any] = {}
    path: str | None = None
    unknown: list[str] = []
    density: bool = False
    site: str | dict[str, str] | None = None
    fresh: list[str] = []
    as_written: bool = False

    def check_against(self, source: DataFile | None) -> None:
        if self.path is None and not self.unknown:
            return
        if self.path is None or source is None:
            raise ValueError("to predict from a file, give its path and a [data_file] like it.")
        for name in self.unknown:
            _check_choice("argument in unknown", name, tuple(source.columns))
        if self.unknown and self.density:
            raise ValueError("a predictive density needs the outcomes, so none may be unknown.")
        if source.columns.keys() <= set(self.unknown):
            raise ValueError("every argument is unknown, so there is nothing to read.")
        for name in self.data.keys() & source.columns.keys():
            raise ValueError(f"the new {name!r} is both inline and in the file.")


class Range(_Section):
    """`count` values from `low` to `high`, evenly spaced or, with `log`, in equal ratios."""

    low: float
    high: float
    count: Annotated[int, Field(ge=2, le=MAX_AXIS_VALUES)]
    log: bool = False

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 if log is true.")
        return self


class _Axes(_Section):
    @field_validator("over", "within", mode="before", check_fields=False)
    @classmethod
    def _join_dotted_keys(cls, given: Any) -> Any:
        """Without quotes, TOML reads heads.scale as a table in a table."""
        if not isinstance(given, dict):
            return given
        joined: dict[str, Any] = {}
        for key, value in given.items():
            if key in Config.model_fields and not isinstance(value, dict | list):
                raise ValueError(cls._unknown(key))
            if cls is BoundsEntry and isinstance(value, dict) and value.keys() == {"low", "high"}:
                value = [value["low"], value["high"]]
            nested = isinstance(value, dict) and all(
                isinstance(v, dict | list) for v in value.values()
            )
            joined |= (
                {f"{key}.{k}": v for k, v in value.items()} if nested and value else {key: value}
            )
        return joined


def _either(other: Any, table: Any) -> Any:
    """Return a type whose faults are reported for the form that was given, and not for both."""
    form = Discriminator(lambda given: _TABLE if isinstance(given, dict | BaseModel) else _OTHER)
    return Annotated[Annotated[other, Tag(_OTHER)] | Annotated[table, Tag(_TABLE)], form]


if TYPE_CHECKING:
    PseudoPriors = str | dict[str, str | PseudoPriorEntry]
    Values = list[Any] | Range
else:
    PseudoPriors = _either(str, dict[str, _either(str, PseudoPriorEntry)])
    Values = _either(list[Any], Range)


class SweepEntry(_Axes):
    over: Annotated[dict[str, Values], Field(min_length=1)]
    method: str = "auto"

    @model_validator(mode="after")
    def _has_a_method(self) -> Self:
        _check_choice("method", self.method, SURFACE_METHOD_NAMES)
        return self


class SequentialEntry(_Axes):
    threshold: float = 10.0
    looks: Annotated[int, Field(ge=1)] | None = None
    over: dict[str, Values] = {}


class SplitsEntry(_Axes):
    size: int
    splits: int = 100
    over: dict[str, Values] = {}


class BoundsEntry(_Axes):
    """`models` picks two, if there are more."""

    within: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]]
    models: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None


class Config(_Section):
    """An experiment."""

    models: dict[str, ModelEntry] = {}
    test: TestEntry | None = None
    data: dict[str, Any] = {}
    data_file: DataFile | None = None
    method: str = "auto"
    seed: Annotated[int, Field(ge=0)] = 0
    target_se: Annotated[float, Field(ge=LEAST_TARGET_SE, allow_inf_nan=False)] = 0.01
    device: str = "auto"
    on_failure: str = "raise"
    time_limit: Annotated[float, Field(gt=0)] | None = None
    index: str | None = None
    pseudo_prior: PseudoPriors = "auto"
    prior_only: bool = False
    check_data: bool = True
    inclusion: dict[str, Annotated[list[str | int], Field(min_length=1)]] = {}
    average: dict[str, AverageEntry] = {}
    predict: dict[str, PredictEntry] = {}
    training: Any = None
    training_rows: Annotated[int, Field(ge=1)] | None = None
    sweep: SweepEntry | None = None
    sequential: SequentialEntry | None = None
    random_splits: SplitsEntry | None = None
    bounds: BoundsEntry | None = None
    design: DesignEntry | None = None
    calibration: PlanEntry | None = None

    @property
    def plans(self) -> dict[str, PlanEntry]:
        return {name: entry for name in PLANS if (entry := getattr(self, name))}

    @property
    def model_priors(self) -> dict[str, float]:
        return {name: entry.prior for name, entry in self.models.items() if entry.prior is not None}

    @property
    def training_part(self) -> Any:
        return self.training if self.training_rows is None else range(self.training_rows)

    @property
    def varies(self) -> bool:
        return bool(self.sweep or self.sequential or self.random_splits or self.bounds)

    @model_validator(mode="after")
    def _has_models_or_a_test(self) -> Self:
        for name, entry in self.plans.items():
            for key in sorted(self.model_fields_set - _BESIDE_A_PLAN):
                raise ValueError(f"{key} does not apply to a [{name}].")
            if bool(self.models) == (entry.test is not None):
                raise ValueError(f"give either models, each as [models.NAME], or {name}.test.")
            if entry.test is not None and (self.data or self.data_file):
                raise ValueError(f"a test in [{name}] reads no data. Give it pilot and pilot_n.")
        if not self.plans and bool(self.models) == (self.test is not None):
            raise ValueError("give either models, each as [models.NAME], or a [test].")
        if self.test and self.sequential and not self.test.request.has_rows:
            raise ValueError(f"{self.test.name} adds its rows up, so it has no [sequential].")
        for key in sorted(self.model_fields_set - _BESIDE_A_TEST) if self.test else ():
            raise ValueError(f"{key} does not apply to a [test].")
        return self

    @model_validator(mode="after")
    def _can_vary(self) -> Self:
        if self.training is not None and self.training_rows is not None:
            raise ValueError("give training or training_rows, not both.")
        if self.varies and (self.index is not None or self.prior_only):
            raise ValueError("surfaces and bounds need separate models, and their likelihoods.")
        return self

    @model_validator(mode="after")
    def _asks_about_its_own_models(self) -> Self:
        by_name = {} if isinstance(self.pseudo_prior, str) else self.pseudo_prior
        for choice in (self.pseudo_prior, *by_name.values()):
            if isinstance(choice, str):
                _check_choice("pseudo_prior", choice, PSEUDO_PRIOR_NAMES)
        if self.pseudo_prior != "auto" and self.method not in INDEX_METHOD_NAMES:
            raise ValueError("pseudo_prior needs method = 'enumerate' or 'gibbs'.")
        if self.index is not None and len(self.models) > 1:
            raise ValueError("with index, give only the one model that has that site.")
        groups: dict[str, Any] = {"pseudo_prior": by_name}
        groups |= {f"inclusion.{name}": group for name, group in self.inclusion.items()}
        groups |= {f"average.{name}": entry.site for name, entry in self.average.items()}
        groups |= {f"predict.{name}": entry.site for name, entry in self.predict.items()}
        groups["bounds"] = self.bounds and self.bounds.models
        for place, group in groups.items() if self.index is None and self.models else ():
            for name in group if isinstance(group, dict | list) else ():
                with _in(place):
                    _check_choice("model", name, tuple(self.models))
        for name, entry in self.predict.items():
            with _in(f"predict.{name}"):
                entry.check_against(self.data_file)
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _check_choice("method", self.method, METHOD_NAMES + INDEX_METHOD_NAMES)
        _check_choice("device", self.device, DEVICES)
        _check_choice("on_failure", self.on_failure, FAILURE_POLICIES)
        for name in self.data.keys() & (self.data_file.columns if self.data_file else ()):
            raise ValueError(f"{name!r} is in both [data] and [data_file.columns].")
        for name in self.data.keys() & {"seed", "target_se", "device", "on_failure"}:
            raise ValueError(f"{name!r} is under [data]. It belongs at the top of the file.")
        if isinstance(self.data.get("file", self.data.get("path")), str):
            raise ValueError("[data] holds inline values. Name a file as path in [data_file].")
        return self


def read_config(path: Path) -> Config:
    """Read and validate a TOML config."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(
                f"{path} is over {MAX_CONFIG_BYTES:,} bytes. Move its data to a [data_file]."
            )
        return Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8."
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            place = ".".join(str(key) for key in fault["loc"] if key not in (_OTHER, _TABLE))
            lines.append(
                f"{path}: {place}{': ' * bool(place)}{fault['msg'].removeprefix('Value error, ')}"
            )
        raise InputError("\n".join(lines)) from error
