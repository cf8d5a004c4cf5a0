"""Fixtures that keep tests and studies out of the user's folders, and out of each other's way."""

import os

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session", autouse=True)
def a_shared_cache(tmp_path_factory, worker_id):
    """Of compiled code, for this run's workers. The command line would fill the user's own."""
    own = tmp_path_factory.getbasetemp()
    folder = str((own if worker_id == "master" else own.parent) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    compilation_cache.reset_cache()


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """With a worker on each core, spinning threads slow the tests' own algebra a hundredfold."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
