"""Write a finished experiment as a run folder. docs/runs.md describes the format."""

import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bayesodds import __version__
from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.summary import Averaged, Summary
from bayesodds.comparison.tree import joint_tree
from bayesodds.edges.experiment import Outcome
from bayesodds.edges.figures import (
    draw_averaged,
    draw_bounds,
    draw_comparison,
    draw_samples,
    draw_surface,
)
from bayesodds.edges.folders import RESULT_FILE
from bayesodds.edges.questions import Answers
from bayesodds.edges.sensitivity import Sensitivity
from bayesodds.edges.strict_json import to_json
from bayesodds.edges.surface_files import MAX_CSV_ROWS, write_csv, write_netcdf
from bayesodds.estimators.result import tree_of
from bayesodds.numerics.printing import from_log

FORMAT_VERSION = 1
_PACKAGES = (
    "jax",
    "jaxlib",
    "numpyro",
    "optax",
    "blackjax",
    "arviz-base",
    "arviz-stats",
    "numpy",
    "scipy",
)


class _Files:
    """Writes into a run folder, and lists what it wrote."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.names = folder, list[str]()

    def path(self, name: str) -> Path:
        self.names.append(name)
        (self._folder / name).parent.mkdir(exist_ok=True)
        return self._folder / name

    def tree(self, stem: str, tree: Any) -> str:
        tree.to_netcdf(self.path(f"{stem}.nc"), engine="h5netcdf")
        return self.names[-1]

    def figure(self, stem: str, figure: Any) -> str:
        figure.savefig(self.path(f"{stem}.png"), dpi=150)
        return self.names[-1]


def _stems(folder: str, names: Any) -> dict[Any, str]:
    # The number keeps apart names that differ only in case or punctuation.
    return {
        name: f"{folder}/{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', str(name))[:60]}"
        for number, name in enumerate(names, start=1)
    }


def _factor(bf: BayesFactor) -> dict[str, Any]:
    names = {"first": str(bf.first), "second": str(bf.second)}
    return vars(bf) | names | {"text": from_log(bf.log), "verdict": bf.verdict}


def _summary(summary: Summary) -> dict[str, Any]:
    return {key: getattr(summary, key) for key in ("mean", "mean_se", "sd", "mode", "hdi")}


def _averages(folder: str, averages: dict[str, Averaged], files: _Files) -> dict[str, Any]:
    stems = _stems(folder, averages)
    return {
        name: _summary(quantity)
        | {
            "reliable": quantity.reliable,
            "best": _summary(quantity.best),
            "draws": files.tree(
                stems[name], tree_of({"averaged": {"value": quantity.draws[None]}})
            ),
            "figure": files.figure(stems[name], draw_averaged(quantity)),
        }
        for name, quantity in averages.items()
    }


def _answers(answers: Answers, files: _Files) -> dict[str, Any]:
    keys = ("log", "se", "reliable", "best", "joint", "joint_se")
    return {
        "inclusion": {name: _factor(factor) for name, factor in answers.inclusion.items()},
        "averages": _averages("averages", answers.averages, files),
        "predictions": _averages("predictions", answers.predictions, files),
        "predictive_densities": {
            name: {key: getattr(density, key) for key in keys}
            for name, density in answers.densities.items()
        },
        "errors": answers.errors,
    }


def _index(index: IndexChain, draws: str) -> dict[str, Any]:
    figures = {
        key: getattr(index, key) for key in ("visits", "switches", "transitions", "ess", "r_hat")
    }
    return {
        "names": list(map(str, index.names)),
        "size": index.draws.size,
        **figures,
        "draws": draws,
    }


def _sensitivity(found: Sensitivity, files: _Files) -> dict[str, Any]:
    surfaces = {}
    for name, surface in found.surfaces.items():
        written = len(files.names)
        write_netcdf(surface, files.path(f"{name}.nc"))
        if surface["log_z"].size <= MAX_CSV_ROWS:
            write_csv(surface, files.path(f"{name}.csv"))
        files.figure(name, draw_surface(surface))
        surfaces[name] = found.summaries[name] | {"files": files.names[written:]}
    if (bounds := found.bounds) is None:
        return {"surfaces": surfaces, "bounds": None}
    ends = {"least": bounds.least, "greatest": bounds.greatest}
    return {
        "surfaces": surfaces,
        "bounds": {key: {"at": end.at, **_factor(end.factor)} for key, end in ends.items()}
        | {key: getattr(bounds, key) for key in ("survives", "favoured", "summary", "reliable")}
        | {
            "crossings": {str(key): column.values for key, column in bounds.crossings.items()},
            "figure": files.figure("bounds", draw_bounds(bounds)),
        },
    }


def write_run(outcome: Outcome, config_text: bytes, folder: Path) -> None:
    """Write the result, the config, the draws and the figures into an empty folder."""
    comparison, files = outcome.comparison, _Files(folder)
    files.path("config.toml").write_bytes(config_text)
    files.figure("comparison", draw_comparison(comparison))
    stems = _stems("draws", comparison.evidence)
    draws = {
        name: files.tree(stems[name], result.to_datatree())
        for name, result in comparison.evidence.items()
        if result.draws
    }
    index = None
    if comparison.index is not None:
        tree = joint_tree(comparison, comparison.index)
        index = _index(comparison.index, files.tree("draws/index", tree))
    if index or comparison.prior_only:
        for stem, figure in draw_samples(comparison):
            files.figure(stem, figure)
    models = {
        name: {
            "log_z": result.log_z,
            "se": result.se,
            "method": result.method,
            "reliable": result.reliable,
            "prior": comparison.prior[name],
            "probability": comparison.probability[name],
            "probability_se": comparison.probability_se[name],
            "log_probability": comparison.log_probability[name],
            "diagnostics": result.diagnostics,
            "failures": result.failures,
            "attempts": result.attempts,
            "draws": draws.get(name),
        }
        for name, result in comparison.evidence.items()
    }
    factors = [
        comparison.bayes_factor(comparison.best, name) for name in models if name != comparison.best
    ]
    record = {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "reliable": comparison.reliable,
        "best": str(comparison.best),
        "prior_only": comparison.prior_only,
        "models": models,
        "bayes_factors": [_factor(factor) for factor in factors],
        "index": index,
        **_answers(outcome.answers, files),
        **_sensitivity(outcome.sensitivity, files),
        "seed": outcome.config.seed,
        "device": outcome.device,
        "timings": outcome.seconds
        | {"models": {name: r.seconds for name, r in comparison.evidence.items()}},
        "versions": {"bayesodds": __version__, "python": platform.python_version()}
        | {p: version(p) for p in _PACKAGES},
        "data": outcome.data_summary,
        "standardised": {name: vars(scaling) for name, scaling in outcome.scalings.items()},
        "inputs": outcome.inputs,
        "config": outcome.config.model_dump(),
        "files": files.names,
    }
    text = to_json(record, indent=2, ensure_ascii=False)
    (folder / RESULT_FILE).write_text(text + "\n", encoding="utf-8")
