"""`evidences`: one model on many data sets, as in a simulation study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesodds.errors import InputError, prefixed
from bayesodds.estimators.api import Request, estimate
from bayesodds.estimators.marginalised import MarginalProblem, marginal_problems
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.stacked import Stacked, without_parameters
from bayesodds.frontends.binding import BoundModel, Model, bind, check_mapping
from bayesodds.frontends.family import AdditiveFamily
from bayesodds.frontends.numpyro.prior_terms import prior_factors
from bayesodds.inference.thresholds import MOST_FAILED_SHARE, agree
from bayesodds.numerics.progress import Progress, as_report, shows_progress, silent
from bayesodds.numerics.scope import computing, on_a_cpu
from bayesodds.numerics.weights import Floats
from bayesodds.targets.stack import Stack

MAX_DATA_SETS = 1_000_000
_MOST_STACKED_DIM = 128
_FIRST_SETS = 32  # a short first batch shows which kind of proposal is needed
_LEAST_STACKED = 8  # fewer would not repay the compilation


@dataclass(frozen=True, eq=False)
class Evidences:
    """Like `Evidence`, with an entry for each data set. `method` may also be "stacked"."""

    log_z: Floats
    se: Floats
    method: np.ndarray
    reliable: np.ndarray

    def __repr__(self) -> str:
        names, counts = np.unique(self.method, return_counts=True)
        methods = ", ".join(f"{n:,} {name}" for name, n in zip(names, counts, strict=True))
        failed = f", {(~self.reliable).sum():,} UNRELIABLE" * (not self.reliable.all())
        return f"Evidences({methods}; largest se {self.se.max():.2g}{failed})"


def _stacked_arrays(each: Any, shared: Mapping[str, Any]) -> dict[str, np.ndarray]:
    if not isinstance(each, Mapping) or not each:
        raise InputError('each must be a dict of arrays with one row a data set: each={"y": ys}.')
    arrays = {}
    for name, given in check_mapping(each).items():
        if name in shared:
            raise InputError(f"{name!r} is in both data and each. Remove one.")
        try:
            arrays[name] = np.asarray(given)
        except ValueError:
            raise InputError(
                f"The data sets differ in the shape of {name!r}. Pad and mask them, "
                "or make one call for each shape."
            ) from None
        if arrays[name].ndim == 0 or arrays[name].dtype.kind not in "biuf":
            raise InputError(f"each[{name!r}] must be plain numbers, with one row a data set.")
    counts = {name: len(rows) for name, rows in arrays.items()}
    if len({*counts.values()}) > 1 or not 0 < max(counts.values()) <= MAX_DATA_SETS:
        raise InputError(f"each needs one number of rows, 1 to {MAX_DATA_SETS:,}, not {counts}.")
    return arrays


def _has_plain_priors(problem: Problem) -> bool:
    """Other priors need a check of their mass, which each data set gets only on its own."""
    layout = problem.layout
    return layout.can_draw_prior and all(one.vouched and not one.improper for one in layout.latents)


def _exact_marginal(whole: Problem) -> MarginalProblem | None:
    """Return the problem over a few globals, if the rest integrate out in closed form."""
    first = next(marginal_problems(whole), None)
    suits = first and first.is_exact and first.target.regular and first.layout.few_globals
    return first if suits else None


def _has_one_small_peak(pilot: Problem) -> bool:
    return (
        0 < pilot.layout.dim <= _MOST_STACKED_DIM
        and not (pilot.target.guarded or pilot.winds)
        and len(pilot.landscape.modes.found) <= 1
    )


class _Study:
    """Fills `found`, in which a data set that is still to do has no method."""

    def __init__(
        self,
        model: Model,
        shared: dict[str, Any],
        each: dict[str, np.ndarray],
        request: Request,
        report: Callable[[str], None],
    ) -> None:
        self._model, self._shared, self._each = model, shared, each
        self._request, self._report = request, report
        count = len(next(iter(each.values())))
        log_z, se = np.zeros((2, count))
        self.found = Evidences(log_z, se, np.zeros(count, "U16"), np.ones(count, bool))
        self._one_mode = True  # in every data set that was searched in full

    def _bound(self, number: int) -> BoundModel:
        own = {name: rows[number] for name, rows in self._each.items()}
        return bind(self._model, self._shared | own)

    def _put(self, rows: Any, *values: Any) -> None:
        for column, value in zip(vars(self.found).values(), values, strict=False):
            column[rows] = value

    def _in_full(self, number: int) -> Problem:
        self._report(f"data set {number} on its own")
        with prefixed(f"Data set {number}: "):
            problem = self._request.problem(self._bound(number), None, silent, number)
            result = estimate(problem, self._request)
        self._put(number, result.log_z, result.se, result.method, result.reliable)
        if result.integrated:
            self._one_mode &= result.diagnostics.get("modes", 1) == 1
        elif problem.model.family is None and problem.target.dim:
            modes = problem.modes if result.method == "grid" else problem.landscape.modes
            self._one_mode &= len(modes.found) == 1 and not problem.modes.rugged
        return problem

    def _forget_the_stacked(self) -> None:
        self.found.method[self.found.method == "stacked"] = ""

    def _the_rest_in_full(self) -> None:
        for number in np.flatnonzero(self.found.method == "").tolist():
            self._in_full(number)

    def _closed_forms(self, first: BoundModel) -> None:
        assert isinstance(first.family, AdditiveFamily)
        rows = []
        for number in range(len(self.found.se)):
            with prefixed(f"Data set {number}: "):
                rows.append([self._bound(number).data[name] for name in first.data])
        counts = dict(zip(first.data, np.transpose(rows), strict=True))
        self._put(slice(None), first.family.log_evidences(counts), 0.0, "exact")

    def _likelihoods(self, pilot: Problem) -> None:
        """With no parameters, Z is the likelihood."""
        stack = Stack.of(pilot.target, self._each)
        if stack is not None and len(stack) >= _LEAST_STACKED and not pilot.layout.discrete:
            done = np.isfinite(log_z := without_parameters(stack))
            self._put(done, log_z[done], 0.0, "exact")

    def _stack(self, whole: Problem) -> tuple[Problem, Stack] | None:
        """Return the pilot that the others follow, and them all, if they can be stacked."""
        repays = len(self.found.se) >= _LEAST_STACKED
        if not (repays and self._one_mode and self.found.reliable[0] and _has_plain_priors(whole)):
            return None
        smaller = _exact_marginal(whole)
        if not _has_one_small_peak(pilot := smaller or whole):
            return None
        target = smaller.marginal.whole if smaller else whole.landscape.target
        stack = Stack.of(target, self._each)
        if stack is None or prior_factors(whole.model, whole.traced or target):
            return None
        return pilot, stack

    def _all_at_once(self, pilot: Problem, stack: Stack) -> list[int]:
        """Return the answered data sets that are likeliest to be wrong."""
        stacked = Stacked(pilot, stack[:1], self._request.rng(MAX_DATA_SETS))
        numbers = 2**19 if on_a_cpu() else 2**22
        size, weights = numbers // (1024 + 64 * pilot.layout.dim), np.zeros(len(stack))
        for rows in np.split(
            np.arange(1, len(stack)), range(min(_FIRST_SETS, size), len(stack) - 1, size)
        ):
            log_z, se, weights[rows] = stacked.estimate(stack[rows])
            done = np.isfinite(log_z)
            self._put(rows[done], log_z[done], se[done], "stacked")
            self._report(f"{rows[-1] + 1:,} of {len(stack):,} data sets")
            # Then the others have passed only as their draws missed the same heavy tail.
            if np.mean(self.found.method[1 : rows[-1] + 1] == "") > MOST_FAILED_SHARE:
                self._forget_the_stacked()
                return []
        answered = np.flatnonzero(self.found.method == "stacked")
        oddness = weights, self.found.log_z, -self.found.log_z
        return [*dict.fromkeys(int(answered[values[answered].argmax()]) for values in oddness)]

    def _agrees(self, number: int) -> bool:
        found = self.found
        log_z, error = found.log_z[number], found.se[number]
        self._in_full(number)
        return bool(agree(found.log_z[number] - log_z, error, found.se[number]))

    def run(self) -> Evidences:
        with prefixed("Data set 0: "):
            first = self._bound(0)
        if first.family is not None:
            if isinstance(first.family, AdditiveFamily):
                self._closed_forms(first)
            self._the_rest_in_full()
            return self.found
        pilot = self._in_full(0)
        if not pilot.layout.dim:
            self._likelihoods(pilot)
        audited = [] if (stack := self._stack(pilot)) is None else self._all_at_once(*stack)
        agreed = all(map(self._agrees, audited))
        self._the_rest_in_full()
        # A model that can have several modes needs the full search for every data set.
        if not (agreed and self._one_mode):
            self._forget_the_stacked()
            self._the_rest_in_full()
        return self.found


@shows_progress
def evidences(
    model: Model,
    data: Mapping[str, Any] | None = None,
    *,
    each: Mapping[str, Any],
    seed: int = 0,
    target_se: float = 0.01,
    on_failure: str = "raise",
    device: str = "auto",
    progress: Progress = None,
) -> Evidences:
    """Estimate log Z for many data sets of one shape, under `vmap`.

    Args:
        data: The arguments that all data sets share.
        each: The arguments that differ, with one row a data set.

    The other arguments are those of `evidence`.

    Examples:
        >>> import bayesodds as bo
        >>> coin = bo.families.BetaBernoulli(a=3.5, b=8.5)
        >>> bo.evidences(coin, {"trials": 9}, each={"successes": [0, 6]}).log_z.round(3)
        array([-2.301, -7.602])
    """
    request, shared = Request("auto", seed, target_se, on_failure), check_mapping(data)
    study = _Study(model, shared, _stacked_arrays(each, shared), request, as_report(progress))
    with computing(device):
        return study.run()
