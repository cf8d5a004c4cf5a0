"""A digest of everything that decides a sheet's numbers."""

import hashlib
from typing import Any

import jax

from bayesodds import __version__
from bayesodds.model.program import describe_value


def digest(*trees: Any) -> str:
    """Return the digest of pytrees. A traced program counts by its operations."""
    leaves, structure = jax.tree.flatten(trees)
    text = "|".join([__version__, str(structure), *describe_value(leaves)])
    return hashlib.sha256(text.encode()).hexdigest()[:24]
