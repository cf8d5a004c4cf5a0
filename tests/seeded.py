"""Importing this makes the property-based tests try the same examples in every run."""

from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# Hypothesis also draws numbers that it finds in the modules imported so far, and which those are
# depends on the tests that a worker ran before. No setting turns that off.
providers.is_local_module_file = lambda path: False
