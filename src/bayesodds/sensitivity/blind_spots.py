"""Look for mass that a pool cannot see, where a cell's own prior is high and no anchor has points.

Weights say nothing of such places, as when a narrow prior peak moves with an axis. So posterior
points have the sites that the axes touch redrawn from the cell's prior, and are weighed there.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.frontends.numpyro.parametric_density import ParametricDensity, turned
from bayesodds.numerics.arrays import Point
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats, resample
from bayesodds.sensitivity.anchors import Anchor
from bayesodds.targets.target import Target

PROBES = 8  # a cell


def redrawn(target: Target, parametric: ParametricDensity) -> list[str]:
    """Return the latent sites whose priors move. With summed-out sites they cannot be told."""
    layout = target.layout
    if layout.discrete or not layout.can_draw_prior:
        return []
    return [
        site.name for site in layout.latents if parametric.moving[layout.sites.index(site.name)]
    ]


@compiled("full")
def _probe(target: Target, parametric: ParametricDensity, rows: Any) -> tuple[Array, Array, Array]:
    sites = redrawn(target, parametric)
    moved = np.isin(target.layout.by_coordinate("name"), sites)

    def probe(values: Mapping[str, Array], seed: Array, point: Point) -> tuple[Array, Array, Array]:
        drawn = target.forwards(turned(target, values).arguments, seed)[0]
        other = jnp.where(moved, drawn, point)
        terms = dict(zip(target.layout.sites, turned(parametric.terms, values)(other), strict=True))
        rise = sum(
            term for site, term in terms.items() if site not in sites
        ) - parametric.log_joint(values, point)
        return other, parametric.log_moving(values, other), rise

    return jax.vmap(probe)(*rows)


def probe_priors(
    target: Target,
    parametric: ParametricDensity,
    values: Mapping[str, np.ndarray],
    anchors: list[Anchor],
    owners: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Return probes by (cell, probe), their moving terms, and the log share of Z each suggests.

    A cell's probes start from the points of the anchor that `owners` gives it.
    """
    moved = np.isin(target.layout.by_coordinate("name"), redrawn(target, parametric))
    starts, volumes = [], []
    for anchor in anchors:
        points = np.concatenate(anchor.points)[resample(anchor.log_weights, 8 * PROBES, rng)]
        starts.append(points)
        volumes.append(np.log(np.sqrt(2 * np.pi * np.e) * points[:, moved].std(axis=0)).sum())
    owners = np.repeat(owners, PROBES)
    rows = (
        {name: np.repeat(column, PROBES) for name, column in values.items()},
        rng.integers(2**63, size=len(owners)),
        np.stack(starts)[owners, rng.integers(8 * PROBES, size=len(owners))],
    )
    probes, heights, rises = in_batches(
        partial(_probe, target, parametric), rows, min(target.written_batch, 1024)
    )
    shares = rises - np.array(volumes)[owners] - np.log(PROBES)
    return (
        probes.reshape(-1, PROBES, target.dim),
        heights.reshape(-1, PROBES),
        shares.reshape(-1, PROBES),
    )
