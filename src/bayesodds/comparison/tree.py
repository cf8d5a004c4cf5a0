"""A comparison's draws as an ArviZ DataTree."""

from typing import TYPE_CHECKING

import numpy as np

from bayesodds.comparison.odds import Odds
from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.summary import draw_count, flat_draws, mix, pool
from bayesodds.estimators.result import node_names, tree_of

if TYPE_CHECKING:
    from xarray import DataTree

INDEX = "model_index"


def shared_sites(odds: Odds) -> list[str]:
    """Return the sites that every possible model has, in one shape."""
    first, *others = (odds.evidence[name].draws for name in odds.mixture[0])
    return [
        site
        for site, values in first.items()
        if all(site in draws and draws[site].shape[2:] == values.shape[2:] for draws in others)
    ]


def joint_tree(odds: Odds, index: IndexChain | None) -> DataTree:
    """Return draws of the index and the shared sites together, and the sampler's own index."""
    weights, position = odds.mixture[0], odds.names.position
    parts = [flat_draws(odds.evidence[name]) for name in weights]
    sizes = [draw_count(draws) for draws in parts]
    owners, rows = mix([*weights.values()], sizes)
    mixed = {
        site: pool([p[site] for p in parts], owners, rows)[None] for site in shared_sites(odds)
    }
    groups = {odds.stage: mixed | {INDEX: np.array([position(n) for n in weights])[owners][None]}}
    if index is not None:
        groups["sampler"] = {
            INDEX: np.array([position(n) for n in index.names], np.int16)[index.draws]
        }
    tree = tree_of(groups)
    tree.attrs.update(
        models=list(map(str, odds.evidence)),
        prior=[odds.prior[name] for name in odds.evidence],
        probability=list(odds.probability.values()),
        reliable=int(odds.reliable),
    )
    return tree


def whole_tree(odds: Odds, index: IndexChain | None) -> DataTree:
    """Return the joint tree, with each model's own under `models`: of a formula, the averaged."""
    tree = joint_tree(odds, index)
    names = odds.evidence if odds.terms is None else odds.mixture[0]
    for node, name in zip(node_names(names), names, strict=True):
        tree[f"models/{node}"] = odds.evidence[name].as_tree()
    return tree
