"""Where a variable of a PyMC model lives, as its transform and its operation say."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpyro.distributions import constraints
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import MixtureRV
from pymc.logprob import transforms
from pytensor.graph.basic import Constant, Variable

from bayesodds.frontends.pymc import private
from bayesodds.frontends.pymc.formula import Formula, Values
from bayesodds.frontends.pymc.generic import Image
from bayesodds.frontends.pymc.native import bare

_FIXED = {
    transforms.LogTransform: constraints.positive,
    transforms.LogOddsTransform: constraints.unit_interval,
    transforms.CircularTransform: constraints.circular,
}


def is_discrete(variable: Variable) -> bool:
    return np.dtype(variable.dtype).kind != "f"


def covers_the_support(transform: Any, variable: Variable) -> bool:
    """Whether the transform is PyMC's default, or none. Another may cut off part of the prior."""
    if transform is None:
        return True
    default = private.default_transform(variable)
    if isinstance(default, transforms.IntervalTransform) and type(transform) is type(default):
        return getattr(transform.args_fn, "__code__", None) is default.args_fn.__code__
    axes = [getattr(one, "zerosum_axes", None) for one in (transform, default)]
    return type(transform) is type(default) and axes[0] == axes[1]


def _is_open(end: Any) -> bool:
    end = None if end is None else bare(pt.as_tensor(end))
    return end is None or (isinstance(end, Constant) and bool(np.isinf(end.data).all()))


def _interval(
    transform: Any, variable: Variable, known: Collection[Variable]
) -> Callable[[Values], Any]:
    ends = transform.args_fn(*variable.owner.inputs)
    low, high = (not _is_open(end) for end in ends)
    if not low and not high:
        return lambda _: constraints.real
    formula = Formula(variable.name, [end for end in ends if not _is_open(end)], known)
    kind = constraints.greater_than if low else constraints.less_than
    return lambda values: (constraints.interval if low and high else kind)(*formula(values))


def _image(
    transform: Any, variable: Variable, known: Collection[Variable]
) -> Callable[[Values], Any]:
    inputs, point = variable.owner.inputs, pt.tensor(shape=(None,) * variable.ndim)
    free = pt.tensor(shape=(None,) * transform.forward(point, *inputs).ndim)
    maps = [
        (point, transform.forward(point, *inputs)),
        (free, transform.backward(free, *inputs)),
        (free, transform.log_jac_det(free, *inputs).sum()),
    ]
    formulas = [(x, Formula(variable.name, [y], {*known, x})) for x, y in maps]

    def support(values: Values) -> Image:
        def function(argument: Variable, formula: Formula) -> Callable[[Any], Any]:
            return lambda value: formula({**values, argument: value})[0]

        to_free, to_value, log_jacobian = (function(*pair) for pair in formulas)
        return Image(to_free, to_value, log_jacobian, variable.ndim)

    return support


def is_elementwise(transform: Any) -> bool:
    """Whether NumPyro has a constraint for each single value. Otherwise all are one event."""
    return (
        transform is None
        or type(transform) in _FIXED
        or isinstance(transform, transforms.IntervalTransform)
    )


def support_of(
    transform: Any, variable: Variable, known: Collection[Variable]
) -> Callable[[Values], Any]:
    """Return the function that gives the NumPyro constraint, from the values known before it."""
    if not is_elementwise(transform):
        return _image(transform, variable, known)
    if transform is None:
        whole = constraints.integer_greater_than(-np.inf)
        return lambda _: whole if is_discrete(variable) else constraints.real
    if type(transform) in _FIXED:
        return lambda _: _FIXED[type(transform)]
    return _interval(transform, variable, known)


def has_probability(variable: Variable, value: Variable) -> Variable | None:
    """Return where a value is censored, or is an atom of a continuous variable."""
    node = variable.owner
    if isinstance(node.op, CensoredRV):
        return (value <= node.inputs[1]) | (value >= node.inputs[2])
    if isinstance(node.op, MixtureRV | private.HurdleRV) and not is_discrete(variable):
        parts = [one.owner for one in node.op.dist_params(node)[1:]]
        atoms = [part.inputs[-1] for part in parts if isinstance(part.op, DiracDeltaRV)]
        if atoms:
            return pt.any([pt.eq(value, atom) for atom in atoms], axis=0)
    return None
