"""Fit a transport to the draws of Markov chains."""

import numpy as np

from bayesodds.inference.proposals.fit import fit_parts
from bayesodds.inference.proposals.protocol import Scored, pull, push
from bayesodds.inference.proposals.transport import Transport, assemble
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_PROBE_REACH = 1.8


def _fit(target: Target, for_globals: Scored, for_locals: Scored) -> Transport | None:
    parts = fit_parts(target.layout, for_globals, for_locals, worth=0.5)
    return None if parts is None else assemble(*parts)


def fit_to_chains(
    target: Target,
    points: Points,
    log_joint: Floats,
    scores: Points,
    previous: Transport | None,
    rng: np.random.Generator,
) -> Transport | None:
    """Fit to MCMC draws in time order, and to probes beyond them if there is a `previous` fit.

    Chains cannot enter a tail where the transport is wrong, so alone they would never mend it.
    """
    draws = Scored(points, scores, np.zeros(len(points)))
    if previous is None:
        return _fit(target, draws, draws)
    normals = rng.normal(size=(len(points) // 2, target.dim))
    widened = previous.global_normals(normals)  # a view
    narrowing = (_PROBE_REACH**2 - 1) * (widened**2).sum(axis=1) / 2
    widened *= _PROBE_REACH
    probes, log_proposal = push(previous, normals)
    heights, probe_scores = target.scores(probes)
    with np.errstate(invalid="ignore"):
        typical = np.median(log_joint - pull(previous, points)[1])
        log_weights = np.nan_to_num(
            heights - log_proposal - narrowing - typical, nan=-np.inf, posinf=-np.inf
        )
    probed = Scored(probes, probe_scores, np.minimum(log_weights, 0.0))
    # Interleaved, because the fit holds out the last of its draws.
    turns = np.argsort(np.concatenate([np.linspace(0, 1, len(part)) for part in (points, probes)]))
    both = Scored(*(np.concatenate(parts)[turns] for parts in zip(draws, probed, strict=True)))
    return _fit(target, draws, both)
