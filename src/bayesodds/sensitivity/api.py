"""`sweep`, `sequential` and `random_splits`: Bayes factors over priors, rows and training sets."""

import math
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError, suggest
from bayesodds.frontends.binding import Model
from bayesodds.numerics.progress import Progress, as_report, shows_progress
from bayesodds.numerics.scope import computing
from bayesodds.sensitivity.axes import OBSERVATIONS, SPLITS
from bayesodds.sensitivity.model_surfaces import Splits
from bayesodds.sensitivity.study import Study

if TYPE_CHECKING:
    from xarray import Dataset

MAX_SPLITS = 10_000


@shows_progress
def sweep(
    models: Mapping[Any, Model] | Comparison,
    data: Mapping[str, Any] | None = None,
    over: Mapping[Any, Any] | None = None,
    *,
    prior: Mapping[Any, float] | None = None,
    training: Any = None,
    check_data: bool = True,
    method: str = "auto",
    seed: int = 0,
    target_se: float = 0.01,
    on_failure: str = "flag",
    store: str | PathLike[str] | None = None,
    device: str = "auto",
    progress: Progress = None,
) -> Dataset:
    """Compare models at every combination of the values in `over`.

    Args:
        models: By name. Or a comparison, such as a t test's, which brings its data too.
        over: Values by axis. An axis is a hyperparameter or data value of every model that has
            it, of one ("heads.scale"), several tied ("a=b"), "prior_probability" or
            "training_fraction".
        method: "auto", "exact", "grid" or "reweight". Other methods of `evidence` fit each cell.
        on_failure: "flag" makes a cell that fails its diagnostics NaN. "raise" refuses.
        store: A folder for the results so far. The same call carries on from them.

    The other arguments are those of `compare`.

    Examples:
        >>> import bayesodds as bo
        >>> models = {"fair": bo.families.PointBernoulli(), "free": bo.families.BetaBernoulli()}
        >>> surface = bo.sweep(models, {"successes": 65, "trials": 100}, {"a=b": [0.01, 1]})
        >>> surface["log_bf"].values.round(3)
        array([[ 1.384, -2.439]])
    """
    if isinstance(models, Comparison) and over is None:
        data, over = None, data
    study = Study(
        models,
        data,
        prior,
        method,
        seed,
        target_se,
        on_failure,
        store,
        as_report(progress),
        check_data,
    )
    with computing(device):
        return study.surface(study.axes(over), training)


def _with_rivals(models: Any, data: Any, options: dict[str, Any]) -> Study:
    known = [field.name for field in fields(Study) if field.init][2:]
    for name in options.keys() - known:
        raise InputError(f"This call has no option {name!r}. {suggest(name, known)}")
    study = Study(models, data, **options)
    if len(study.models) < 2:
        raise InputError("A Bayes factor needs two or more models.")
    return study


def sequential(
    models: Mapping[Any, Model] | Comparison,
    data: Mapping[str, Any] | None = None,
    *,
    threshold: float = 10.0,
    looks: int | None = None,
    over: Mapping[Any, Any] | None = None,
    device: str = "auto",
    **options: Any,
) -> Dataset:
    """Return the surface after each row of the data, along the axis "observations".

    `first_above` is the first number of rows at which the Bayes factor exceeds `threshold`, and
    `first_below` that at which it falls under 1 / `threshold`. They are infinite if it never does,
    and NaN if an unreliable cell comes first. `looks` limits the axis to so many evenly spaced
    numbers of rows. The options are those of `sweep`, less `training`.
    """
    if not isinstance(threshold, Real) or not 1 < threshold < math.inf:
        raise InputError(f"threshold must be a number above 1, not {threshold!r}.")
    if looks is not None and (not isinstance(looks, Integral) or looks < 1):
        raise InputError(f"looks must be a whole number from 1 up, not {looks!r}.")
    study = _with_rivals(models, data, options)
    with computing(device):
        surface = study.surface(study.axes(over or {}), row_by_row=True, looks=looks)
    log_bf, rows = surface["log_bf"], surface[OBSERVATIONS]
    unknown = rows.where(log_bf.isnull(), np.inf).min(OBSERVATIONS)
    for name, sign in (("first_above", 1), ("first_below", -1)):
        # A tie, which closed forms give, is not yet past.
        first = rows.where(sign * log_bf > math.log(threshold) + 1e-10, np.inf).min(OBSERVATIONS)
        surface[name] = first.where(first <= unknown)
    return surface.assign_attrs(threshold=float(threshold))


def random_splits(
    models: Mapping[Any, Model],
    data: Mapping[str, Any],
    size: int,
    *,
    splits: int = 100,
    over: Mapping[Any, Any] | None = None,
    device: str = "auto",
    **options: Any,
) -> Dataset:
    """Return the surface after training on `size` random rows, along the axis "split".

    `log_bf_mean` and `log_bf_sd` are the mean and the spread over the splits, and `log_bf_mean_se`
    is the mean's error. The options are those of `sweep`, less `training`.
    """
    if not isinstance(size, Integral):
        raise InputError(f"size must be a whole number of rows, not {size!r}.")
    if not isinstance(splits, Integral) or not 2 <= splits <= MAX_SPLITS:
        raise InputError(f"splits must be a whole number from 2 to {MAX_SPLITS:,}, not {splits!r}.")
    study = _with_rivals(models, data, options)
    with computing(device):
        axes = study.axes(over or {})
        surface = study.surface(axes, Splits(int(size), int(splits), study.seed))
    with np.errstate(invalid="ignore"):
        mean = surface["log_bf"].mean(SPLITS, skipna=False)
        spread = surface["log_bf"].std(SPLITS, ddof=1, skipna=False)
    # The splits share their draws, so their own errors do not average out.
    error = np.hypot(spread / math.sqrt(splits), surface["log_bf_se"].mean(SPLITS, skipna=False))
    return surface.assign(log_bf_mean=mean, log_bf_sd=spread, log_bf_mean_se=error)
