"""Posteriors that mislead samplers, each with a log Z found by other means."""

from collections.abc import Callable

from problems import Problem

from hard import bounds, funnels, labels, modes, ridges, tails

KINDS: dict[str, dict[str, Callable[[], Problem]]] = {
    kind.__name__.rpartition(".")[2]: kind.PROBLEMS
    for kind in (funnels, labels, modes, ridges, tails, bounds)
}
PROBLEMS = {name: make for kind in KINDS.values() for name, make in kind.items()}
