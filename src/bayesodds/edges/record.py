"""Write a finished experiment as a run folder. docs/runs.md describes the format."""

import json
import math
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bayesodds import __version__
from bayesodds.edges.experiment import Outcome
from bayesodds.edges.folders import RESULT_FILE
from bayesodds.edges.plots import draw_comparison
from bayesodds.numerics.printing import from_log

FORMAT_VERSION = 1
_FIGURE_FILE = "comparison.png"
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


def _strict(value: Any) -> Any:
    """Return the value with non-finite numbers as text, which JSON has no other way to hold."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _write_draws(outcome: Outcome, folder: Path) -> dict[Any, str]:
    files = {}
    for number, (name, result) in enumerate(outcome.comparison.evidence.items(), start=1):
        if not result.draws:
            continue
        # The number keeps apart names that differ only in case or punctuation.
        files[name] = f"draws/{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', str(name))[:60]}.nc"
        (folder / "draws").mkdir(exist_ok=True)
        result.to_datatree().to_netcdf(folder / files[name], engine="h5netcdf")
    return files


def write_run(outcome: Outcome, config_text: bytes, folder: Path) -> None:
    """Write the result, the config, the draws and the figure into an empty folder."""
    comparison = outcome.comparison
    draws = _write_draws(outcome, folder)
    draw_comparison(comparison).savefig(folder / _FIGURE_FILE, dpi=150)
    (folder / "config.toml").write_bytes(config_text)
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
        "best": comparison.best,
        "models": models,
        "bayes_factors": [
            vars(bf) | {"text": from_log(bf.log), "verdict": bf.verdict} for bf in factors
        ],
        "seed": outcome.config.seed,
        "device": outcome.device,
        "timings": outcome.seconds
        | {"models": {name: r.seconds for name, r in comparison.evidence.items()}},
        "versions": {"bayesodds": __version__, "python": platform.python_version()}
        | {p: version(p) for p in _PACKAGES},
        "data": outcome.data_summary,
        "inputs": outcome.inputs,
        "config": outcome.config.model_dump(),
        "files": ["config.toml", _FIGURE_FILE, *draws.values()],
    }
    text = json.dumps(_strict(record), indent=2, ensure_ascii=False, allow_nan=False, default=str)
    (folder / RESULT_FILE).write_text(text + "\n", encoding="utf-8")
