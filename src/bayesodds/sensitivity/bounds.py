"""`bounds`: the least and greatest Bayes factor over a box of hyperparameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError, UnreliableError
from bayesodds.frontends.binding import Model
from bayesodds.numerics.progress import Progress, as_report, shows_progress
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.axes import Axis
from bayesodds.sensitivity.box import Box, crossings
from bayesodds.sensitivity.model_surfaces import plan_model_surfaces
from bayesodds.sensitivity.numerical import ModelSolver
from bayesodds.sensitivity.optimise import Term, climb
from bayesodds.sensitivity.robustness import Bounds, Extreme
from bayesodds.sensitivity.study import Study

_STARTS, _ZOOMS = 3, 3
_SAMPLED_CELLS, _EXACT_CELLS = 1100, 2**16
_MOST_SHORTFALL = 5.0  # standard errors by which the fresh estimate may miss the grid's best


def _terms(
    study: Study, axes: list[Axis], training: Any
) -> tuple[list[Term], list[tuple[int, int]]]:
    """Return the model surfaces that the box changes, with their random streams."""
    model_surfaces = [
        model_surface
        for model_surface in plan_model_surfaces(study.models, study.data, axes, training)
        if model_surface.settings
    ]
    first, numbers = next(iter(study.models)), {axis.name: k for k, axis in enumerate(axes)}
    terms = []
    for model_surface, solver in zip(model_surfaces, study.solvers(model_surfaces), strict=True):
        if model_surface.varied.keys() & model_surface.bound.data.keys():
            raise InputError("Bounds are over hyperparameters, not data.")
        if isinstance(solver, ModelSolver) and solver.plain:
            raise InputError(
                f"Model {model_surface.model!r} needs {', '.join(map(repr, solver.plain))} "
                "as plain Python values, so it has no gradient. "
                "Use jax.numpy on them, or use sweep."
            )
        sets = tuple(
            (name, numbers[axis])
            for axis, setting in model_surface.settings.items()
            for name in setting
        )
        terms.append(
            Term(solver, model_surface.sign * (1 if model_surface.model == first else -1), sets)
        )
    return terms, [model_surface.stream for model_surface in model_surfaces]


def _steps(terms: list[Term], axes: int) -> int:
    """Return the grid's points an axis. Closed forms can afford many more."""
    cells = min(8 * t.solver.tile_size if t.solver.width == 1 else _SAMPLED_CELLS for t in terms)
    most = 129 if cells == _SAMPLED_CELLS else 4097
    return int(np.clip(round(min(cells, _EXACT_CELLS) ** (1 / axes)), 3, most))


def _peaks(heights: Floats) -> np.ndarray:
    """Return the highest cells that no neighbour tops."""
    heights = np.nan_to_num(heights, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    cells = np.argwhere(heights == maximum_filter(heights, 3, mode="nearest"))
    return cells[np.argsort(-heights[tuple(cells.T)], kind="stable")[:_STARTS]]


def _factors(study: Study, axes: list[Axis], training: Any) -> tuple[Any, Floats, Floats]:
    surface = study.surface(axes, training)
    return surface, surface["log_bf"].values[0], surface["log_bf_se"].values[0]


@shows_progress
def bounds(
    models: Mapping[Any, Model] | Comparison,
    data: Mapping[str, Any] | None = None,
    within: Mapping[Any, tuple[float, float]] | None = None,
    *,
    training: Any = None,
    check_data: bool = True,
    seed: int = 0,
    target_se: float = 0.01,
    on_failure: str = "raise",
    device: str = "auto",
    progress: Progress = None,
) -> Bounds:
    """Find the range of the first model's Bayes factor against the second's over a box of priors.

    `within` gives (low, high) for each axis, named as in `sweep`. As there, `models` may be a
    comparison. The other arguments are those of `compare`.

    Examples:
        >>> import bayesodds as bo
        >>> models = {"fair": bo.families.PointBernoulli(), "free": bo.families.BetaBernoulli()}
        >>> bo.bounds(models, {"successes": 65, "trials": 100}, {"a=b": (0.01, 100)}).survives
        False
    """
    if isinstance(models, Comparison) and within is None:
        data, within = None, data
    study = Study(
        models,
        data,
        None,
        "auto",
        seed,
        target_se,
        on_failure,
        None,
        as_report(progress),
        check_data,
    )
    if len(study.models) != 2:
        raise InputError(
            f"Bounds are on the Bayes factor of two models, not {len(study.models)}."
            + " Choose them with result.only(first, second)." * isinstance(models, Comparison)
        )
    with computing(device):
        axes = study.axes(within)
        box, names = Box.of(axes), [axis.name for axis in axes]
        terms, streams = _terms(study, box.axes(axes, np.array([[0.0], [1.0]])), training)
        steps = _steps(terms, len(axes))
        grid = box.axes(axes, np.linspace(0, 1, steps)[:, None])
        surface, log_bf, errors = _factors(study, grid, training)

        def zoom(sign: int, unit: Floats) -> Floats:
            """Where gradients cannot be followed, search finer and finer grids."""
            count = int(np.clip(steps, 3, 9))
            for level in range(_ZOOMS):
                radius = (2 / count) ** level / (steps - 1)
                units = np.linspace(
                    np.maximum(unit - radius, 0), np.minimum(unit + radius, 1), count
                )
                heights = sign * _factors(study, box.axes(axes, units), training)[1]
                unit = units[_peaks(heights)[0], range(len(axes))]
            return unit

        def extreme(sign: int) -> Extreme:
            signed, found = [term._replace(sign=sign * term.sign) for term in terms], []
            peaks = _peaks(sign * log_bf)
            for cell in peaks:
                rngs = [np.random.default_rng([seed, *stream, *cell]) for stream in streams]
                unit, gain, on_top = climb(signed, box, cell / (steps - 1), rngs)
                found.append((sign * log_bf[tuple(cell)] + gain, unit, on_top))
            _, unit, on_top = max(found, key=lambda row: row[0])
            if not on_top:
                unit = zoom(sign, unit)
            # The search favours places where the error happened to help, so measure afresh.
            afresh = replace(study, seed=seed + 1)
            _, value, error = _factors(afresh, box.axes(axes, unit[None]), training)
            log, se, best = value.item(), error.item(), tuple(peaks[0])
            short = (
                sign * (log_bf[best] - log) > _MOST_SHORTFALL * math.hypot(se, errors[best]) + 1e-8
            )
            if short and on_failure == "raise":
                raise UnreliableError(
                    "A fresh estimate at the extreme contradicts the surface, so the posterior may "
                    "have modes that are hard to find. To see it anyway, set on_failure to 'flag'."
                )
            reliable = not (short or math.isnan(log) or np.isnan(log_bf).any())
            at = dict(zip(names, map(float, box.at(unit)), strict=True))
            first, second = study.models
            return Extreme(at, BayesFactor(first, second, log, se, reliable))

        return Bounds(extreme(-1), extreme(1), crossings(box, names, log_bf, errors), surface)
