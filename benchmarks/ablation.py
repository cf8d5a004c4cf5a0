"""Remove each part of the search for modes, and of `smc`, and see which hard posterior needs it.

Usage: python run.py benchmarks/ablation.py search [SEEDS [PATTERN]]
       python run.py benchmarks/ablation.py smc [PATTERN]
"""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import hard
import numpy as np
from scipy.special import logsumexp

import bayesodds as bo
from bayesodds.estimators import smc
from bayesodds.estimators.problem import Problem
from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.inference.modes import generators, multistart, rugged, scans
from bayesodds.numerics.scope import computing

_SEARCHED = "blob|spike|prior|far [mgs]|1,000|hyperbola|banana,"
_LOST = 0.02  # nats of the modes' total mass
Removal = Callable[[], AbstractContextManager[Any]]


def _without(name: str, generator: Any) -> Removal:
    others = [one for one in getattr(generators, name) if one is not generator]
    return lambda: patch.object(generators, name, others)


SEARCH: dict[str, Removal] = {
    **{
        g.__name__: _without(n, g)
        for n in ("ONCE", "FROM_EACH_MODE")
        for g in getattr(generators, n)
    },
    "concentric modes": lambda: patch.object(scans, "other_sizes", lambda *_: []),
    "rugged axes": lambda: patch.object(rugged, "is_unresolved", lambda h: np.zeros(h.shape, bool)),
    "further rounds": lambda: patch.object(multistart, "_MOST_ROUNDS", 1),
}
SMC: dict[str, Removal] = {
    "nothing": nullcontext,
    "Student-t mixture": lambda: patch.object(smc, "fit_student_mixture", lambda *_: None),
    "truncated importance sampling": lambda: patch.object(
        smc._Tempering, "_truncate", lambda *_: None
    ),
}


def _mass_found(problem: Problem, seed: int) -> float:
    found = replace(problem, rng=np.random.default_rng(seed)).modes.found
    return float(logsumexp([mode.log_mass for mode in found]))


def search(seeds: int, pattern: str) -> None:
    needs = defaultdict[str, dict[str, float]](dict)
    for name in filter(re.compile(pattern).search, hard.PROBLEMS):
        bound = bind((case := hard.PROBLEMS[name]()).model, case.data)
        problem = Problem(bound, np.random.default_rng(), 0.01, None, print, build_target(bound))
        problem.report = lambda _: None
        for seed in range(seeds):
            whole = _mass_found(problem, seed)
            for part, removed in SEARCH.items():
                with removed():
                    if (lost := whole - _mass_found(problem, seed)) > _LOST:
                        needs[part][name] = max(lost, needs[part].get(name, 0))
    print("| without | posteriors that lose mass, and how many nats |\n|---|---|")
    for part in SEARCH:
        print(f"| {part} | {'; '.join(f'{n} ({lost:.2g})' for n, lost in needs[part].items())} |")


def tempering(pattern: str) -> None:
    print("| posterior | without | CPU s | error | stated |\n" + "|---" * 5 + "|")
    for name in filter(re.compile(pattern).search, hard.PROBLEMS):
        case = hard.PROBLEMS[name]()
        bo.evidence(
            case.model, case.data, method="smc", target_se=0.05, on_failure="flag"
        )  # compiles
        for part, removed in SMC.items():
            started = time.process_time()
            with removed():
                found = bo.evidence(case.model, case.data, method="smc", on_failure="flag")
            seconds, miss = time.process_time() - started, found.log_z - case.log_z
            print(f"| {name} | {part} | {seconds:.0f} | {miss:.4f} | {found.se:.4f} |", flush=True)


if __name__ == "__main__":
    kind, *rest = sys.argv[1:] or ["search"]
    if kind == "smc":
        tempering(rest[0] if rest else "ring|shell, 3")
    else:
        with computing():
            search(
                int(rest[0]) if rest else 2,
                rest[1] if rest[1:] else _SEARCHED,
            )
