"""Keep each finished model of a comparison in a folder, for a later run to take up."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesodds.errors import InputError
from bayesodds.estimators.api import Request
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.saving import as_bytes, load_evidence
from bayesodds.estimators.subject import Subject
from bayesodds.frontends.functions.likelihood import Likelihood
from bayesodds.frontends.numpyro.build import flattener
from bayesodds.options import EVIDENCE_SUFFIX
from bayesodds.targets.fingerprint import digest
from bayesodds.whole_files import write_files

_STRIDE = 16  # draws, of which one is evaluated


def _key(problem: Problem, request: Request) -> str:
    """Return a digest that changes with the model, its data, the options and the code."""
    model, starts = problem.model, problem.scattered
    # Plain Python has no trace to tell it by. Its values at several hundred points serve.
    untraced = isinstance(model.function, Likelihood) and not model.function.is_jax
    code = (model.data, model.hyperparameters) if untraced else problem.traced
    given = None if problem.posterior is None else problem.given_points
    options = request.method, request.target_se, problem.to_beat, problem.hinted, problem.periodic
    state = repr(problem.layout), repr(problem.rng.bit_generator.state)
    return digest(code, starts.points, starts.heights, given, options, state)


def _seal(problem: Problem, found: Evidence) -> str:
    """Return a digest of the density where it matters, which scattered points may all miss."""
    target, draws = problem.traced, found.draws
    assert target is not None
    if not isinstance(problem.model.function, Likelihood) or not draws:
        return ""
    values = {one.name: np.concatenate(draws[one.name])[::_STRIDE] for one in target.layout.latents}
    points = flattener(problem.model, target.layout).rows(values)
    hinted = points[:0] if problem.hinted is None else problem.hinted
    return digest(target.log_joints(np.vstack([points, hinted])))


def resumed(
    store: Path | None, problem: Problem, request: Request, run: Callable[[], Evidence]
) -> Evidence:
    if store is None or problem.traced is None:  # a family takes no time
        return run()
    key = _key(problem, request)
    for path in store.glob(f"{key}*{EVIDENCE_SUFFIX}"):
        with suppress(InputError):  # it is damaged
            found = load_evidence(path)
            if path.stem == key + _seal(problem, found):
                problem.report("taken from the store")
                return replace(found, subject=Subject(problem.model))
    if (found := run()).reliable:
        name = key + _seal(problem, found) + EVIDENCE_SUFFIX
        write_files(store, {name: as_bytes(replace(found, subject=None))})
    return found
