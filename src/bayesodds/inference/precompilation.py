"""Start to compile what the default methods will call, so that it all compiles side by side."""

import numpy as np

from bayesodds.inference.proposals import fit_globals, transport
from bayesodds.inference.proposals.parts import global_count
from bayesodds.numerics.compiling import import_while_waiting
from bayesodds.numerics.scope import find_device
from bayesodds.targets.target import Target

_seen: set[int] = set()  # hashes, which keep no traced code alive


def _is_new(target: Target, method: str = "") -> bool:
    count = len(_seen)
    _seen.add(hash((find_device("auto"), target.density.code, target.forwards.code, method)))
    return len(_seen) > count


def _needs_a_proposal(target: Target, method: str) -> bool:
    return target.dim > {"auto": 2, "exact": np.inf, "grid": np.inf, "prior": np.inf}.get(method, 0)


def before_checks(target: Target, method: str) -> None:
    if _needs_a_proposal(target, method):
        import_while_waiting("scipy.stats")
    if _is_new(target):
        target.compile_first_calls()


def after_checks(target: Target, method: str) -> None:
    if not target.dim or method == "exact" or not _is_new(target, method):
        return
    target.compile_later_calls()
    if _needs_a_proposal(target, method):
        transport.compile_ahead(target.layout)
        fit_globals.compile_ahead(global_count(target.layout))
