"""One target under many data sets, evaluated under `vmap`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesodds.numerics.batches import in_batches, map_rows
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.scope import on_a_cpu
from bayesodds.targets.marginal.target import with_data
from bayesodds.targets.target import Target


def _with_rows(target: Target, changed: dict[int, Any]) -> Target:
    if target.marginal:
        return with_data(target, changed)
    arguments = [changed.get(place, value) for place, value in enumerate(target.arguments)]
    return replace(target, arguments=arguments)


@compiled("quick", static_argnums=(0, 1))
def _each(
    function: Callable[..., Any], together: int, target: Target, shared: Any, rows: Any
) -> Any:
    def one(changed: dict[int, Any], own: tuple[Any, ...]) -> Any:
        return function(_with_rows(target, changed), *shared, *own)

    return map_rows(one, rows, together)


@dataclass(frozen=True)
class Stack:
    """`changed` has the arguments that differ, by position, with a row for each data set.

    For a marginal target they are those of the whole one.
    """

    target: Target
    changed: dict[int, np.ndarray]

    @classmethod
    def of(cls, target: Target, each: Mapping[str, np.ndarray]) -> Stack | None:
        """Return None if the model needs some of these as plain values."""
        if not each.keys() <= {*target.names}:
            return None
        places = {target.names.index(name): rows for name, rows in each.items()}
        return cls(target, {k: v.astype(target.arguments[k].dtype) for k, v in places.items()})

    def __len__(self) -> int:
        return len(next(iter(self.changed.values())))

    def __getitem__(self, rows: Any) -> Stack:
        return Stack(self.target, {place: values[rows] for place, values in self.changed.items()})

    def map(self, function: Callable[..., Any], points: int, shared: Any, *own: Any) -> Any:
        """Return `function(target, *shared, *own rows)` for each set. It evaluates `points`."""
        # On a GPU a batch is limited by its count of small rows, and not by memory.
        room = self.target.batch * (1 if on_a_cpu() else 8)
        together = 2 ** int(np.log2(max(room // points, 1)))
        call = partial(_each, function, together, self.target, jax.device_put(shared))
        return in_batches(call, (self.changed, own), max(together, 4), spread=True)
