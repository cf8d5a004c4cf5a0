"""A fixture that counts compilations."""

import jax
import pytest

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
