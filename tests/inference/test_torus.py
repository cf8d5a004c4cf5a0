"""Angles, and the directions of a ridge among them."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from hypothesis import given
from hypothesis import strategies as st
from numpyro import factor, sample

from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.inference.modes import torus
from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.scope import computing


def mode_of(precision):
    unfactor = np.linalg.cholesky(precision).T
    return Mode(np.zeros(len(precision)), np.linalg.inv(unfactor), unfactor, 0.0, 0.0)


def test_only_what_is_periodic_and_matters_is_an_angle():
    def model():
        phase, half, unused = (sample(name, dist.Uniform(0, 2 * np.pi)) for name in "abc")
        sample("symmetric", dist.Beta(3, 3))
        sample("scale", dist.LogNormal())
        factor("data", jnp.cos(phase - 1) + jnp.cos(half / 2) + 0 * unused)

    with computing():
        target = build_target(bind(model, {}))
        assert torus.find_angles(target, mode_of(np.eye(5))).tolist() == [0]


@given(st.lists(st.integers(-4, 4), min_size=1, max_size=4))
def test_all_directions_but_one_leave_a_fixed_sum_alone(others):
    turns = np.array([1, *others])
    mode = mode_of(np.eye(len(turns)) + 1e4 * np.outer(turns, turns))
    directions = torus.ridge_directions(mode, np.arange(len(turns)))
    assert round(abs(np.linalg.det(directions))) == 1
    assert sorted(np.abs(directions @ turns)) == [0] * len(others) + [1]
