"""The NumPyro twins of PyMC's common distributions.

A twin has a density that is stable far out, can be sampled, and is known to have mass 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.elemwise import DimShuffle

from bayesodds.frontends.pymc.half_student import HalfStudentT


class Twin(NamedTuple):
    """`make` takes the values of the `parameters`."""

    parameters: list[Variable]
    make: Callable[..., dist.Distribution]


def _flat(support: Any) -> Callable[[], dist.Distribution]:
    return lambda: dist.ImproperUniform(support, (), ())


def _whole(count: Any) -> Any:
    return count.astype(int)


def _real(make: Callable[..., dist.Distribution]) -> Callable[..., dist.Distribution]:
    """PyMC keeps a parameter that was written as 1 as an integer."""
    return lambda *values: make(*(value.astype(float) for value in map(_array, values)))


def _array(value: Any) -> Any:
    return value if hasattr(value, "astype") else np.asarray(value)


# Each takes the parameters of PyMC's operation, which are not always those that a user writes.
_MAKERS: dict[Any, Callable[..., dist.Distribution]] = {
    pm.Bernoulli: dist.BernoulliProbs,
    pm.Beta: dist.Beta,
    pm.BetaBinomial: lambda n, a, b: dist.BetaBinomial(a, b, _whole(n)),
    pm.Binomial: lambda n, p: dist.BinomialProbs(p, _whole(n)),
    pm.Categorical: dist.CategoricalProbs,
    pm.Cauchy: dist.Cauchy,
    pm.Dirichlet: dist.Dirichlet,
    pm.DirichletMultinomial: lambda n, a: dist.DirichletMultinomial(a, _whole(n)),
    pm.DiscreteUniform: lambda low, high: dist.DiscreteUniform(_whole(low), _whole(high)),
    pm.Exponential: lambda scale: dist.Exponential(1 / scale),
    pm.Flat: _flat(dist.constraints.real),
    pm.Gamma: lambda shape, scale: dist.Gamma(shape, 1 / scale),
    pm.Gumbel: dist.Gumbel,
    pm.HalfCauchy: dist.HalfCauchy,
    pm.HalfFlat: _flat(dist.constraints.positive),
    pm.HalfNormal: lambda _, scale: dist.HalfNormal(scale),
    pm.HalfStudentT: HalfStudentT,
    pm.InverseGamma: dist.InverseGamma,
    pm.Kumaraswamy: dist.Kumaraswamy,
    pm.Laplace: dist.Laplace,
    pm.LKJCorr: lambda size, shape: dist.LKJCholesky(int(size.item()), shape),
    pm.Logistic: dist.Logistic,
    pm.LogNormal: dist.LogNormal,
    pm.Multinomial: lambda n, p: dist.MultinomialProbs(p, _whole(n)),
    pm.MvNormal: lambda loc, factor: dist.MultivariateNormal(loc, scale_tril=factor),
    pm.MvStudentT: dist.MultivariateStudentT,
    pm.NegativeBinomial: lambda n, p: dist.NegativeBinomialProbs(n, 1 - p),
    pm.Normal: dist.Normal,
    pm.Pareto: lambda shape, scale: dist.Pareto(scale, shape),
    pm.Poisson: dist.Poisson,
    pm.StudentT: dist.StudentT,
    pm.Uniform: dist.Uniform,
    pm.VonMises: dist.VonMises,
    pm.Weibull: lambda shape, scale: dist.Weibull(scale, shape),
}
# By exact type, as a user's subclass may have a density of its own.
_BY_OPERATION = {kind.rv_type: _real(make) for kind, make in _MAKERS.items()}
FLAT = pm.Flat.rv_type, pm.HalfFlat.rv_type
_LOCATION_SCALE = tuple(kind.rv_type for kind in (pm.Cauchy, pm.Laplace, pm.Logistic, pm.Normal))


def bare(variable: Variable) -> Variable:
    """Return the variable from under its names, and any leading axes of length 1."""
    op = variable.owner and variable.owner.op
    copies = isinstance(op, ViewOp) or isinstance(getattr(op, "scalar_op", None), ps.Identity)
    if copies or (isinstance(op, DimShuffle) and op.is_left_expand_dims):
        return bare(variable.owner.inputs[0])
    return variable


def operands(variable: Variable, kind: type) -> list[Variable]:
    """Return the operands if the variable is the result of that elementwise operation."""
    node = bare(variable).owner
    matches = node and isinstance(getattr(node.op, "scalar_op", None), kind)
    return [*map(bare, node.inputs)] if matches else []


def _logits(chance: Variable) -> list[Variable]:
    """Return what a probability is the logistic function of, if anything."""
    if branches := operands(chance, ps.Switch):
        # Bambi moves a probability that has rounded to 0 or 1 inwards by one rounding error.
        test, (moved, kept) = operands(branches[0], ps.EQ), branches[1:]
        constants = test and isinstance(test[1], Constant) and isinstance(moved, Constant)
        if constants and test[0] is kept and np.all(abs(test[1].data - moved.data) < 1e-15):
            return _logits(kept)
    return operands(chance, ps.Sigmoid)


def _before_rounding(kind: type, parameters: list[Variable]) -> Twin | None:
    """PyMC turns logits and means into a probability, which can round to 1."""
    if kind is pm.Bernoulli.rv_type and (logits := _logits(parameters[0])):
        return Twin(logits, _real(dist.BernoulliLogits))
    if kind is pm.Binomial.rv_type and (logits := _logits(parameters[1])):
        make = _real(lambda n, logit: dist.BinomialLogits(logit, _whole(n)))
        return Twin([parameters[0], *logits], make)
    if kind is pm.NegativeBinomial.rv_type and (ratio := operands(parameters[1], ps.TrueDiv)):
        size, terms = bare(parameters[0]), operands(ratio[1], ps.Add)
        if len(terms) == 2 and ratio[0] is size and terms[1] is size:
            return Twin(terms, _real(dist.NegativeBinomial2))
    return None


def _truncated(kind: type, parameters: list[Variable]) -> Twin | None:
    *own, low, high = parameters
    bounds: dict[str, Variable] = {}
    for side, bound in {"low": bare(low), "high": bare(high)}.items():
        infinite = np.isinf(bound.data) if isinstance(bound, Constant) else np.False_
        if infinite.any() != infinite.all():
            return None
        bounds |= {} if infinite.all() else {side: bound}

    def make(loc: Any, scale: Any, *ends: Any) -> dist.Distribution:
        whole = _BY_OPERATION[kind](loc, scale)
        return dist.TruncatedDistribution(whole, **dict(zip(bounds, ends, strict=True)))

    return Twin([*own, *bounds.values()], _real(make))


def _mixture(weights: Variable, components: list[Variable]) -> Twin | None:
    node = components[0].owner
    if len(components) > 1 or type(node.op) not in _LOCATION_SCALE:
        return None

    def make(chances: Any, *values: Any) -> dist.Distribution:
        family = _BY_OPERATION[type(node.op)](*jnp.broadcast_arrays(chances, *values)[1:])
        return dist.MixtureSameFamily(dist.CategoricalProbs(chances), family)

    return Twin([weights, *node.op.dist_params(node)], _real(make))


def _zero_sum(axes: int, scale: Variable, shape: Variable) -> Twin:
    def make(scale: Any, shape: Any) -> dist.Distribution:
        scale = jnp.asarray(scale, float)
        return dist.ZeroSumNormal(scale.reshape(scale.shape[:-axes]), tuple(map(int, shape)))

    return Twin([scale, shape], make)


def twin_of(variable: Variable) -> Twin | None:
    """Return the twin of a random variable's distribution, if it has one."""
    node, kind = variable.owner, type(variable.owner.op)
    if kind in _BY_OPERATION:
        parameters = list(node.op.dist_params(node))
        # PyTensor's own half-normal can be shifted, though PyMC's cannot.
        if kind is pm.HalfNormal.rv_type and getattr(bare(parameters[0]), "data", None) != 0:
            return None
        if kind in (pm.MvNormal.rv_type, pm.MvStudentT.rv_type):
            # PyTensor knows the factor already if the matrix was made from one.
            parameters[-1] = pt.linalg.cholesky(parameters[-1])
        return _before_rounding(kind, parameters) or Twin(parameters, _BY_OPERATION[kind])
    if kind is pm.TruncatedNormal.rv_type:
        return _truncated(pm.Normal.rv_type, list(node.op.dist_params(node)))
    if kind is TruncatedRV and type(node.op.base_rv_op) in _LOCATION_SCALE:
        return _truncated(type(node.op.base_rv_op), node.inputs[2:])
    if kind is MixtureRV:
        weights, *components = node.op.dist_params(node)
        return _mixture(weights, components)
    if kind is ZeroSumNormalRV:
        return _zero_sum(node.op.ndim_supp, *node.op.dist_params(node))
    return None
