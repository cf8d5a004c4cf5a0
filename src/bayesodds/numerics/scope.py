"""The scope in which all computing happens: float64, on one chosen device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import jax
from threadpoolctl import ThreadpoolController

from bayesodds.errors import InputError, suggest
from bayesodds.numerics.interruptions import interruptible
from bayesodds.numerics.turns import taking_turns
from bayesodds.options import DEVICES


def find_device(name: str) -> jax.Device:
    """Return the first device of that kind; `auto` is JAX's current default."""
    if name not in DEVICES:
        raise InputError(f"Unknown device {name!r}. {suggest(name, DEVICES)}")
    if name == "auto":
        default = jax.config.jax_default_device
        return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]
    try:
        return jax.local_devices(backend=name)[0]
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {name} device. Install a JAX build for it, or use device 'auto'."
        ) from error


def on_a_cpu() -> bool:
    return find_device("auto").platform == "cpu"


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def computing(device: str = "auto") -> Iterator[None]:
    """Compute in float64 on `device`, and restore every setting afterwards."""
    with ExitStack() as stack:
        stack.enter_context(taking_turns())
        stack.enter_context(interruptible())
        stack.enter_context(jax.enable_x64(True))
        stack.enter_context(jax.default_device(find_device(device)))
        # Idle BLAS threads spin and fight XLA's for the cores.
        stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield
