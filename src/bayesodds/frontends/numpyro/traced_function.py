"""A function of a bound model, compiled once for all data of the same shape."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax

from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.arguments import Call, trace_with_arguments
from bayesodds.frontends.numpyro.densities.repairs import tracing
from bayesodds.numerics.batches import batch_size, in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.targets.indices import check_indices
from bayesodds.targets.program import Program


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TracedFunction:
    """As a pytree its leaves are the model's data and hyperparameters."""

    arguments: list[Any]
    program: Program
    names: tuple[Any, ...] = field(metadata={"static": True})  # as in `Call`
    batch: int = field(metadata={"static": True})

    @classmethod
    def trace(
        cls, bound: BoundModel, function: Callable[[Call, list[Any], Any], Any], example: Any
    ) -> TracedFunction:
        """Trace `function(call, arguments, row)` for rows shaped like `example`."""

        def trace(call: Call) -> TracedFunction:
            program = Program.trace(partial(function, call), call.values, example)
            _, largest, factorisation = program.measure()
            batch = batch_size(largest, factorisation)
            return cls(jax.device_put(call.values), program, call.names, batch)

        with tracing():
            return trace_with_arguments(bound, trace, function, example)

    def __call__(self, row: Any) -> Any:
        return self.program(self.arguments, row)

    def rows(self, rows: Any) -> Any:
        """Return the results for many rows, as NumPy arrays."""
        return in_batches(partial(_rows, self), rows, self.batch)

    def check_indices(self, row: Any) -> None:
        check_indices(self.program, self.arguments, row)


@compiled("quick")
def _rows(traced_function: TracedFunction, rows: Any) -> Any:
    return jax.vmap(traced_function)(rows)
