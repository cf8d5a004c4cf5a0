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

from bayesodds.model.dial import Dial, turned
from bayesodds.model.target import Target
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats, resample
from bayesodds.sensitivity.anchors import Anchor

PROBES = 8  # a cell


def redrawn(target: Target, dial: Dial) -> list[str]:
    """Return the latent sites whose priors move. With summed-out sites they cannot be told."""
    layout = target.layout
    if layout.discrete or not layout.can_draw_prior:
        return []
    return [site.name for site in layout.latents if dial.moving[layout.sites.index(site.name)]]


@compiled("full")
def _probe(target: Target, dial: Dial, rows: Any) -> tuple[Array, Array, Array]:
    sites = redrawn(target, dial)
    moved = np.isin(target.layout.by_coordinate("name"), sites)

    def probe(values: Mapping[str, Array], seed: Array, point: Array) -> tuple[Array, Array, Array]:
        drawn = target.forwards(turned(target, values).arguments, seed)[0]
        other = jnp.where(moved, drawn, point)
        terms = dict(zip(target.layout.sites, turned(dial.terms, values)(other), strict=True))
        rise = sum(term for site, term in terms.items() if site not in sites) - dial.log_joint(
            values, point
        )
        return other, dial.log_moving(values, other), rise

    return jax.vmap(probe)(*rows)


def probe_priors(
    target: Target,
    dial: Dial,
    values: Mapping[str, np.ndarray],
    anchors: list[Anchor],
    owners: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Return probes by (cell, probe), their moving terms, and the log share of Z each suggests.

    A cell's probes start from the points of the anchor that `owners` gives it.
    """
    moved = np.isin(target.layout.by_coordinate("name"), redrawn(target, dial))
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
        partial(_probe, target, dial), rows, min(target.batch, 1024)
    )
    shares = rises - np.array(volumes)[owners] - np.log(PROBES)
    return (
        probes.reshape(-1, PROBES, target.dim),
        heights.reshape(-1, PROBES),
        shares.reshape(-1, PROBES),
    )
