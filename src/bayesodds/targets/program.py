"""A traced function whose identity is its operations, not the Python object behind it.

Compiled code is cached by that identity. So a model that was redefined, wrapped in a new
lambda or given other numbers reuses its code, and one whose globals changed never does wrongly.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from bayesodds.targets.jaxprs import CUSTOM_DERIVATIVES, JAXPRS, inner_jaxprs, is_literal, opened
from bayesodds.targets.precision import in_float64, loses_digits

# Cost of one element, roughly in nanoseconds on a CPU core. The rest cost 0.3.
_COSTS = {"lgamma": 30.0, "digamma": 30.0, "igamma": 300.0, "pow": 15.0, "erf": 5.0, "erfc": 10.0}
_COSTS |= dict.fromkeys(("exp", "expm1", "log", "log1p", "logistic", "tanh", "gather"), 4.0)
_COSTS["pure_callback"] = 5e4  # a guess, for each half of a number that Python returns
# Operations for an n x n matrix, in units of n cubed.
_FACTORISATIONS = {"cholesky": 1, "triangular_solve": 1, "lu": 1, "qr": 4, "eigh": 20, "svd": 20}


def describe_value(value: Any) -> Iterator[str]:
    """Yield text that tells this value from any other."""
    if isinstance(value, JAXPRS):
        yield from describe_value(tuple(getattr(value, "consts", ())))
        yield from _describe(opened(value))
    elif hasattr(value, "random_bits"):  # a generator, whose functions print their addresses
        yield str(value.name)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from describe_value(item)
    elif hasattr(value, "__array__") and not isinstance(value, type):
        extended = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(value) if extended else value)
        yield f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
    else:
        yield repr(value)


def _describe(jaxpr: Any) -> Iterator[str]:
    """Yield everything that decides what a jaxpr computes. Its printed form omits constants."""
    numbers: dict[Any, int] = {}

    def define(variables: Any) -> Iterator[str]:
        for variable in variables:
            numbers[variable] = len(numbers)
            yield f"{getattr(variable.aval, 'dtype', '')}{getattr(variable.aval, 'shape', '')}"

    def use(variables: Any) -> Iterator[str]:
        for variable in variables:
            if is_literal(variable):
                yield from describe_value(variable.val)
            else:
                yield f"v{numbers[variable]}"

    yield from define([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from use(equation.invars)
        for name, value in equation.params.items():
            # The other parameters of those are derivative rules, made anew by every trace.
            if name == "call_jaxpr" or equation.primitive.name not in CUSTOM_DERIVATIVES:
                yield from describe_value(value)
        yield from define(equation.outvars)
    yield from use(jaxpr.outvars)


class Size(NamedTuple):
    """Of one call: rough nanoseconds, the largest array, and the largest matrix factorisation."""

    cost: float
    array: int
    factorisation: int


def measure(equations: Any) -> Size:
    cost, array, factorisation = 0.0, 1, 0
    for equation in equations:
        name = equation.primitive.name
        sizes = [math.prod(getattr(v.aval, "shape", ())) for v in equation.outvars]
        array = max([array, *sizes])
        inner = list(map(opened, inner_jaxprs(equation)))
        for part in (measure(jaxpr.eqns) for jaxpr in inner):
            cost += part.cost * equation.params.get("length", 1)
            array, factorisation = max(array, part.array), max(factorisation, part.factorisation)
        if name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            cost += 0.1 * sizes[0] * math.prod(equation.invars[0].aval.shape[i] for i in summed)
        elif name in _FACTORISATIONS:
            matrix = equation.invars[0].aval
            work = _FACTORISATIONS[name] * max(*sizes, matrix.size) * matrix.shape[-1]
            cost, factorisation = cost + 0.05 * work, max(factorisation, work)
        elif not inner:
            cost += _COSTS.get(name, 0.3) * sum(sizes)
    return Size(cost, array, factorisation)


def _needed_for(jaxpr: Any, outputs: Any) -> list[Any]:
    needed, live = {*map(id, outputs)}, []
    for equation in reversed(jaxpr.eqns):
        if not needed.isdisjoint(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
            live.append(equation)
    return live[::-1]


@dataclass(frozen=True)
class _Code:
    fingerprint: str
    outputs: Any
    jaxpr: Any = field(compare=False, repr=False)
    origin: Any = field(default=None, compare=False, repr=False)  # the program before a rewrite


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Program:
    """Traced code and the arrays it closed over. Under `jit` the arrays are arguments."""

    constants: list[Any]
    code: _Code = field(metadata={"static": True})
    narrow: bool = field(metadata={"static": True})  # some constant is a float32 NumPy array

    @classmethod
    def trace(cls, function: Callable[..., Any], *examples: Any) -> Program:
        """Trace `function` on arguments shaped like `examples`."""
        # A new lambda, because JAX would otherwise hand back a stale trace of `function`.
        closed, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
        narrow = any(not isinstance(c, jax.Array) and c.dtype == np.float32 for c in closed.consts)
        if any(map(loses_digits, closed.jaxpr.eqns)):
            closed = jax.make_jaxpr(partial(in_float64, closed))(*jax.tree.leaves(examples))
        fingerprint = hashlib.sha256("|".join(_describe(closed.jaxpr)).encode()).hexdigest()
        jaxpr: Any = closed.jaxpr
        if getattr(jaxpr, "consts", None):  # they are passed as arguments instead
            jaxpr = jaxpr.with_consts([])
        code = _Code(fingerprint, jax.tree.structure(shapes), jaxpr)
        # Copies, or the user's own 32-bit code would later be handed our 64-bit constants.
        constants = [c if isinstance(c, jax.Array) else np.array(c) for c in closed.consts]
        return cls(jax.device_put(constants), code, narrow)

    def _run(self, jaxpr: Any, arguments: Any) -> Any:
        inputs, cut = [*self.constants, *jax.tree.leaves(arguments)], len(jaxpr.constvars)
        return jax.core.eval_jaxpr(jaxpr, inputs[:cut], *inputs[cut:])

    def __call__(self, *arguments: Any) -> Any:
        return jax.tree.unflatten(self.code.outputs, self._run(self.code.jaxpr, arguments))

    @property
    def _outputs(self) -> Any:
        return jax.tree.unflatten(self.code.outputs, self.code.jaxpr.outvars)

    @property
    def shapes(self) -> Any:
        """Of the results."""
        return jax.tree.map(
            lambda result: jax.ShapeDtypeStruct(result.aval.shape, result.aval.dtype), self._outputs
        )

    def _piece(self, equations: list[Any], outputs: list[Any], given: Sequence[Any] = ()) -> Any:
        """Return code that has only these equations, and takes the `given` values as well."""
        jaxpr = self.code.jaxpr
        unnamed = jaxpr.debug_info._replace(arg_names=None, result_paths=None)
        inputs = [*jaxpr.invars, *given]
        return jaxpr.replace(eqns=equations, invars=inputs, outvars=outputs, debug_info=unnamed)

    def part(self, pick: Callable[[Any], Any], *arguments: Any) -> Any:
        """Return `pick(self(*arguments))`, without the time to trace what that does not need."""
        outputs, structure = jax.tree.flatten(pick(self._outputs))
        needed = self._piece(_needed_for(self.code.jaxpr, outputs), outputs)
        return jax.tree.unflatten(structure, self._run(needed, arguments))

    def _handed_on(self, early: list[Any], late: list[Any]) -> list[Any]:
        """Return what the early equations make that the late ones or the results need."""
        read = {*map(id, self.code.jaxpr.outvars), *(id(v) for one in late for v in one.invars)}
        return [v for one in early for v in one.outvars if id(v) in read]

    def in_two_steps(
        self, pick: Callable[[Any], Any], *arguments: Any
    ) -> tuple[Any, Callable[[], Any]]:
        """Return that part, and a function that does the remaining work and returns all results."""
        jaxpr, (picked, structure) = self.code.jaxpr, jax.tree.flatten(pick(self._outputs))
        early = _needed_for(jaxpr, picked)
        done = {*map(id, early)}
        late = [one for one in _needed_for(jaxpr, jaxpr.outvars) if id(one) not in done]
        passed = self._handed_on(early, late)
        values = self._run(self._piece(early, [*picked, *passed]), arguments)

        def finish() -> Any:
            rest = self._piece(late, jaxpr.outvars, passed)
            results = self._run(rest, (arguments, values[len(picked) :]))
            return jax.tree.unflatten(self.code.outputs, results)

        return jax.tree.unflatten(structure, values[: len(picked)]), finish

    def replacing(
        self, number: int, reads: list[Any], function: Callable[..., Any], *examples: Any
    ) -> Program:
        """Return the program with `function` of the variables `reads` in place of one equation."""
        jaxpr = self.code.jaxpr
        early, late = jaxpr.eqns[:number], jaxpr.eqns[number + 1 :]
        passed = self._handed_on(early, late)

        def changed(*arguments: Any) -> Any:
            values = self._run(self._piece(early, [*reads, *passed]), arguments)
            rest = self._piece(late, jaxpr.outvars, [*passed, *jaxpr.eqns[number].outvars])
            given = arguments, values[len(reads) :], function(*values[: len(reads)])
            return jax.tree.unflatten(self.code.outputs, self._run(rest, given))

        new = Program.trace(changed, *examples)
        return Program(new.constants, replace(new.code, origin=self.as_written), self.narrow)

    @property
    def as_written(self) -> Program:
        return self.code.origin or self

    def measure(self) -> Size:
        """Work that no output needs is left out, as the compiler drops it too."""
        return measure(_needed_for(self.code.jaxpr, self.code.jaxpr.outvars))

    def reach(
        self, positions: Iterable[int], or_constants: bool = False
    ) -> tuple[tuple[bool, ...], Size]:
        """Return which outputs depend on these leaves of the arguments, and that work's size."""
        jaxpr, count = self.code.jaxpr, len(self.constants)
        inputs = [*jaxpr.constvars, *jaxpr.invars]
        reached, equations = {id(inputs[count + position]) for position in positions}, []
        if or_constants:  # a single number is no likelier to be data than a literal is
            reached.update(id(variable) for variable in inputs[:count] if variable.aval.size > 1)
        for equation in jaxpr.eqns:
            if any(id(variable) in reached for variable in equation.invars):
                reached.update(map(id, equation.outvars))
                equations.append(equation)
        return tuple(id(variable) in reached for variable in jaxpr.outvars), measure(equations)
