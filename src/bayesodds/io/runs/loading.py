"""Turn a run folder back into results. None of the user's code is run."""

from collections.abc import Hashable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.comparison.about import About
from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.predictive_density import PredictiveDensity
from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged, Summary, plain
from bayesodds.comparison.tree import INDEX
from bayesodds.errors import InputError
from bayesodds.estimators.result import Evidence, PosteriorMode
from bayesodds.io.runs.draw_files import read_groups, read_model
from bayesodds.io.runs.model_table import read_models
from bayesodds.io.runs.ownership import is_as_written
from bayesodds.io.runs.records import CONFIG_FILE, plans_in, read_record, refusing_damage
from bayesodds.io.runs.run import Run
from bayesodds.io.runs.surface_files import read_netcdf
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.box import CROSSING
from bayesodds.sensitivity.robustness import Bounds, Extreme

Entry = dict[str, Any]


def _numbers(stored: Any) -> Any:
    """Return a number or an array. JSON holds those that are not finite as text."""
    return plain(np.asarray(stored, float))


def _by_key(stored: Entry) -> Entry:
    return {key: _numbers(value) for key, value in stored.items()}


def _mean(entry: Entry) -> tuple[Any, Any]:
    return _numbers(entry["mean"]), _numbers(entry["mean_se"])


class _AsRecorded(Summary):
    """Its figures are the stored ones, as the draws that they came from may not be stored."""

    def recall(self, entry: Entry) -> Any:
        hdi = tuple(map(_numbers, entry["hdi"]))
        vars(self).update(sd=_numbers(entry["sd"]), mode=_numbers(entry["mode"]), hdi=hdi)
        return self

    def hdi_at(self, place: tuple[int, ...]) -> Floats:
        return np.array([np.asarray(end)[place] for end in self.hdi])

    def _mode_at(self, place: tuple[int, ...]) -> float:
        return float(np.asarray(self.mode)[place])


class _AveragedAsRecorded(_AsRecorded, Averaged):
    pass


class _Reader:
    """Each method reads what the writer's method of that name wrote."""

    def __init__(self, folder: Path, record: Entry) -> None:
        self._folder, self._record, self._config = folder, record, record.get("config") or {}
        self._verified = "digests" in record
        self._own_index = self._config.get("index") is not None
        self._names: dict[str, Hashable] = {
            text: int(text) if entry.get("numbered", self._own_index) else text
            for text, entry in record["models"].items()
        }
        self.comparison = self._comparison()

    def _path(self, name: str) -> Path:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{name} lies outside it")
        if not (self._folder / name).is_file():
            raise InputError(f"The run in {self._folder} has lost its file {name}.")
        if self._verified and not is_as_written(self._folder, self._record, name):
            raise InputError(
                f"The run in {self._folder} is damaged: {name} has changed since it was written."
            )
        if not self._verified:
            import h5py

            # If h5netcdf is the first to fail here, its finaliser prints a traceback.
            with h5py.File(self._folder / name) as file:
                file["/"].attrs.get("_nc3_strict")
        return self._folder / name

    def _model(self, text: str, entry: Entry) -> tuple[Evidence, dict[str, Floats]]:
        bare = Evidence(
            float(entry["log_z"]),
            float(entry["se"]),
            entry["method"],
            _by_key(entry["diagnostics"]),
            tuple(entry["failures"]),
            tuple(entry["attempts"]),
            self._record["timings"]["models"][text],
            checks=tuple(entry.get("checks", ())),
            integrated=entry.get("integrated", {}),
            modes=tuple(
                PosteriorMode(mode["share"], _by_key(mode["place"]))
                for mode in entry.get("modes", ())
            ),
        )
        if entry["draws"] is None:
            return bare, {}
        return read_model(self._path(entry["draws"]), bare, entry.get("sites", ()))

    def _index(self) -> IndexChain | None:
        if not (entry := self._record.get("index")):
            return None
        among_all = read_groups(self._path(entry["draws"]))["sampler"][INDEX]
        place = {text: position for position, text in enumerate(entry["names"])}
        positions = np.array([place.get(text, -1) for text in self._names], np.int16)
        return IndexChain(tuple(self._names[text] for text in place), positions[among_all])

    def _errors(self, key: str) -> Floats | None:
        record = self._record
        if key == "log_z_errors" and key not in record and (record.get("index") or self._own_index):
            # With no covariance stored, this gives each stored Bayes factor its stored error.
            errors = {factor["second"]: float(factor["se"]) for factor in record["bayes_factors"]}
            return np.diag([errors.get(text, 0.0) for text in self._names])
        return None if record.get(key) is None else np.asarray(record[key], float)

    def _config_text(self) -> bytes | None:
        path = self._folder / CONFIG_FILE
        return (
            path.read_bytes() if CONFIG_FILE in self._record["files"] and path.is_file() else None
        )

    def _comparison(self) -> Comparison:
        entries = {self._names[text]: entry for text, entry in self._record["models"].items()}
        read = {name: self._model(str(name), entry) for name, entry in entries.items()}
        trained = any(self._config.get(key) for key in ("training", "training_rows"))
        evidence = {name: found for name, (found, _) in read.items()}
        chances = {name: float(entry["prior"]) for name, entry in entries.items()}
        if table := self._record.get("formula"):
            evidence, chances = read_models(self._path(table["table"]), table, evidence)
        about = self._record.get("about")
        comparison = Comparison(
            evidence,
            chances,
            self._errors("log_z_errors"),
            self._errors("prior_errors"),
            self._index(),
            self._record.get("trained", trained),
            priors={name: prior for name, (_, prior) in read.items() if prior},
            origin={"record": self._record, "config": self._config_text()},
            about=About.from_record(about) if about else None,
        )
        if table:
            return comparison
        vars(comparison)["probability_se"] = {
            name: float(entry["probability_se"]) for name, entry in entries.items()
        }
        return comparison

    def factor(self, entry: Entry) -> BayesFactor:
        names = entry["first"], entry["second"]
        return BayesFactor(*names, float(entry["log"]), float(entry["se"]), entry["reliable"])

    def averaged(self, name: str, entry: Entry) -> Averaged:
        comparison, groups = self.comparison, read_groups(self._path(entry["draws"]))
        draws = {group: arrays["value"][0] for group, arrays in groups.items()}
        by_model = {
            self._names.get(text, text): Summary(((1.0, draws[f"model_{k}"]),), *_mean(part))
            for k, (text, part) in enumerate(entry.get("by_model", {}).items(), start=1)
        }
        weights = comparison.mixture[0]
        parts = tuple(
            (weights.get(m, comparison.probability[m]), p.draws) for m, p in by_model.items()
        )
        if not by_model:
            parts, best = ((1.0, draws["averaged"]),), entry["best"]
            no_draws = _AsRecorded(((1.0, draws["averaged"][:0]),), *_mean(best))
            by_model = {comparison.best: no_draws.recall(best)}
        return _AveragedAsRecorded(
            parts,
            *_mean(entry),
            name=entry.get("quantity", name),
            by_model=by_model,
            best_model=comparison.best,
            reliable=entry["reliable"],
            stage=comparison.stage,
        ).recall(entry)

    def density(self, entry: Entry) -> PredictiveDensity:
        by_model = entry.get("by_model", {self._record["best"]: entry["best"]})
        return PredictiveDensity(
            **_by_key({key: entry[key] for key in ("log", "se", "joint", "joint_se")}),
            reliable=plain(np.asarray(entry["reliable"])),
            by_model={self._names[text]: _numbers(log) for text, log in by_model.items()},
            best_model=self.comparison.best,
        )

    def surface(self, entry: Entry) -> Any:
        return read_netcdf(self._path(entry["files"][0]), entry["axes"], self._verified)

    def bounds(self) -> Bounds | None:
        from xarray import Dataset

        if not (entry := self._record.get("bounds")):
            return None
        least, greatest = (
            Extreme(entry[end]["at"], self.factor(entry[end])) for end in ("least", "greatest")
        )
        crossings = {
            key: (CROSSING, np.asarray(column, str if key == "along" else float))
            for key, column in entry["crossings"].items()
        }
        surface = Dataset()
        if "surface" in entry:
            surface = read_netcdf(self._path(entry["surface"]), least.at, self._verified)
        return Bounds(least, greatest, Dataset(crossings), surface)


def _surface_summary(entry: Entry) -> Entry:
    against = {rival: _by_key(found) for rival, found in entry["against"].items()}
    return entry | {"against": against, "largest_se": float(entry["largest_se"])}


def load_run(folder: str | PathLike[str]) -> Run:
    """Read a run folder that the command line or `save_run` wrote."""
    record = read_record(folder := Path(folder))
    for name in plans_in(record):
        raise InputError(
            f"{folder} holds a plan and no comparison. Open {name}.nc with xarray.load_dataset."
        )

    def entries(key: str) -> Any:
        return record.get(key, {}).items()

    with refusing_damage(folder):
        reader = _Reader(folder, record)
        return Run(
            reader.comparison,
            inclusion={name: reader.factor(entry) for name, entry in entries("inclusion")},
            averages={name: reader.averaged(name, e) for name, e in entries("averages")},
            predictions={name: reader.averaged(name, e) for name, e in entries("predictions")},
            predictive_densities={n: reader.density(e) for n, e in entries("predictive_densities")},
            surfaces={name: reader.surface(entry) for name, entry in entries("surfaces")},
            summaries={name: _surface_summary(entry) for name, entry in entries("surfaces")},
            bounds=reader.bounds(),
            errors=record.get("errors", []),
            notes=record.get("notes", []),
            record=record,
        )
