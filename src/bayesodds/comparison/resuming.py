"""Keep each finished model of a comparison in a folder, for a later run to take up."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bayesodds.errors import InputError
from bayesodds.estimators.api import Request
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.saving import as_bytes, load_evidence
from bayesodds.estimators.subject import Subject
from bayesodds.frontends.functions.likelihood import Likelihood
from bayesodds.options import EVIDENCE_SUFFIX
from bayesodds.targets.fingerprint import digest
from bayesodds.whole_files import write_files


def _name(problem: Problem, request: Request) -> str:
    """Return a name that changes with the model, its data, the options and the code."""
    function, starts = problem.model.function, problem.scattered
    # Plain Python has no trace to tell it by. Its values at several hundred points serve.
    untraced = isinstance(function, Likelihood) and not function.is_jax
    model = (
        repr(problem.layout),
        None if untraced else problem.traced,
        starts.points,
        starts.heights,
    )
    given = None if problem.posterior is None else problem.given_points
    options = request.method, request.target_se, problem.to_beat, problem.hinted, problem.periodic
    return digest(model, given, options, repr(problem.rng.bit_generator.state)) + EVIDENCE_SUFFIX


def resumed(
    store: Path | None, problem: Problem, request: Request, run: Callable[[], Evidence]
) -> Evidence:
    if store is None or problem.traced is None:  # a family takes no time
        return run()
    name = _name(problem, request)
    with suppress(InputError):  # it is not there, or is damaged
        found = load_evidence(store / name)
        problem.report("taken from the store")
        return replace(found, subject=Subject(problem.model))
    if (found := run()).reliable:
        write_files(store, {name: as_bytes(replace(found, subject=None))})
    return found
