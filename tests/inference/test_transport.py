"""The proposal's density must be exact whatever its parameters, or every estimate is biased."""

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import centred, eight_schools

from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.inference.proposals.features import features_of
from bayesodds.inference.proposals.transport import assemble, gaussian
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Reservoir


@jax.jit
def round_trip(transport, z):
    point, log_jacobian = transport.forward(z)
    return log_jacobian, jax.jacfwd(lambda z: transport.forward(z)[0])(z), *transport.inverse(point)


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_the_inverse_and_the_jacobian_match_the_map(seed):
    rng = np.random.default_rng(seed)
    with computing():
        layout = build_target(bind(centred, eight_schools(centred).data)).layout
        plain = gaussian(layout, rng.normal(size=10), rng.normal(size=(10, 10)))

        def bend(part):
            changed = jax.tree.map(lambda array: array + rng.normal(0, 0.1, array.shape), part)
            return changed._replace(factor=part.factor, unfactor=part.unfactor)

        bent = bend(plain.globals)
        for coefficients in (bent.mean, bent.log_scale):
            coefficients *= features_of(2).last[: len(coefficients), None] < np.arange(2)
        transport = assemble(rng.permutation(10), bent, bend(plain.locals)).with_heavy_tails()
        z = rng.normal(0, 1.3, 10)
        log_jacobian, jacobian, back, back_log_jacobian = jax.device_get(round_trip(transport, z))
    np.testing.assert_allclose(back, z, atol=1e-7)
    np.testing.assert_allclose(
        [log_jacobian, back_log_jacobian], np.linalg.slogdet(jacobian)[1], atol=1e-6
    )


def test_a_reservoir_weighs_batches_by_their_mass():
    reservoir = Reservoir(20_000, 1, np.random.default_rng(0))
    for value, weight in enumerate([1.0, 6.0, 3.0]):
        reservoir.add(np.full((10, 1), value), np.full(10, np.log(weight) - 2000))
    shares = np.bincount(reservoir.points[:, 0].astype(int)) / 20_000
    np.testing.assert_allclose(shares, [0.1, 0.6, 0.3], atol=0.015)
