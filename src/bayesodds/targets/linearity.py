"""Which operands of a traced operation it only copies, or is linear in."""

from typing import Any

import numpy as np

# Each entry of the result is one entry of these operands, or of any if None.
COPYING: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(("concatenate", "pad", "rev", "slice", "split", "stack", "tile"), None),
    **dict.fromkeys(("transpose", "unstack"), None),
    **dict.fromkeys(("dynamic_slice", "gather"), (0,)),
    "dynamic_update_slice": (0, 1),
    "scatter": (0, 2),
}
_LINEAR = (
    *("add", "add_any", "broadcast_in_dim", "copy", "cumsum", "neg", "reduce_sum", "reshape"),
    *("squeeze", "sub"),
)


def linear_places(equation: Any) -> tuple[int, ...]:
    """Return the operands in which it is linear, all together, if the others are fixed.

    Of a copying or scattering operation, those are the ones that hold values, and not indices.
    """
    name, every = equation.primitive.name, (*range(len(equation.invars)),)
    if name in COPYING:
        return COPYING[name] or every
    if name == "convert_element_type":
        return every if equation.outvars[0].aval.dtype == np.float64 else ()
    others = {"div": (0,), "scatter-add": (0, 2), "select_n": every[1:], "triangular_solve": (1,)}
    return every if name in _LINEAR else others.get(name, ())
