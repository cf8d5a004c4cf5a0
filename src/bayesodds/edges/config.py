"""The schema of an experiment config, and messages for one that breaks it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from bayesodds.errors import InputError, suggest
from bayesodds.options import DEVICES, FAILURE_POLICIES, FAMILY_NAMES, LEAST_TARGET_SE, METHOD_NAMES

MAX_CONFIG_BYTES = 20_000_000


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


def _check_choice(key: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {key} {value!r}. {suggest(value, choices)}")


class DataFile(_Section):
    """A table. `columns` maps each argument to a column, or to several for a matrix."""

    path: str
    columns: Annotated[
        dict[str, str | Annotated[list[str], Field(min_length=1)]], Field(min_length=1)
    ]
    standardise: list[str] = []
    encoding: str = "utf-8-sig"

    @model_validator(mode="after")
    def _standardises_known_arguments(self) -> Self:
        for name in self.standardise:
            _check_choice("argument to standardise", name, tuple(self.columns))
        return self


class ModelEntry(_Section):
    """A family by name, or a function as `file.py:function`."""

    family: str | None = None
    function: str | None = None
    hyperparameters: dict[str, Any] = {}
    prior: float | None = None

    @classmethod
    def _unknown(cls, key: str) -> str:
        return f"{super()._unknown(key)} Hyperparameters go in hyperparameters = {{ ... }}."

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.family is None) == (self.function is None):
            raise ValueError("give either family or function.")
        if self.family is not None:
            _check_choice("family", self.family, FAMILY_NAMES)
        elif not all(str(self.function).rpartition(":")):
            raise ValueError(f"function must read 'file.py:function', not {self.function!r}.")
        return self


class Config(_Section):
    """An experiment."""

    models: Annotated[dict[str, ModelEntry], Field(min_length=1)]
    data: dict[str, Any] = {}
    data_file: DataFile | None = None
    method: str = "auto"
    seed: Annotated[int, Field(ge=0)] = 0
    target_se: Annotated[float, Field(ge=LEAST_TARGET_SE, allow_inf_nan=False)] = 0.01
    device: str = "auto"
    on_failure: str = "raise"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _check_choice("method", self.method, METHOD_NAMES)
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
            place = ".".join(map(str, fault["loc"]))
            lines.append(
                f"{path}: {place}{': ' * bool(place)}{fault['msg'].removeprefix('Value error, ')}"
            )
        raise InputError("\n".join(lines)) from error
