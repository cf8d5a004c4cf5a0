import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, duration, **details: (
        _compiled.append(details) if "backend_compile" in event else None
    )
)


@pytest.fixture
def compiled():
    """The programs that XLA has compiled since the list was last cleared."""
    _compiled.clear()
    return _compiled


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
