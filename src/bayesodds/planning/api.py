"""`design` and `calibration`: what the Bayes factor will do, before there are data."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.by_name import prior_probabilities
from bayesodds.errors import InputError
from bayesodds.estimators.api import check_seed
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.progress import Progress, as_report, shows_progress
from bayesodds.numerics.scope import computing
from bayesodds.planning import calibration as calibrating
from bayesodds.planning.blocks import Simulation
from bayesodds.planning.design import MAX_RUNS, analyse
from bayesodds.planning.models import ModelStudy
from bayesodds.planning.rules import read_bounds, read_sizes, whole_number
from bayesodds.planning.studies import study_of
from bayesodds.planning.wording import with_summary

if TYPE_CHECKING:
    from xarray import Dataset

BOUND = 10.0


def _simulation(seed: int, store: Any, progress: Progress) -> Simulation:
    check_seed(seed)
    if not isinstance(store, str | PathLike | None):
        raise InputError(f"store must be the path of a folder, not {store!r}.")
    return Simulation(int(seed), Path(store) if store else None, as_report(progress))


@shows_progress
def design(
    models: Any,
    n: Any = None,
    *,
    effect: Any = None,
    truth: Any = None,
    bound: Any = BOUND,
    sequential: bool = False,
    power: float | None = None,
    runs: int | None = None,
    seed: int = 0,
    store: str | PathLike[str] | None = None,
    device: str = "auto",
    progress: Progress = None,
    **options: Any,
) -> Dataset:
    """Return the chances that a study ends in evidence for each model, if each is the true one.

    Args:
        models: "ttest", "correlation", "anova", "regression", "ab_test" or "proportion"; a dict of
            families or NumPyro models by name; or the function of any standard test.
        n: One size or several. With two groups, it is the size of each.
        effect: A test's true effect under the alternative: a number, values to draw from, a
            NumPyro distribution, or a pilot study's result. By default it comes from the prior.
        truth: How the data arise, by model name, or a pilot study's `Comparison` for them all.
            For a NumPyro model it is a dict of values or distributions by site, another model, or
            a function of `n` and `rng` that returns one data set.
        bound: The Bayes factor past which evidence is compelling, or a dict of them by model.
        sequential: Take the sizes as the looks of one study, which stops at the first bound.
        power: Also find the least size at which compelling evidence has this chance.
        runs: Simulated studies for each truth, and for each fixed size. The default is from
            1,000 to 10,000, by what one costs.
        store: A folder for the runs so far. The same call carries on from them.
        options: The test's own, such as `prior`, `alternative` and `paired`. NumPyro models take
            `data`, a function of n that returns their arguments, `target_se` and `check_data`.

    Examples:
        >>> import bayesodds as bo
        >>> plan = bo.design("ttest", n=100, effect=0.5, bound=6)
        >>> plan["chance"].sel(truth="alternative", n=100).values.round(3)
        array([0.763, 0.001, 0.236, 0.   ])
    """
    how = _simulation(seed, store, progress)
    if not isinstance(sequential, bool):
        raise InputError(f"sequential must be True or False, not {sequential!r}.")
    if power is not None:
        power = one_number("power", power, 0.001, 0.9999)
    with computing(device):
        study = study_of(models, effect, truth, n, how.report, options)
        sizes = None if n is None else read_sizes(n, *study.sizes)
        runs = whole_number("runs", study.runs if runs is None else runs, 2, MAX_RUNS)
        bounds = read_bounds(bound, study.names)
        return with_summary(analyse(study, sizes, bounds, sequential, power, runs, how))


@shows_progress
def calibration(
    models: Any,
    n: int | None = None,
    *,
    effect: Any = None,
    truth: Any = None,
    model_prior: Mapping[Any, float] | None = None,
    runs: int = 2000,
    seed: int = 0,
    store: str | PathLike[str] | None = None,
    device: str = "auto",
    progress: Progress = None,
    **options: Any,
) -> Dataset:
    """Check that posterior model probabilities match how often each model made the data.

    It also gives the model-recovery matrix. The data come from the models' own priors, unless
    `effect` or `truth` says otherwise.

    Args:
        n: The size of each data set. NumPyro models need none if their `data` is a dict.
        model_prior: Prior model probabilities or odds, by name. They are equal by default.
        runs: Simulated data sets in all.

    The other arguments are those of `design`.

    Examples:
        >>> import bayesodds as bo
        >>> bool(bo.calibration("ttest", n=30, runs=500)["passed"])
        True
    """
    how = _simulation(seed, store, progress)
    runs = whole_number("runs", runs, calibrating.LEAST_RUNS, calibrating.MAX_RUNS)
    with computing(device):
        study = study_of(models, effect, truth, n, how.report, options)
        sized = n is not None or not isinstance(study, ModelStudy) or callable(options.get("data"))
        size = whole_number("n", n, *study.sizes) if sized else 0
        prior = prior_probabilities(model_prior, dict.fromkeys(study.names))
        found = calibrating.calibrate(study, size, np.array([*prior.values()]), runs, how)
        return with_summary(found)
