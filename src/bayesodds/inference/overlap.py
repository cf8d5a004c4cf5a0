"""The overlap between posterior and proposal draws: Meng and Wong's optimal bridge.

The posterior is warped into the transport's normal coordinates, and averaged there with its
mirror image (Meng and Schilling's Warp-III), which removes what skewness is left.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from bayesodds.inference.diagnostics import chain_error, chain_size, replicate_error
from bayesodds.inference.mixture import log_ratio
from bayesodds.inference.sobol import REPLICATES
from bayesodds.inference.transport import Transport
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats, log_mean_exp, normalise

_MOST_MISMATCH = 5.0  # standard errors


def _one_side(target: Target, transport: Transport, normals: Floats) -> Floats:
    points, log_proposal = transport.push(normals)
    return log_ratio(target.log_joints(points), log_proposal)


def proposal_ratios(target: Target, transport: Transport, normals: Floats) -> Floats:
    """Return log(warped posterior / proposal) for normals shaped (replicate, draw, dim)."""
    flat = normals.reshape(-1, target.dim)
    both = np.logaddexp(_one_side(target, transport, flat), _one_side(target, transport, -flat))
    return both.reshape(normals.shape[:2]) - np.log(2)


def posterior_ratios(target: Target, transport: Transport, points: Floats) -> Floats:
    """Return the same ratio for posterior points shaped (chain, draw, dim)."""
    flat = points.reshape(-1, target.dim)
    normals, log_proposal = transport.pull(flat)
    both = np.logaddexp(target.log_joints(flat) - log_proposal, _one_side(target, transport, -normals))
    return np.nan_to_num(both.reshape(points.shape[:2]) - np.log(2), nan=-1e100, posinf=1e100, neginf=-1e100)


@dataclass(frozen=True)
class Bridge:
    """The estimate, each side's share of its error, and how far the sides contradict each other."""

    log_z: float
    posterior_error: float
    proposal_error: float
    mismatch: float

    @property
    def error(self) -> float:
        return float(np.hypot(self.posterior_error, self.proposal_error))

    @property
    def failures(self) -> list[str]:
        if self.mismatch <= _MOST_MISMATCH:
            return []
        return [f"the draws are not from this model's posterior on these data (off by {self.mismatch:.0f} standard errors)"]


def _mismatch(posterior: Floats, proposal: Floats, terms: tuple[Floats, Floats]) -> float:
    """Weighted by their terms, both sides must give the log ratio the same distribution."""
    means, variance = [], 1e-12
    for ratios, log_terms, size in zip((posterior, proposal), terms, (chain_size, np.size), strict=True):
        weights, statistic = normalise(log_terms), np.tanh(ratios / 2)
        means.append((weights * statistic).sum())
        influence = weights * (statistic - means[-1])
        variance += (influence**2).sum() * influence.size / size(influence)
    return float(abs(means[0] - means[1]) / np.sqrt(variance))


def solve_bridge(posterior: Floats, proposal: Floats) -> Bridge:
    """Solve the bridge equation for log ratios shaped (chain, draw) and (replicate, draw)."""
    if not np.isfinite(proposal.max()):
        return Bridge(float("nan"), np.inf, np.inf, 0.0)
    origin = float(np.median(posterior))
    posterior, proposal = posterior - origin, proposal - origin
    log_odds = np.log(chain_size(np.tanh(posterior / 2)) / proposal.size)

    def terms(log_z: float) -> tuple[Floats, Floats]:
        return -np.logaddexp(posterior - log_z + log_odds, 0.0), -np.logaddexp(log_odds, log_z - proposal)

    def imbalance(log_z: float) -> float:
        from_posterior, from_proposal = terms(log_z)
        return float(log_mean_exp(from_posterior) - log_mean_exp(from_proposal))

    # The imbalance rises with log Z, so a wide enough bracket holds the one root.
    reach = 1.0
    while imbalance(-reach) > 0 or imbalance(reach) < 0:
        reach *= 8
    log_z = brentq(imbalance, -reach, reach, xtol=1e-10, maxiter=1000)
    from_posterior, from_proposal = final = terms(log_z)
    mismatch = _mismatch(posterior - log_z, proposal - log_z, final)
    return Bridge(origin + log_z, chain_error(from_posterior), replicate_error(from_proposal), mismatch)


def check_draws(target: Target, transport: Transport, points: Floats, rng: np.random.Generator) -> list[str]:
    """Return reasons to doubt that points shaped (chain, draw, dim) follow the target."""
    normals = rng.normal(size=(REPLICATES, 256, target.dim))
    later = points[:, points.shape[1] // 2 :]
    return solve_bridge(posterior_ratios(target, transport, later), proposal_ratios(target, transport, normals)).failures
