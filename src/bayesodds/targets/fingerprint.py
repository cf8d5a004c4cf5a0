"""A digest of everything that decides a stored result's numbers."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from bayesodds.targets.program import Program, describe_value

_LIBRARIES = ("blackjax", "funsor", "jax", "jaxlib", "numpy", "numpyro", "optax", "scipy")


@cache
def _code() -> str:
    """Return a digest of the code that computes. Our version number outlives many a change."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    whole = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return " ".join([whole.hexdigest(), *map(version, _LIBRARIES)])


def digest(*trees: Any) -> str:
    """Return the digest of pytrees. A traced program counts by its operations."""

    def is_program(part: Any) -> bool:
        return isinstance(part, Program)

    # A rewritten program holds results of linear algebra, whose last digits differ between hosts.
    written = jax.tree.map(
        lambda x: x.as_written if is_program(x) else x, trees, is_leaf=is_program
    )
    leaves, structure = jax.tree.flatten(written)
    text = "|".join([_code(), str(structure), *describe_value(leaves)])
    return hashlib.sha256(text.encode()).hexdigest()[:24]
