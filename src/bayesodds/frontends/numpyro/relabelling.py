"""Label switching: find a model's symmetry, and fold its K! equal modes into one.

Let w(x) be the chance that a noisy sort of one key a component leaves them in their order. Over
the K! relabellings of x it sums to 1. So a symmetric density times K! w has the same integral.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.numerics.arrays import Point, Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.density import Density
from bayesodds.targets.program import Program
from bayesodds.targets.target import Target

MAX_COMPONENTS = 32
_MOST_TRIED = 256  # choices of axes, for one number of components
_OWN_STREAM = 2**31 - 1  # small numbers would repeat the keys that the sites get
Axis = tuple[str, int]  # a site, and an axis of its value


@dataclass(frozen=True)
class Symmetry:
    """The density is unchanged if the `count` entries of all these axes are permuted alike."""

    count: int
    axes: tuple[Axis, ...]
    flatten: TracedFunction  # from the latents' values to a point

    def permuted(self, values: dict[str, Any], order: Any, xp: Any = np) -> dict[str, Any]:
        """Permute one draw by one order, or rows of draws by rows of orders."""
        values = dict(values)
        for site, axis in self.axes:
            value = xp.moveaxis(values[site], axis, -1)
            picks = order.reshape(*order.shape[:-1], *[1] * (value.ndim - order.ndim), -1)
            values[site] = xp.moveaxis(xp.take_along_axis(value, picks, -1), -1, axis)
        return values

    def relabelled(self, values: dict[str, Floats], orders: np.ndarray) -> Floats:
        """Return the points for rows of latent values, each permuted by its own order."""
        return self.flatten.rows(self.permuted(values, orders))


def _log_densities(target: Target, points: Points) -> Floats:
    """Return the prior's and the likelihood's, of the model's own parameters."""
    log_prior, log_likelihood, log_jacobian = target.log_parts(points)
    with np.errstate(invalid="ignore"):
        return np.stack([log_prior - log_jacobian, log_likelihood])


def candidate_axes(target: Target) -> dict[int, list[Axis]]:
    by_count: dict[int, list[Axis]] = {}
    for latent in target.layout.latents:
        for axis, count in enumerate(latent.shape, start=-len(latent.shape)):
            if 2 <= count <= MAX_COMPONENTS:
                by_count.setdefault(count, []).append((latent.name, axis))
    return by_count


def find_symmetry(target: Target, flatten: TracedFunction, points: Points) -> Symmetry | None:
    """Test at these points a swap and a rotation of the labels, which generate all the rest."""
    values, expected = target.constrain(points, latents_only=True), _log_densities(target, points)
    for count, axes in sorted(candidate_axes(target).items(), reverse=True):
        choices = (c for size in range(len(axes), 0, -1) for c in combinations(axes, size))
        for chosen in islice(choices, _MOST_TRIED):
            symmetry = Symmetry(count, chosen, flatten)
            orders = np.array([1, 0, *range(2, count)]), np.roll(np.arange(count), 1)
            moved = (symmetry.relabelled(values, np.tile(o, (len(points), 1))) for o in orders)
            if all(np.allclose(_log_densities(target, p), expected, 1e-10, 1e-7) for p in moved):
                return symmetry
    return None


def _choose_key(symmetry: Symmetry, draws: dict[str, Floats]) -> tuple[Axis, int, float] | None:
    """Return the entry that parts the components best in draws from one mode, and its spread."""
    keys, sites = [], [site for site, _ in symmetry.axes]
    for site, axis in symmetry.axes:
        if sites.count(site) > 1:  # a transition matrix has no one row a component
            continue
        rows = np.moveaxis(draws[site], axis, 1).reshape(len(draws[site]), symmetry.count, -1)
        low, middle, high = np.quantile(rows, [0.16, 0.5, 0.84], axis=0)
        spreads = np.median(high - low, axis=0) / 2 + 1e-300
        gaps = np.diff(np.sort(middle, axis=0), axis=0) / spreads
        entry = int((merits := np.log1p(np.minimum(gaps, 20)).sum(axis=0)).argmax())
        keys.append((merits[entry], (site, axis), entry, float(spreads[entry])))
    return max(keys)[1:] if keys else None


def log_chance_of_order(scores: Array) -> Array:
    """Plackett and Luce's. Rounding could make a huge score exceed its own sum, and so add mass."""
    return jnp.minimum(scores - jax.lax.cumlogsumexp(scores), 0.0).sum()


def fold(target: Target, symmetry: Symmetry, near_mode: Points) -> Target | None:
    """Return a target of the same Z whose components are, softly, in order."""
    if (key := _choose_key(symmetry, target.constrain(near_mode, latents_only=True))) is None:
        return None
    (site, axis), entry, spread = key
    sharpness, latents = jnp.asarray([2 / spread]), [one.name for one in target.layout.latents]

    def scores(values: dict[str, Array]) -> Array:
        return sharpness * jnp.moveaxis(values[site], axis, 0).reshape(symmetry.count, -1)[:, entry]

    def tilted(density: Callable[[Point], Density], point: Point) -> Density:
        found = density(point)
        tilt = math.lgamma(symmetry.count + 1) + log_chance_of_order(scores(found.values))
        return found._replace(log_joint=found.log_joint + tilt, log_prior=found.log_prior + tilt)

    def forwards(arguments: list[Any], seed: Array) -> tuple[Array, Any]:
        point, findings = target.forwards(arguments, seed)
        values = target.density(arguments, target.centring, point).values
        noise = jax.random.gumbel(
            jax.random.fold_in(jax.random.key(seed), _OWN_STREAM), (symmetry.count,)
        )
        order = jnp.argsort(scores(values) + noise)
        values = symmetry.permuted({name: values[name] for name in latents}, order, jnp)
        return symmetry.flatten(values), findings

    return replace(
        target.wrapped(tilted),
        forwards=Program.trace(forwards, target.arguments, np.int64(0)),
        audit=None,
    )
