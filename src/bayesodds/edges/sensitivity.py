"""Run the surfaces and bounds that a config describes, and sum them up."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.by_name import bind_all
from bayesodds.comparison.summary import plain
from bayesodds.edges.config import Config, Range
from bayesodds.edges.surface_files import pieces
from bayesodds.errors import UnreliableError, prefixed
from bayesodds.model.binding import Model, data_taken
from bayesodds.numerics.printing import from_log, with_error
from bayesodds.numerics.scope import computing
from bayesodds.sensitivity.api import random_splits, sequential, sweep
from bayesodds.sensitivity.bounds import bounds
from bayesodds.sensitivity.robustness import Bounds
from bayesodds.sensitivity.sheets import Splits
from bayesodds.sensitivity.study import Study

if TYPE_CHECKING:
    from xarray import Dataset

_CALLS: dict[str, Callable[..., Any]] = {
    "sweep": sweep,
    "sequential": sequential,
    "random_splits": random_splits,
    "bounds": bounds,
}
_PER_RIVAL = ("first_above", "first_below", "log_bf_mean", "log_bf_sd", "log_bf_mean_se")


def _summarise(surface: "Dataset") -> dict[str, Any]:
    """Return the size, the number of unreliable cells, and the range of each Bayes factor."""
    axes = {str(axis): surface.sizes[axis] for axis in surface["log_z"].dims[1:]}
    rivals = list(map(str, surface["against"].values)) if "log_bf" in surface else []
    unreliable, error, (least, greatest) = 0, 0.0, np.full((2, len(rivals)), np.nan)
    for _, piece in pieces(surface):
        unreliable += int((~piece["reliable"].values).any(axis=0).sum())
        if rivals:
            error = np.fmax.reduce(piece["log_bf_se"].values.ravel(), initial=error)
            values = piece["log_bf"].values.reshape(len(rivals), -1)
            least = np.fmin(least, np.fmin.reduce(values, axis=1))
            greatest = np.fmax(greatest, np.fmax.reduce(values, axis=1))
    against = {
        rival: {"least": float(least[k]), "greatest": float(greatest[k])}
        | {key: plain(surface[key].values[k]) for key in _PER_RIVAL if key in surface}
        for k, rival in enumerate(rivals)
    }
    first = str(surface["model"].values[0])
    return {
        "axes": axes,
        "unreliable": unreliable,
        "largest_se": float(error),
        "first": first,
        "against": against,
        **surface.attrs,
    }


def _span(values: Any, form: str) -> str:
    return " to ".join(dict.fromkeys(format(pick(values), form) for pick in (np.min, np.max)))


def _about(found: dict[str, Any], threshold: float) -> Iterator[str]:
    for key, level in (("first_above", "exceeds {:g}"), ("first_below", "falls below 1/{:g}")):
        rows = np.ravel(found.get(key, np.inf))
        if (passed := np.isfinite(rows)).any():
            where = "" if passed.all() else f", in {passed.sum():,} of {len(rows):,} cases"
            yield f"It first {level.format(threshold)} at N = {_span(rows[passed], '.0f')}{where}."
    if "log_bf_mean" in found:
        mean, error = found["log_bf_mean"], found["log_bf_mean_se"]
        text = _span(mean, ".2f") if np.ndim(mean) else with_error(mean, error)
        yield f"Its log has mean {text} and spread {_span(found['log_bf_sd'], '.2g')}."


def _sentences(name: str, summary: dict[str, Any]) -> str:
    size = " x ".join(f"{axis} ({length:,})" for axis, length in summary["axes"].items())
    size += f", {summary['training']}" if "training" in summary else ""
    failed = f"{summary['unreliable']:,} cells are UNRELIABLE, and left blank"
    lines = [f"{name}: {size}; {failed if summary['unreliable'] else 'every cell is reliable'}."]
    error = summary["largest_se"]
    for rival, found in summary["against"].items():
        ends = (from_log(found[end], 3 if error > 1e-4 else 4) for end in ("least", "greatest"))
        within = f", with standard errors of up to {error:.1%}" * (error > 5e-4)
        line = f"  BF({summary['first']} : {rival}) runs from {' to '.join(ends)}{within}."
        lines.append(" ".join([line, *_about(found, summary.get("threshold", 0))]))
    return "\n".join(lines)


@dataclass
class Sensitivity:
    """The surfaces by the name of their config table."""

    surfaces: dict[str, "Dataset"] = field(default_factory=dict)
    summaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    bounds: Bounds | None = None
    errors: list[str] = field(default_factory=list)

    def text(self) -> str:
        blocks = [_sentences(name, summary) for name, summary in self.summaries.items()]
        return "\n\n".join([*blocks, *([str(self.bounds)] if self.bounds else [])])


def _values(given: Any) -> Any:
    if not isinstance(given, Range):
        return given
    if given.log:
        return np.geomspace(given.low, given.high, given.count)
    values = np.linspace(given.low, given.high, given.count)
    return values if (values % 1).any() else values.astype(int)


def _arguments(
    config: Config, name: str, models: Mapping[str, Model], data: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of the call that the table `name` stands for."""
    entry = getattr(config, name)
    arguments = dict(entry) | config.model_dump(
        include={"seed", "target_se", "device", "check_data"}
    )
    if name in ("sweep", "bounds"):
        arguments["training"] = config.training_part
    if name == "bounds":
        models = {key: models[key] for key in entry.models or models}
        data = {k: v for model in models.values() for k, v in data_taken(model, data).items()}
        arguments["on_failure"] = config.on_failure
    else:
        arguments["over"] = {axis: _values(given) for axis, given in entry.over.items()}
    return arguments | {"models": models, "data": data}


def run_sensitivity(
    config: Config,
    models: Mapping[str, Model],
    data: dict[str, Any],
    prior: dict[str, float] | None,
    store: Path,
    progress: Callable[[str], None],
) -> Sensitivity:
    """Check every table first, so that a fault in the last does not wait for the first's work."""
    found = Sensitivity()
    asked = {
        name: _arguments(config, name, models, data) for name in _CALLS if getattr(config, name)
    }
    if not asked:
        return found
    with computing(config.device):
        for name, given in asked.items():
            training = Splits(given["size"], 2, 0) if "size" in given else given.get("training")
            with prefixed(f"{name}: "):
                Study(given["models"], given["data"], check_data=config.check_data).check(
                    given.get("over", given.get("within")), training, name == "sequential"
                )
        with prefixed("The main comparison needs a value even for what an axis varies. "):
            bind_all(models, data)
    for name, given in asked.items():
        try:
            with prefixed(f"{name}: "):
                if name == "bounds":
                    found.bounds = bounds(progress=progress, **given)
                else:
                    found.surfaces[name] = _CALLS[name](
                        prior=prior, store=store, progress=progress, **given
                    )
                    found.summaries[name] = _summarise(found.surfaces[name])
        except UnreliableError as error:
            found.errors.append(str(error))
    return found
