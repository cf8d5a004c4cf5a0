"""Choose among unlike pytrees by a traced index, compiling once for each kind."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def _kind(item: Any) -> Any:
    leaves, structure = jax.tree.flatten(item)
    return structure, tuple((np.shape(leaf), str(jnp.result_type(leaf))) for leaf in leaves)


def _stack(*leaves: Any) -> Any:
    keys = jax.dtypes.issubdtype(jnp.result_type(leaves[0]), jax.dtypes.prng_key)
    return jnp.stack(leaves) if keys else np.stack(leaves)  # NumPy has nothing to compile


class PytreeSwitch(NamedTuple):
    """Items of one structure and shape share a stack. Item i is `stacks[kind[i]]` at `place[i]`."""

    stacks: tuple[Any, ...]
    kind: Any
    place: Any

    @classmethod
    def of(cls, items: Sequence[Any]) -> PytreeSwitch:
        alike: dict[Any, list[int]] = {}
        for index, item in enumerate(items):
            alike.setdefault(_kind(item), []).append(index)
        kind, place = np.zeros((2, len(items)), int)
        for number, members in enumerate(alike.values()):
            kind[members], place[members] = number, range(len(members))
        stacks = (jax.tree.map(_stack, *(items[i] for i in members)) for members in alike.values())
        return cls(tuple(stacks), kind, place)

    @property
    def size(self) -> int:
        return len(self.kind)

    def apply(self, index: Array, function: Callable[[Any], Any]) -> Any:
        """Return `function(item)`. Under `vmap` over the index, every kind is computed."""

        def take(leaf: Array) -> Array:
            return leaf[0] if len(leaf) == 1 else leaf[self.place[index]]

        def branch(stack: Any) -> Any:
            return function(jax.tree.map(take, stack))

        return jax.lax.switch(self.kind[index], [partial(branch, stack) for stack in self.stacks])

    def map(self, function: Callable[[Any], Any]) -> Any:
        """Return `function(item)` for every item, stacked."""
        if self.size == 1:
            return jax.tree.map(lambda part: part[None], self.apply(jnp.asarray(0), function))
        return jax.lax.map(lambda index: self.apply(index, function), jnp.arange(self.size))
