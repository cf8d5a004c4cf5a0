"""Catch an index that is out of range, which JAX silently clamps, wraps round or drops.

Groups counted from 1 give such an index, and so does the -1 that pandas gives a missing label.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds import internals
from bayesodds.errors import ModelError
from bayesodds.numerics.compiling import compiled
from bayesodds.targets.jaxprs import (
    REARRANGING,
    Rewriter,
    as_traced,
    equations,
    follow,
    inner_jaxprs,
    is_literal,
    opened,
)
from bayesodds.targets.program import Program
from bayesodds.targets.rounding import TESTED, UNTESTED

_INDEXING = ("gather", "dynamic_slice", "scatter", "dynamic_update_slice")
_FAR = np.int64(2**62)


class _Lookup(NamedTuple):
    """The equation's input number `place` is an index into `size` entries."""

    equation: Any
    place: int
    size: int
    drops: bool  # an index past the end is left out, and not clamped
    wraps: bool  # a negative index counts from the end
    of_labels: bool = False  # the index is an array of the user's, at most shifted or selected from


class _Ranges(NamedTuple):
    """Each has an entry for each lookup."""

    least: Any
    greatest: Any
    size: Any
    faulty: Any


def _wrapping(equation: Any, made_by: dict[int, Any]) -> tuple[int, int] | None:
    """Recognise where(index < 0, index + size, index), with which JAX begins every lookup."""
    wrapped = internals.is_call_of_where(equation)
    if not (wrapped or equation.primitive.name == "select_n") or len(equation.invars) != 3:
        return None
    place = 2 if wrapped else 1
    test, index, shifted = (equation.invars[k] for k in (0, place, 3 - place))
    adding, testing = made_by.get(id(shifted)), made_by.get(id(test))
    # For a NumPy index the test has been done already.
    if adding is None or (wrapped if testing is None else testing.primitive.name != "lt"):
        return None
    if adding.primitive.name != "add" or index.aval.dtype.kind != "i":
        return None
    first, size = adding.invars
    same = first is index or (is_literal(first) and is_literal(index) and first.val == index.val)
    return (place, int(size.val)) if same and is_literal(size) else None


def _is_deliberate(reader: Any) -> bool:
    """Whether the user has said what to do out of bounds. Under vmap JAX clips by itself."""
    if reader.primitive.name != "gather":
        return False
    mode, fill = reader.params["mode"], reader.params["fill_value"]
    if mode == jax.lax.GatherScatterMode.CLIP:
        return bool(reader.params["dimension_numbers"].collapsed_slice_dims)
    return fill is not None and bool(abs(float(fill)) < 2**31)


def _lookups_in(jaxpr: Any) -> list[_Lookup]:
    made_by = {id(v): equation for equation in opened(jaxpr).eqns for v in equation.outvars}
    users, found = dict[int, Any](), []
    for equation in reversed(opened(jaxpr).eqns):
        name, scopes = equation.primitive.name, str(equation.source_info.name_stack)
        user = next((users[id(v)] for v in equation.outvars if id(v) in users), None)
        if name.startswith(_INDEXING):
            users |= {id(v): equation for v in equation.invars[1:]}
        elif name in REARRANGING and user is not None:
            users |= {id(v): user for v in equation.invars}
        if user is not None and (wrapping := _wrapping(equation, made_by)):
            drops = user.primitive.name.startswith("scatter")
            found += [_Lookup(equation, *wrapping, drops, True)] * (not _is_deliberate(user))
        elif name.startswith("scatter") and equation.invars[1].aval.shape[-1:] == (1,):
            (axis,) = equation.params["dimension_numbers"].scatter_dims_to_operand_dims
            found.append(_Lookup(equation, 1, equation.invars[0].aval.shape[axis], True, False))
        elif internals.is_call_of_one_hot(equation) and equation.invars[0].aval.size:
            size = equation.outvars[0].aval.size // equation.invars[0].aval.size
            found.append(_Lookup(equation, 0, size, True, False))
        # A distribution's own lookups are covered by the check of its support.
        elif name in ("scan", "while") or scopes.rfind(TESTED) <= scopes.rfind(UNTESTED):
            found += [one for inner in inner_jaxprs(equation) for one in _lookups_in(inner)]
    return found


def _lookups(code: Any) -> tuple[_Lookup, ...]:
    found, labelled = {id(one.equation): one for one in _lookups_in(code.jaxpr)}, set[int]()
    # A lookup that is a call shows only through the equations within it.
    owners = {
        id(inner): key
        for key, one in found.items()
        for jaxpr in inner_jaxprs(one.equation)
        for inner in equations(jaxpr)
    }

    def keeps_labels(equation: Any, marks: list[bool]) -> bool:
        name = equation.primitive.name
        if not name.startswith("scatter") or marks[1]:
            labelled.add(owners.get(id(equation), id(equation)))
        if name in ("add", "sub", "max"):
            return marks[0] and is_literal(equation.invars[1])
        if name in ("gather", "dynamic_slice"):
            return marks[0]
        return name in (*REARRANGING, "select_n")

    inputs = [*code.jaxpr.constvars, *code.jaxpr.invars]
    arrays = [v.aval.ndim > 0 and getattr(v.aval.dtype, "kind", "") in "iuf" for v in inputs]
    follow(code.jaxpr, arrays, keeps_labels)
    lookups = (one._replace(of_labels=key in labelled) for key, one in found.items())
    # JAX's own functions drop computed indices on purpose.
    return tuple(one for one in lookups if one.of_labels or not one.drops)


def _run(program: Program, arguments: Any, redirected: Any = None) -> tuple[Any, _Ranges]:
    """Return the program's results, and the range of each lookup's indices.

    The lookups that are `redirected` get another entry in place of one that is out of range.
    """
    lookups = _lookups(program.code)
    numbers = {id(one.equation): number for number, one in enumerate(lookups)}

    def rule(equation: Any, inputs: list[Any], seen: Any) -> tuple[Sequence[Any], Any]:
        if (number := numbers.get(id(equation))) is None:
            return as_traced(equation, inputs), seen
        lookup, (least, greatest) = lookups[number], seen[number]
        index = jnp.asarray(inputs[lookup.place])
        least = jnp.minimum(least, index.astype(int).min(initial=_FAR))
        greatest = jnp.maximum(greatest, index.astype(int).max(initial=-_FAR))
        if redirected is not None:
            bad = redirected[number] & ((index < 0) | (index >= lookup.size))
            inputs[lookup.place] = jnp.where(bad, jnp.zeros_like(index), index)
            if lookup.wraps:  # its first input says which indices are negative
                inputs[0] = inputs[0] & ~bad
        return as_traced(equation, inputs), seen | {number: (least, greatest)}

    def enters(equation: Any) -> bool:
        inner = (one for jaxpr in inner_jaxprs(equation) for one in equations(jaxpr))
        return any(id(one) in numbers for one in inner)

    inputs = [*program.constants, *jax.tree.leaves(arguments)]
    nothing = dict.fromkeys(range(len(lookups)), (_FAR, -_FAR))
    flat, seen = Rewriter(rule, enters).run(program.code.jaxpr, inputs, nothing)
    least, greatest = jnp.array([*seen.values()]).T
    size, drops, wraps, of_labels = map(np.array, [*zip(*lookups, strict=True)][2:])
    # Dropping the last label is a usual way to code a reference group. Then label 0 is in use.
    faulty = ((greatest >= size) & (~drops | (least > 0))) | ((least < 0) & wraps & of_labels)
    return jax.tree.unflatten(program.code.outputs, flat), _Ranges(least, greatest, size, faulty)


def is_out_of_range(program: Program, *arguments: Any) -> Array:
    """Whether any index is out of range, even in a masked row. It can be traced."""
    if not _lookups(program.code):
        return jnp.asarray(False)
    return _run(program, arguments)[1].faulty.any()


@compiled("least")
def _ranges(program: Program, arguments: tuple[Any, ...]) -> _Ranges:
    return _run(program, arguments)[1]


@compiled("least")
def _matters(program: Program, arguments: tuple[Any, ...]) -> Array:
    """Whether other entries in place of those out of range change the result."""
    ranges = _run(program, arguments)[1]

    def result(redirect: Array) -> Any:
        found = _run(program, arguments, redirect & ranges.faulty)[0]
        return getattr(found, "log_joint", found)

    both = jax.tree.leaves(jax.lax.map(result, np.array([False, True])))
    same = jnp.array([jnp.array_equal(a, b, equal_nan=True) for a, b in both]).all()
    return ~same | (ranges.faulty & (ranges.size == 1)).any()


def check_indices(program: Program, *arguments: Any) -> None:
    """Refuse a model whose result depends on an index that is out of range at these arguments."""
    if not _lookups(program.code):
        return
    least, greatest, size, faulty = jax.device_get(_ranges(program, arguments))
    if not faulty.any() or not _matters(program, arguments):
        return
    for k in np.flatnonzero(faulty & (greatest >= size)):
        raise ModelError(
            f"The model looks up index {greatest[k]} in an array of {size[k]} entries. "
            "Indices such as group numbers count from 0."
        )
    k = faulty.argmax()
    raise ModelError(
        f"An array of indices holds {least[k]}, which picks from the end of {size[k]} entries. "
        "Pandas gives a missing label -1: drop or mask those rows. If counting from the end is "
        f"meant, write index % {size[k]}."
    )
