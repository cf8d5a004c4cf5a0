"""Settings for a process that the command line has to itself. They precede JAX's import."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import suppress

MAX_CACHE_BYTES = 500_000_000


def keep_compiled_code() -> None:
    """Point JAX's cache at the user's cache folder, unless they have chosen another."""
    from platformdirs import user_cache_path

    # JAX then compiles afresh, which is all that a full disk or a spoilt entry costs.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with suppress(OSError):
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            folder = user_cache_path("bayesodds", appauthor=False)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that will be run
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_CACHE_BYTES))


def prepare_process() -> None:
    if "jax" in sys.modules:  # a program of the user's called us, and the settings are theirs
        return
    keep_compiled_code()
    # Imports and tracing make millions of lasting objects, which are not worth searching so often.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
