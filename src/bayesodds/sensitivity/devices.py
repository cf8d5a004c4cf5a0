"""Spread cells over the local devices, and tiles of cells over hosts."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bayesodds.numerics.scope import find_device


def local_devices() -> list[jax.Device]:
    """Return this process's devices of the kind in use."""
    return jax.local_devices(backend=find_device("auto").platform)


def padded(count: int) -> int:
    """Return the least number from `count` up that the local devices can share equally."""
    return count + -count % len(local_devices())


def sharded(rows: Any) -> Any:
    """Return arrays whose first axis is split among the local devices."""
    devices = local_devices()
    if len(devices) == 1:
        return rows
    return jax.device_put(
        rows, NamedSharding(Mesh(np.array(devices), "cells"), PartitionSpec("cells"))
    )


def from_all_hosts(values: np.ndarray) -> list[np.ndarray]:
    """Return every host's array. All must call this in step, with arrays of one shape."""
    if jax.process_count() == 1:
        return [values]
    return list(multihost_utils.process_allgather(values))
