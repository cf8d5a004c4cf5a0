"""Factorise a covariance once, where only its two weights depend on the parameters.

    covariance = a A + b B,    W A W' = diag(alpha),    W B W' = diag(beta).

Such a pencil of matrices has one basis W that makes it diagonal for every a and b (Golub and Van
Loan, 2013, section 8.7). A normal density then takes n^2 operations and not n^3, as in the mixed
models of Lippert et al. (2011). Known kernels, kinships and phylogenies with a noise term are such.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import linalg

from bayesodds.numerics.arrays import Square, Vector
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats
from bayesodds.targets.indices import is_out_of_range
from bayesodds.targets.linear_form import Decomposition, Monomial, NotLinearError
from bayesodds.targets.program import Program, describe_value
from bayesodds.targets.rounding import TESTED

# A front end names so its jitted normal log density, of a lower factor and the residuals.
NORMAL = "bayesodds_normal"
_LEAST_ROWS = 64  # a smaller matrix is quicker to factorise for each of a stack of data sets
# Unlike Cholesky's, an eigensolver's errors are relative to the largest variance.
_WIDEST_RATIO, _MOST_RESIDUAL = 1e6, 1e-11
_FACTORISERS = jnp.linalg.cholesky, partial(linalg.cholesky, lower=True)


class _Pencil(NamedTuple):
    """`spectra` has, for each monomial, the diagonal that its matrix becomes in the `basis`."""

    basis: Square
    log_determinant: float
    spectra: dict[Monomial, Vector]

    @jax.named_scope(TESTED)
    def log_density(self, scalars: dict[int, Array], residuals: Array) -> Array:
        variances = jnp.zeros(len(self.basis))
        for monomial, spectrum in self.spectra.items():
            for number, power in monomial:
                spectrum = spectrum * scalars[number].reshape(()) ** power
            variances += spectrum
        terms = (residuals @ self.basis.T) ** 2 / variances + jnp.log(2 * np.pi * variances)
        return self.log_determinant - terms.sum(axis=-1) / 2


def _diagonalised(matrices: dict[Monomial, Floats]) -> _Pencil | None:
    """Returns None unless the matrices are multiples of two at most, and keep their digits."""
    from scipy.linalg import eigh

    distinct, multiples = list[Square](), dict[Monomial, tuple[int, float]]()
    for monomial, matrix in matrices.items():
        if not matrix.any():
            continue
        unit = matrix / (size := matrix.diagonal().mean())
        if not (unit.diagonal() > 0).all() or not np.allclose(unit, unit.T, 0, 1e-14):
            return None
        same = (k for k, other in enumerate(distinct) if np.allclose(unit, other, 1e-14, 0))
        multiples[monomial] = (which := next(same, len(distinct))), size
        distinct[which:] = distinct[which:] or [unit]
    if not 0 < len(distinct) <= 2:
        return None
    ratios = distinct[0].diagonal() / distinct[-1].diagonal()
    if ratios.max() > _WIDEST_RATIO * ratios.min():
        return None
    basis = eigh(distinct[0], sum(distinct))[1].T
    turned = [basis @ unit @ basis.T for unit in distinct]
    if not all(np.allclose(one, np.diag(one.diagonal()), 0, _MOST_RESIDUAL) for one in turned):
        return None
    spectra = {key: size * turned[k].diagonal() for key, (k, size) in multiples.items()}
    return _Pencil(basis, np.linalg.slogdet(basis)[1], spectra)


def _is_cholesky(equation: Any) -> bool:
    """Whether this call is the library's own. A user's of the same name might add a jitter."""

    def code(call: Any) -> list[str]:
        return [*describe_value(call.params.get("jaxpr"))]

    if "cholesky" not in equation.params.get("name", ""):
        return False
    like = jax.ShapeDtypeStruct(equation.outvars[0].aval.shape, float)
    return any(code(equation) == code(jax.make_jaxpr(one)(like).eqns[-1]) for one in _FACTORISERS)


def _large_normals(jaxpr: Any) -> Iterator[tuple[int, Any]]:
    """Yield the number of each such equation, and its one covariance matrix."""
    makers = {id(result): equation for equation in jaxpr.eqns for result in equation.outvars}
    for number, equation in enumerate(jaxpr.eqns):
        if equation.params.get("name") == NORMAL:
            factor, maker = equation.invars[0].aval, makers.get(id(equation.invars[0]))
            large = factor.shape[-1] >= _LEAST_ROWS and factor.size == factor.shape[-1] ** 2
            if large and maker is not None and _is_cholesky(maker):
                yield number, maker.invars[0]


def _decomposed(program: Program, arguments: Sequence[Any], which: int) -> Decomposition:
    jaxpr, fixed = program.code.jaxpr, len(program.constants) + len(arguments[0])
    covariance = [*_large_normals(jaxpr)][which][1]
    return Decomposition(jaxpr, covariance, [*jaxpr.constvars, *jaxpr.invars][fixed:])


@compiled("least", static_argnums=2)
def _matrices(program: Program, arguments: Sequence[Any], which: int) -> Any:
    inputs = [*program.constants, *jax.tree.leaves(arguments)]
    terms = _decomposed(program, arguments, which).terms(inputs)
    return terms, is_out_of_range(program, *arguments)


def _with_one_pencil(
    program: Program, arguments: Sequence[Any], which: int
) -> tuple[Program, Sequence[bool]] | None:
    decomposition = _decomposed(program, arguments, which)
    terms, faulty = jax.device_get(_matrices(program, arguments, which))
    matrices = {key: matrix.reshape(matrix.shape[-2:]) for key, matrix in terms.items()}
    # An index that is out of range must stay in the code, for the check that names it.
    if faulty or (pencil := _diagonalised(matrices)) is None:
        return None
    number = [*_large_normals(program.code.jaxpr)][which][0]
    equation, scalars = program.code.jaxpr.eqns[number], decomposition.scalars

    def instead(residuals: Array, *values: Array) -> list[Array]:
        found = pencil.log_density(dict(zip(scalars, values, strict=True)), residuals)
        return [jnp.broadcast_to(found, equation.outvars[0].aval.shape)]

    reads = [equation.invars[1], *scalars.values()]
    changed = program.replacing(number, reads, instead, *arguments)
    return changed, decomposition.reads[len(program.constants) :]


def with_pencils(program: Program, *arguments: Any) -> tuple[Program, frozenset[int]]:
    """Return a program of the same results, and the places of the data that it has built in.

    The first argument is the list of data and hyperparameters. The others stand for the point.
    """
    built_in = set[int]()
    for which in reversed(range(len([*_large_normals(program.code.jaxpr)]))):
        with suppress(NotLinearError, ValueError), np.errstate(all="ignore"):  # not definite
            if found := _with_one_pencil(program, arguments, which):
                program = found[0]
                built_in.update(map(int, np.flatnonzero(found[1])))
    return program, frozenset(built_in)
