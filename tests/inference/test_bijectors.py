"""The changes of coordinates that act on each coordinate alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesodds.inference.coordinates.bound_bijector import BoundBijector
from bayesodds.inference.coordinates.tail_bijector import TailBijector
from bayesodds.numerics.scope import computing

KNEES, SHARPNESS = np.array([-3.0, 0.0, 2.0]), np.array([400.0, 1.0, 15.0])
BIJECTORS = {
    "lower bound": BoundBijector(1, KNEES, SHARPNESS),
    "upper bound": BoundBijector(-1, KNEES, SHARPNESS),
    "tails": TailBijector(SHARPNESS > 1, KNEES, SHARPNESS),
}


@pytest.mark.parametrize("name", BIJECTORS)
@given(st.lists(st.floats(-600, 600), min_size=3, max_size=3))
def test_a_bijector_is_undone_and_has_its_own_slopes(name, old):
    bijector = BIJECTORS[name]
    new = bijector.inverse(np.array(old))
    np.testing.assert_allclose(bijector.forward(new), old, atol=1e-9)
    with computing("cpu"):
        slopes = np.array(jax.jvp(bijector.forward, (jnp.asarray(new),), (jnp.ones(3),))[1])
    np.testing.assert_allclose(bijector.log_slopes(new), np.log(slopes), atol=1e-9)
    assert new[1] == pytest.approx(old[1], abs=1e-9)


def test_near_a_bound_the_new_coordinate_is_the_distance_to_it():
    distances = np.array([0.02, 0.04, 0.06])
    bijector = BoundBijector(1, np.zeros(3), np.full(3, 1000.0))
    np.testing.assert_allclose(bijector.inverse(np.log(distances)), distances, rtol=0.03)
