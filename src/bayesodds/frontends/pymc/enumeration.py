"""Discrete latents. NumPyro sums one out by giving its value a new leading axis.

A PyTensor graph takes no new axes, so whatever reads such a value is mapped over them.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from pytensor.graph.basic import Variable

from bayesodds.frontends.pymc.formula import Values


class Evaluated(dist.Distribution):
    """Stands in for an observed site's distribution, with its log density in each case."""

    support = dist.constraints.real
    pytree_data_fields = ("log_density", "support")

    def __init__(self, log_density: Any, support: Any, event_shape: tuple[int, ...]) -> None:
        self.log_density, self.support = log_density, support
        super().__init__(log_density.shape, event_shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        return self.log_density


class Enumeration:
    """The state of one run of a model. `depth` is the most batch axes that a site has."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._cases: dict[Variable, Any] = {}

    @contextmanager
    def plates(self, batch: tuple[int, ...]) -> Iterator[None]:
        """Axes of one length share a plate. The engine checks that their rows are independent."""
        with ExitStack() as stack:
            for dim, size in enumerate(batch, start=-len(batch)):
                stack.enter_context(numpyro.plate(f"axis {dim} of {size}", size, dim=dim))
            yield

    def note(self, variables: list[Variable], value: Any, shape: tuple[int, ...]) -> Any:
        """Keep a latent's cases, and return a value of its own shape."""
        leading = jnp.shape(value)[: max(jnp.ndim(value) - self._depth, 0)]
        own = jnp.shape(value)[jnp.ndim(value) - len(shape) :]
        cases = jnp.broadcast_to(jnp.reshape(value, leading + own), leading + shape)
        if leading:
            self._cases |= dict.fromkeys(variables, cases)
        return cases[(0,) * len(leading)]

    def reaches(self, reads: set[Variable]) -> bool:
        return not reads.isdisjoint(self._cases)

    def over_cases(
        self, function: Callable[[Values], Any], values: Values, reads: set[Variable]
    ) -> Any:
        """Return `function(values)` for each case, with the axes where NumPyro expects them."""
        cases = {one: value for one, value in self._cases.items() if one in reads}
        leading = jnp.broadcast_shapes(*(v.shape[: v.ndim - k.ndim] for k, v in cases.items()))

        def flat(variable: Variable) -> Any:
            own = jnp.shape(values[variable])
            return jnp.broadcast_to(cases[variable], leading + own).reshape(-1, *own)

        def at(*case: Any) -> Any:
            return function({**values, **dict(zip(cases, case, strict=True))})

        found = jax.vmap(at)(*map(flat, cases))
        padding = (1,) * (self._depth - found.ndim + 1)
        return found.reshape(leading + padding + found.shape[1:])
