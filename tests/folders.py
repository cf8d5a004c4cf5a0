"""Fixtures that keep tests and studies out of the user's folders."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def a_cache_for_subprocesses(tmp_path_factory):
    """The command line would otherwise fill the user's own."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.mktemp("compiled"))


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
