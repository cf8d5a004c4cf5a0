"""Write a run as a folder. docs/runs.md describes the format."""

import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged, Summary
from bayesodds.comparison.tree import joint_tree
from bayesodds.errors import InputError, NotApplicableError
from bayesodds.estimators.result import tree_of
from bayesodds.io.runs.draw_files import write_model, write_tree
from bayesodds.io.runs.folders import check_destination, writing_run
from bayesodds.io.runs.model_table import MODELS_FILE, write_models
from bayesodds.io.runs.ownership import write_record
from bayesodds.io.runs.provenance import definition, inherited, provenance
from bayesodds.io.runs.records import CONFIG_FILE, FORMAT_VERSION, REPORT_FILE
from bayesodds.io.runs.run import Run
from bayesodds.io.runs.surface_files import MAX_CSV_ROWS, write_csv, write_netcdf
from bayesodds.numerics.turns import taking_turns
from bayesodds.report.page import Picture, detailed, render
from bayesodds.sensitivity.robustness import Bounds

if TYPE_CHECKING:
    from xarray import Dataset

_SURFACE_NAMES = ("sweep", "sequential", "random_splits")
_MOST_LISTED, _MOST_WITH_DRAWS = 256, 12  # of the models of a formula


def _stems(folder: str, names: Iterable[Hashable]) -> dict[Any, str]:
    # The number keeps apart names that differ only in case or punctuation.
    return {
        name: f"{folder}/{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', str(name))[:60]}"
        for number, name in enumerate(names, start=1)
    }


def _factor(bf: BayesFactor) -> dict[str, Any]:
    names = {"first": str(bf.first), "second": str(bf.second)}
    return vars(bf) | names | {"text": bf.as_text(), "verdict": bf.verdict}


def _summary(summary: Summary) -> dict[str, Any]:
    return {key: getattr(summary, key) for key in ("mean", "mean_se", "sd", "mode", "hdi")}


def _listed(comparison: Comparison) -> list[Hashable]:
    """Return the models that the record lists. A formula's are all in its table."""
    if comparison.terms is None:
        return [*comparison.evidence]
    names = comparison.names
    chosen = {*comparison.leading(_MOST_LISTED), names[0], names[len(names) - 1]}
    return sorted(chosen, key=names.position)


def _with_priors(comparison: Comparison) -> Comparison:
    priors = dict(comparison.priors)
    for name in () if comparison.prior_only else detailed(comparison):
        with suppress(NotApplicableError):  # improper, or with no way to sample it
            priors[name] = comparison.prior_draws(name)
    return replace(comparison, priors=priors)


class _Writer:
    """Each method writes some files, and returns their part of the record."""

    def __init__(self, run: Run, folder: Path, figures: bool) -> None:
        self._run, self._folder, self._drawing = run, folder, figures
        self.files, self.pictures = list[str](), dict[tuple[str, Any], Picture]()

    def path(self, name: str) -> Path:
        self.files.append(name)
        (self._folder / name).parent.mkdir(exist_ok=True)
        return self._folder / name

    def _tree(self, stem: str, tree: Any) -> str:
        write_tree(self.path(f"{stem}.nc"), tree)
        return self.files[-1]

    def _figure(self, kind: str, name: Any, stem: str, *subject: Any) -> str | None:
        """Draw the figure of this kind, unless there is nothing to show."""
        if not self._drawing:
            return None
        from bayesodds.report import figures

        try:
            if (figure := figures.DRAW[kind](*subject)) is None:
                return None
            images = figures.images(figure, ("svg", "png"))
        except (ArithmeticError, TypeError, ValueError) as error:  # it must not cost the numbers
            self._run.notes.append(f"The figure {stem} could not be drawn: {error}")
            return None
        for suffix, image in images.items():
            self.path(f"{stem}.{suffix}").write_bytes(image)
        self.pictures[kind, name] = Picture(images["svg"], stem)
        return self.files[-1]

    def models(self) -> dict[str, Any]:
        comparison, models = self._run.comparison, {}
        self._figure("comparison", None, "comparison", comparison)
        stems, shown = _stems("draws", _listed(comparison)), detailed(comparison)
        drawn = (
            stems if comparison.terms is None else [*shown, *comparison.leading(_MOST_WITH_DRAWS)]
        )
        for name in stems:
            found = comparison.evidence[name]
            draws, sites, prior = None, [], comparison.priors.get(name, {})
            if name in drawn and found.draws:
                sites = write_model(self.path(draws := f"{stems[name]}.nc"), found, prior)
            if name in shown:
                self._figure("model", name, stems[name], comparison, name)
            keys = "log_z se method reliable diagnostics checks failures attempts integrated"
            shares = ("prior", "probability", "probability_se", "log_probability")
            models[str(name)] = (
                {key: getattr(found, key) for key in keys.split()}
                | {key: getattr(comparison, key)[name] for key in shares}
                | {"draws": draws, "sites": sites, "modes": [*map(vars, found.modes)]}
                | {"numbered": type(name) is int}
                | (definition(comparison.models[name]) if comparison.models else {})
                | self._run.definitions.get(name, {})
            )
        return models

    def ready_made(self) -> dict[str, Any]:
        comparison, record = self._run.comparison, dict[str, Any]()
        if comparison.terms is not None:
            record["formula"] = write_models(self.path(MODELS_FILE), comparison) | {
                key: {name: _factor(f) for name, f in comparison.inclusions(matched).items()}
                for key, matched in (("inclusion", False), ("matched_inclusion", True))
            }
        if (about := comparison.about) is not None:
            effects = comparison.effects().record()
            record |= {"title": about.title, "about": about.record(), "effects": effects}
        return record

    def index(self) -> dict[str, Any] | None:
        comparison = self._run.comparison
        if comparison.index or comparison.prior_only:
            for kind in ("index", "parameters", "pseudo_priors"):
                self._figure(kind, None, kind, comparison)
        if (index := comparison.index) is None:
            return None
        return {
            "names": list(map(str, index.names)),
            "size": index.draws.size,
            "visits": {str(name): share for name, share in index.visits.items()},
            **{key: getattr(index, key) for key in ("switches", "transitions", "ess", "r_hat")},
            "draws": self._tree("draws/index", joint_tree(comparison, index)),
        }

    def averages(self, kind: str) -> dict[str, Any]:
        averages: dict[str, Averaged] = getattr(self._run, kind)
        stems, records = _stems(kind, averages), {}
        for name, quantity in averages.items():
            parts = {"averaged": quantity} | {
                f"model_{k}": part for k, part in enumerate(quantity.by_model.values(), start=1)
            }
            tree = tree_of({group: {"value": part.draws[None]} for group, part in parts.items()})
            records[name] = _summary(quantity) | {
                "quantity": quantity.name,
                "reliable": quantity.reliable,
                "best": _summary(quantity.best),
                "by_model": {
                    str(model): {"mean": part.mean, "mean_se": part.mean_se}
                    for model, part in quantity.by_model.items()
                },
                "draws": self._tree(stems[name], tree),
                "figure": self._figure(kind, name, stems[name], quantity),
            }
        return records

    def surfaces(self) -> dict[str, Any]:
        records, numbered = {}, _stems("surfaces", self._run.surfaces)
        for name, surface in self._run.surfaces.items():
            stem, written = name if name in _SURFACE_NAMES else numbered[name], len(self.files)
            write_netcdf(surface, self.path(f"{stem}.nc"))
            if surface["log_z"].size <= MAX_CSV_ROWS:
                write_csv(surface, self.path(f"{stem}.csv"))
            self._figure("surface", name, stem, surface)
            records[name] = self._run.summaries[name] | {"files": self.files[written:]}
        return records

    def bounds(self) -> dict[str, Any] | None:
        if (bounds := self._run.bounds) is None:
            return None
        write_netcdf(bounds.surface, self.path("bounds.nc"))
        ends = {"least": bounds.least, "greatest": bounds.greatest}
        return (
            {key: {"at": end.at, **_factor(end.factor)} for key, end in ends.items()}
            | {key: getattr(bounds, key) for key in ("survives", "favoured", "summary", "reliable")}
            | {
                "crossings": {str(key): column.values for key, column in bounds.crossings.items()},
                "surface": "bounds.nc",
                "figure": self._figure("bounds", None, "bounds", bounds),
            }
        )


def _densities(run: Run) -> dict[str, Any]:
    keys = ("log", "se", "reliable", "best", "joint", "joint_se")
    return {
        name: {key: getattr(density, key) for key in keys}
        | {"by_model": {str(model): log for model, log in density.by_model.items()}}
        for name, density in run.predictive_densities.items()
    }


def write_run(run: Run, folder: Path, figures: bool, config: bytes | None = None) -> None:
    """Write the result, the report, the draws and any figures into an empty folder."""
    run = replace(run, comparison=(comparison := _with_priors(run.comparison)), notes=[*run.notes])
    writer, best = _Writer(run, folder, figures), comparison.best
    if config is not None:
        writer.path(CONFIG_FILE).write_bytes(config)
    listed = _listed(comparison)
    factors = [comparison.bayes_factor(best, name) for name in listed if name != best]
    seconds = {str(name): comparison.evidence[name].seconds for name in listed}
    run.record = {
        "format_version": 1 if len(listed) == len(comparison.evidence) else FORMAT_VERSION,
        "verdict": comparison.verdict,
        "reliable": comparison.reliable,
        "best": str(best),
        "prior_only": comparison.prior_only,
        "trained": comparison.trained,
        "models": writer.models(),
        **writer.ready_made(),
        "bayes_factors": [_factor(factor) for factor in factors],
        "log_z_errors": comparison.errors,
        "prior_errors": comparison.prior_errors,
        "index": writer.index(),
        "inclusion": {name: _factor(factor) for name, factor in run.inclusion.items()},
        "averages": writer.averages("averages"),
        "predictions": writer.averages("predictions"),
        "predictive_densities": _densities(run),
        "surfaces": writer.surfaces(),
        "bounds": writer.bounds(),
        "errors": run.errors,
        "notes": run.notes,
        "model_notes": comparison.notes,
        **provenance(comparison),
        **run.record,
        "timings": run.record.get("timings", {}) | {"models": seconds},
        "files": writer.files,
    }
    page = render(run, writer.pictures, config)
    writer.path(REPORT_FILE).write_text(page, encoding="utf-8")
    write_record(folder, run.record)


def _by_name(argument: str, given: Any, wanted: str, fits: Any) -> dict[str, Any]:
    given = {} if given is None else given
    if type(given) is not dict or not all(isinstance(k, str) and fits(v) for k, v in given.items()):
        raise InputError(f"{argument} must be a dict, by name, of results of {wanted}.")
    return given


def save_run(
    folder: str | PathLike[str],
    comparison: Comparison,
    *,
    surfaces: Mapping[str, Dataset] | None = None,
    bounds: Bounds | None = None,
    averages: Mapping[str, Averaged] | None = None,
    figures: bool = True,
    overwrite: bool = False,
) -> Path:
    """Store a comparison as a run folder, and return the path of its HTML report.

    Args:
        surfaces: Results of `sweep`, `sequential` or `random_splits`, by any names. A
            ready-made test gets its `robustness` curve, unless one is named "sweep".
        bounds: A result of `bounds`.
        averages: Results of the comparison's `average` or `predict`, by any names.
        figures: Whether to draw them, which is most of the time that it takes.
        overwrite: Replace an earlier run in the folder. Other files are never replaced, and a
            run with a file that was edited since is refused.
    """
    if not isinstance(comparison, Comparison) or not isinstance(bounds, Bounds | None):
        raise InputError("Give the folder, a result of compare, and as bounds a result of bounds.")
    if len({*map(str, names := _listed(comparison))}) < len(names):
        raise InputError("Two models have names that are the same as text. Rename one.")
    run = Run(comparison, bounds=bounds)
    if comparison.origin:
        run.record, run.definitions = inherited(comparison)
    weights = [*comparison.mixture[0].values()]
    run.averages = _by_name(
        "averages",
        averages,
        "this comparison's average or predict",
        lambda given: isinstance(given, Averaged) and [w for w, _ in given.parts] == weights,
    )
    given = _by_name("surfaces", surfaces, "sweep", lambda one: "model" in getattr(one, "dims", ()))
    for name, surface in given.items():
        run.add_surface(name, surface)
    check_destination(folder := Path(folder), overwrite)
    run.add_robustness()
    with taking_turns(), writing_run(folder, overwrite) as (scratch, _):
        write_run(run, scratch, figures, comparison.origin.get("config"))
    return folder / REPORT_FILE
