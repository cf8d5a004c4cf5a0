"""Every use of a name that NumPyro or JAX keeps private. Importing this is free of both.

tests/test_internals.py fails if one of them moves, or if such a name turns up in another file.
"""

import inspect
import sys
from copy import copy
from typing import Any

Site = dict[str, Any]


def scan_step(site: Site) -> Any:
    """Return the index of the step of a scan at which this site runs, or None outside one."""
    return site["infer"].get("_scan_current_index")


def is_after_control_flow(site: Site) -> bool:
    """Whether a scan or cond has run this site already, and now only reports it."""
    return bool(site.get("_control_flow_done"))


def own_name(site: Site) -> str:
    """Return the name without the prefix that NumPyro adds in the first steps of a scan."""
    return str(site["name"]).replace("_PREV_", "")


def is_reversed_scan(message: Site) -> bool:
    if message["type"] != "control_flow":
        return False
    given = inspect.signature(message["fn"]).bind_partial(*message["args"]).arguments
    return bool(given.get("reverse"))


def substitute_within(message: Site, function: Any) -> None:
    """Have a scan or cond call `function` on each site of its body."""
    message["kwargs"]["substitute_stack"].append(("substitute", function))


def handlers_within(handler: Any) -> list[Any]:
    """Return the effect handlers that were entered after this one, outermost first."""
    from numpyro.primitives import _PYRO_STACK

    return list(_PYRO_STACK[_PYRO_STACK.index(handler) + 1 :])


def with_validation(distribution: Any) -> Any:
    """Undo `validate_args=False` on a copy."""
    if vars(distribution).get("_validate_args") is False:
        vars(distribution := copy(distribution))["_validate_args"] = True
    return distribution


def mask_of(masked: Any) -> Any:
    return masked._mask


def is_valid_sample(distribution: Any, value: Any) -> Any:
    """Unlike its support, this knows which values a censored distribution takes."""
    return distribution._validate_sample(value)


def log_gates(hurdle: Any) -> tuple[Any, Any]:
    """Return the log probabilities of a zero, and of the other part."""
    return hurdle._log_gate(), hurdle._log_one_minus_gate()


def as_asymmetric_laplace(quantile_form: Any) -> Any:
    return quantile_form._ald


def attributes_of(part: Any) -> list[Any]:
    """Return what a distribution or transform holds, but not its link back from an inverse."""
    return [value for name, value in vars(part).items() if name != "_inv"]


def is_call_of_where(equation: Any) -> bool:
    return bool(equation.params.get("name") == "_where")


def is_call_of_one_hot(equation: Any) -> bool:
    return bool(equation.params.get("name") == "_one_hot")


def jax_has_started() -> bool:
    """Whether JAX has a backend, and so threads of its own. Asking JAX would start one."""
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))
