"""A target made of plain JAX functions: x ~ N(0, 1) and y ~ N(x, 1), in three dimensions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from scipy import stats

from bayesodds.inference.importance_sampling import adapt, sample
from bayesodds.inference.modes.multistart import find_modes
from bayesodds.inference.modes.starts import find_starts
from bayesodds.inference.one_target import ONLY, OneTarget
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.proposals.transport import gaussian
from bayesodds.numerics.scope import computing
from bayesodds.targets.centring import PriorShape
from bayesodds.targets.density import Density
from bayesodds.targets.layout import Latent, Layout
from bayesodds.targets.program import Program
from bayesodds.targets.target import Target

Y = np.array([0.5, -1.0, 2.0])
X = Latent("x", (3,), (3,), False, np.inf, False, False, True)
LAYOUT = Layout((X,), (), ("x", "y"), (), (("y", (3,)),), (), False, False, 0, True, False)


def density(arguments, _, x):
    prior, likelihood = norm.logpdf(x).sum(), norm.logpdf(arguments[0], x).sum()
    shape = PriorShape(jnp.zeros(3), jnp.ones(3), jnp.zeros(3))
    return Density(
        prior + likelihood, prior, likelihood, jnp.zeros(()), {"x": x}, shape, prior[None]
    )


def plain_target():
    forwards = Program.trace(
        lambda _, seed: (jax.random.normal(jax.random.key(seed), (3,)), {}), [Y], np.int64(0)
    )
    return Target.trace(density, forwards, LAYOUT, [Y], ("y",))


def log_z(y):
    return stats.norm.logpdf(y, 0, 2**0.5).sum(axis=-1)


if __name__ == "__main__":
    with computing():
        target, rng = plain_target(), np.random.default_rng(0)
        (mode,) = find_modes(target, find_starts(target, rng)).found
        batch = OneTarget(
            target, Mixture((gaussian(LAYOUT, mode.centre, mode.factor),)), 1, rng, target.cost
        )
        found = sample(batch, adapt(batch, ONLY, len), lambda _: 0.01, 1e6, len)[0]
    sound = not found.failures and abs(found.log_z - log_z(Y)) < 4 * found.error < 0.01
    print("right" if sound else found)
