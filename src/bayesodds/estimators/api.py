"""`evidence`: check the request, run the method, and refuse what cannot be trusted."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesodds.errors import InputError, UnreliableError, suggest
from bayesodds.estimators import auto, bridge, exact, gelfand_dey, grid, prior, smc
from bayesodds.estimators.fit import without_fit
from bayesodds.estimators.hints import Hints
from bayesodds.estimators.marginalised import marginals
from bayesodds.estimators.periodic import on_the_torus
from bayesodds.estimators.prior_mass import check_prior_mass
from bayesodds.estimators.problem import MAX_DIM, Problem
from bayesodds.estimators.propriety import check_propriety
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.subject import Subject
from bayesodds.estimators.timing import SoFar, unfinished
from bayesodds.frontends.binding import BoundModel, Model, bind
from bayesodds.frontends.functions.sampled import Sampled
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.frontends.numpyro.forgotten_data import check_for_forgotten_data
from bayesodds.inference import precompilation
from bayesodds.numerics import interruptions
from bayesodds.numerics.printing import with_error
from bayesodds.numerics.progress import Progress, as_report, shows_progress
from bayesodds.numerics.scope import computing
from bayesodds.options import FAILURE_POLICIES, INDEX_METHOD_NAMES, LEAST_TARGET_SE
from bayesodds.targets.snapshot import Snapshot

METHODS: dict[str, Callable[[Problem], Evidence]] = {
    "auto": auto.estimate,
    "exact": exact.estimate,
    "grid": grid.estimate,
    "prior": prior.estimate,
    "gelfand-dey": partial(on_the_torus, gelfand_dey.estimate),
    "importance": partial(auto.marginalising, auto.confirmed_importance),
    "bridge": partial(auto.marginalising, bridge.estimate),
    "smc": partial(on_the_torus, smc.estimate),
}
_NO_HINTS = Hints()
_MARGINALISING = ("auto", "importance", "bridge")


def check_seed(seed: Any) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")


@dataclass(frozen=True)
class Request:
    """The validated options of `evidence`."""

    method: str
    seed: int
    target_se: float
    on_failure: str
    methods: tuple[str, ...] = tuple(METHODS)
    needs_data: bool = True

    def __post_init__(self) -> None:
        if self.method in INDEX_METHOD_NAMES and self.method not in self.methods:
            raise InputError(f"Method {self.method!r} needs several models. Use it with compare.")
        for name, choices in (("method", self.methods), ("on_failure", FAILURE_POLICIES)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"Unknown {name} {value!r}. {suggest(value, choices)}")
        check_seed(self.seed)
        if not isinstance(self.target_se, Real) or not self.target_se >= LEAST_TARGET_SE:
            raise InputError(
                f"target_se must be a number from {LEAST_TARGET_SE:g} up, not {self.target_se!r}."
            )

    def rng(self, *stream: int) -> np.random.Generator:
        """Return the seed's random numbers for one purpose."""
        return np.random.default_rng(np.random.SeedSequence(int(self.seed), spawn_key=stream))

    def problem(
        self,
        model: BoundModel,
        posterior: Any,
        report: Callable[[str], None],
        stream: int = 0,
        hints: Hints = _NO_HINTS,
    ) -> Problem:
        """Pose the problem, unless the model has no marginal likelihood."""
        if posterior is None and isinstance(model.function, Sampled):
            posterior = model.function.draws
        problem = Problem(model, self.rng(stream), float(self.target_se), posterior, report)
        if self.method in ("auto", "importance") and posterior is None:
            problem.most_dim = MAX_DIM
        if model.family is None:
            report("compiling the model")
            problem.traced = target = build_target(model)
            precompilation.before_checks(target, self.method)
            problem.check()
            problem.hinted = hints.points(model, target)
            problem.periodic = hints.periodic_axes(target)
            if self.method not in _MARGINALISING or not any(marginals(problem)):
                precompilation.after_checks(target, self.method)
            if self.needs_data:
                check_for_forgotten_data(model, target.layout)
            snapshot = Snapshot(target, check_prior_mass(model, target))
            problem.model = replace(model, snapshot=snapshot)
            check_propriety(problem)
        return problem


def insist(result: Evidence, problem: Problem, request: Request) -> Evidence:
    """Return the result, unless it is unreliable and the request is to refuse such."""
    if result.reliable or request.on_failure == "flag":
        return result
    if isinstance(problem.model.function, Sampled):
        advice = "Check the log density and the bounds against the sampler's model, or draw more"
    elif problem.posterior is not None:
        advice = "Omit posterior, so that bayesodds samples by itself"
    elif request.method != "auto":
        advice = "Try method 'auto'"
    else:
        advice = "Try a larger target_se, less vague priors, or parameters that the data identify"
    reasons = "".join(
        f"\n  {line}"
        for line in (*result.attempts, f"{result.method}: {'; '.join(result.failures)}")
    )
    work = max(problem.spent, result.diagnostics.get("evaluations", 0.0))
    raise UnreliableError(
        f"The marginal likelihood could not be estimated reliably in {work:,.0f} evaluations."
        f"{reasons}\n"
        f"{advice}. To see the attempt anyway, set on_failure to 'flag'."
    )


def out_of_time(result: Evidence, request: Request) -> Evidence:
    """Return the estimate so far, or refuse with it."""
    if request.on_failure == "flag":
        return result
    so_far = f" So far, log Z = {with_error(result.log_z, result.se)} by {result.method}."
    raise UnreliableError(
        f"The marginal likelihood is not known: {result.failures[0]}."
        f"{so_far * bool(np.isfinite(result.log_z))}\n"
        "Allow more time or a larger target_se. To get the attempt, set on_failure to 'flag'."
    )


def estimate(problem: Problem, request: Request) -> Evidence:
    """Run one request inside the computing scope."""
    if problem.posterior is not None and request.method in ("exact", "grid", "prior"):
        raise InputError(
            f"Method {request.method!r} does not use posterior draws. Omit one or the other."
        )
    started = time.perf_counter()
    # With nothing to integrate, every method is the same sum.
    nothing_to_do = request.method not in ("auto", "exact") and problem.layout.dim == 0
    problem.report = so_far = SoFar(problem.report)
    try:
        result = METHODS["exact" if nothing_to_do else request.method](problem)
        interruptions.check()
    except interruptions.OutOfTime as reason:
        result = out_of_time(so_far.result(str(reason)), request)
    result = without_fit(insist(result, problem, request))
    return replace(result, seconds=time.perf_counter() - started, subject=Subject(problem.model))


@shows_progress
def evidence(
    model: Model,
    data: Mapping[str, Any] | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    target_se: float = 0.01,
    posterior: Any = None,
    on_failure: str = "raise",
    device: str = "auto",
    progress: Progress = None,
    time_limit: float | None = None,
    starts: Sequence[Mapping[str, Any]] | None = None,
    periodic: Collection[str] = (),
) -> Evidence:
    """Estimate log Z, the log marginal likelihood of `model(**data)`, with a standard error.

    Args:
        model: A NumPyro function or a family. `functools.partial` sets its hyperparameters.
        data: The model's keyword arguments.
        method: One of auto, exact, grid, prior, gelfand-dey, importance, bridge and smc.
        seed: The same seed gives the same result.
        target_se: The standard error of log Z to reach.
        posterior: A fit of this model to these data: a NumPyro MCMC or an ArviZ DataTree.
        on_failure: "raise" refuses an estimate whose diagnostics fail. "flag" returns it
            with `reliable` false.
        device: "auto", "cpu" or "gpu".
        progress: By default a bar shows in a terminal or a notebook. False hides it, and True
            also writes lines to a log. A function is called with a short text as the work advances.
        time_limit: Seconds after which the call ends. The estimate so far counts as unreliable.
        starts: Values of some or all parameters, near which modes may lie.
        periodic: Parameters whose prior spans one period, as that of a phase does.

    Examples:
        >>> import bayesodds as bo
        >>> coin = bo.families.BetaBernoulli(a=3.5, b=8.5)
        >>> bo.evidence(coin, {"successes": 6, "trials": 9})
        Evidence(log Z = -7.602216, method exact)
    """
    request, started = Request(method, seed, target_se, on_failure), time.monotonic()
    with computing(device), interruptions.limited(time_limit, started):
        try:
            hints = Hints(starts, periodic)
            problem = request.problem(bind(model, data), posterior, as_report(progress), 0, hints)
        except interruptions.OutOfTime as reason:
            return out_of_time(unfinished(str(reason)), request)
        return estimate(problem, request)
