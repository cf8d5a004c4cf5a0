"""One NumPyro site for each random variable of a PyMC model."""

from collections.abc import Callable, Collection
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpyro.distributions import constraints
from pytensor.graph.basic import Variable

from bayesodds.errors import ModelError
from bayesodds.frontends.pymc.formula import Formula, Values
from bayesodds.frontends.pymc.generic import PyMCDistribution
from bayesodds.frontends.pymc.native import Twin, operands
from bayesodds.frontends.pymc.supports import has_probability, is_discrete, support_of

Shape = tuple[int, ...]
Law = Callable[[Values, Shape], dist.Distribution]
_NO_COUNT = -(2**31)


def native_law(name: str, twin: Twin, known: Collection[Variable]) -> Law:
    parameters = Formula(name, twin.parameters, known)

    def law(values: Values, shape: Shape) -> dist.Distribution:
        fn = twin.make(*parameters(values))
        batch = shape[: len(shape) - fn.event_dim]
        # Data that do not fit are left as they are, for the engine to say what is wrong.
        sizes = zip(fn.batch_shape[::-1], batch[::-1], strict=False)
        fits = len(fn.batch_shape) <= len(batch) and all(mine in (1, size) for mine, size in sizes)
        return fn.expand(batch) if fits else fn

    return law


def generic_law(
    variable: Variable,
    transform: Any,
    value: Variable,
    log_density: Variable,
    known: Collection[Variable],
) -> Law:
    """`value` stands for the variable in its `log_density`."""
    name, atoms = variable.name, has_probability(variable, value)
    density = Formula(name, [log_density], known)
    special = Formula(name, [np.array(False) if atoms is None else atoms], known)
    support_given = support_of(transform, variable, known)

    def law(values: Values, shape: Shape) -> dist.Distribution:
        support = support_given(values)
        added = variable.ndim - log_density.ndim - support.event_dim
        support = constraints.independent(support, added) if added > 0 else support

        def log_prob(at: Any) -> Any:
            found = jnp.asarray(density({**values, value: at})[0])
            if found.size > np.prod(shape):
                raise ModelError(
                    f"The data at site {name!r} have shape {shape}, so they would be counted "
                    f"several times against its distribution's {found.shape}."
                )
            return found.sum(tuple(range(added, 0)))

        return PyMCDistribution(
            log_prob, lambda at: special({**values, value: at})[0], support, shape
        )

    return law


def _uncut(observed: Variable) -> Variable:
    """PyMC would read a count of 2.5 as 2. Here it lies outside the support."""
    if is_discrete(observed) and (given := operands(observed, ps.Cast)):
        return pt.where(pt.eq(observed, given[0]), observed, _NO_COUNT)
    return observed


class RandomSite:
    """One variable's distribution, and its data or shape, given the values before it."""

    def __init__(
        self,
        variable: Variable,
        law: Law,
        event_axes: int,
        observed: Variable | None,
        known: Collection[Variable],
    ) -> None:
        self.batch_axes = variable.ndim - event_axes
        self.name, self.law, self._is_observed = variable.name, law, observed is not None
        if observed is not None:
            self._formula = Formula(self.name, [_uncut(observed)], known)
        else:
            static = variable.type.shape
            shape = variable.shape if None in static else np.array(static, int)
            self._formula = Formula(self.name, [shape], set(known) - {variable})

    def shape_and_data(self, values: Values) -> tuple[Shape, Any]:
        (found,) = self._formula(values)
        return (jnp.shape(found), found) if self._is_observed else (tuple(map(int, found)), None)
