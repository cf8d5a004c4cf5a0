"""The optimal bridge of Meng and Wong (1996).

With w = likelihood x prior / proposal, and r the ratio of the two sides' effective sizes, Z solves

    E_posterior[Z / (r w + Z)] = E_proposal[w / (r w + Z)].

The posterior is warped into the transport's normal coordinates, and averaged there with its mirror
image, which removes what skewness is left. That is Warp-III (Meng and Schilling, 2002).
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bayesodds.inference.diagnostics import (
    chain_error,
    chain_size,
    independent_error,
    replicate_error,
)
from bayesodds.inference.proposals.protocol import log_ratio, pull, push
from bayesodds.inference.proposals.transport import Transport
from bayesodds.inference.sobol import REPLICATES
from bayesodds.inference.thresholds import AGREEMENT, FOREIGN
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats, log_mean_exp, normalise
from bayesodds.targets.target import Target

_MOST_CHECKED = 2**23  # numbers


def _one_side(target: Target, transport: Transport, normals: Points) -> Floats:
    points, log_proposal = push(transport, normals)
    return log_ratio(target.log_joints(points), log_proposal)


def _measures(
    transport: Transport, normals: Points, sides: Floats, shape: tuple[int, ...]
) -> Floats:
    """Return the log ratio, and beside it how far out each global lies, along a last axis."""
    reach = np.minimum(np.nan_to_num(transport.global_normals(normals)) ** 2, 6.0)
    return np.column_stack([sides - np.log(2), reach]).reshape(*shape[:2], -1)


def measure_proposal(target: Target, transport: Transport, normals: Points) -> Floats:
    """Measure log(warped posterior / proposal) at normals shaped (replicate, draw, dim)."""
    flat = normals.reshape(-1, target.dim)
    sides = np.logaddexp(_one_side(target, transport, flat), _one_side(target, transport, -flat))
    return _measures(transport, flat, sides, normals.shape)


def measure_posterior(target: Target, transport: Transport, points: Points) -> Floats:
    """Measure the same at posterior points shaped (chain, draw, dim)."""
    flat = points.reshape(-1, target.dim)
    normals, log_proposal = pull(transport, flat)
    with np.errstate(invalid="ignore"):
        sides = np.logaddexp(
            target.log_joints(flat) - log_proposal, _one_side(target, transport, -normals)
        )
    return _measures(
        transport,
        normals,
        np.nan_to_num(sides, nan=-1e100, posinf=1e100, neginf=-1e100),
        points.shape,
    )


@dataclass(frozen=True)
class Bridge:
    """The estimate, each side's share of its error, and how far the sides contradict each other."""

    log_z: float
    posterior_error: float
    proposal_error: float
    unstratified_error: float  # what `proposal_error` would be on independent draws
    mismatch: float  # less what the largest of many statistics gains by chance

    @property
    def error(self) -> float:
        return float(np.hypot(self.posterior_error, self.proposal_error))

    @property
    def foreign(self) -> bool:
        return self.mismatch > FOREIGN

    @property
    def failures(self) -> list[str]:
        if self.mismatch <= AGREEMENT:
            return []
        return [
            "the draws do not follow this model's posterior on these data "
            f"(off by {self.mismatch:.0f} standard errors)"
        ]


def _mismatch(posterior: Floats, proposal: Floats, terms: tuple[Floats, Floats]) -> float:
    """Weighted by their terms, both sides must give any statistic the same mean."""
    means, variance = [], 1e-12
    for statistic, log_terms in zip((posterior, proposal), terms, strict=True):
        weights = normalise(log_terms)
        means.append((weights * statistic).sum())
        influence = weights * (statistic - means[-1])
        inflation = influence.size / chain_size(influence) if statistic is posterior else 1.0
        variance += (influence**2).sum() * inflation
    return float(abs(means[0] - means[1]) / np.sqrt(variance))


def solve_bridge(of_posterior: Floats, of_proposal: Floats) -> Bridge:
    """Solve the bridge equation for the measures of the two sides."""
    posterior, proposal = of_posterior[..., 0], of_proposal[..., 0]
    if not np.isfinite(proposal.max()):
        return Bridge(float("nan"), np.inf, np.inf, np.inf, 0.0)
    origin = float(np.median(posterior))
    posterior, proposal = posterior - origin, proposal - origin
    log_odds = np.log(chain_size(np.tanh(posterior / 2)) / proposal.size)

    def terms(log_z: float) -> tuple[Floats, Floats]:
        return -np.logaddexp(posterior - log_z + log_odds, 0.0), -np.logaddexp(
            log_odds, log_z - proposal
        )

    def imbalance(log_z: float) -> float:
        from_posterior, from_proposal = terms(log_z)
        return float(log_mean_exp(from_posterior) - log_mean_exp(from_proposal))

    # The imbalance rises with log Z, so a wide enough bracket holds the one root.
    reach = 1.0
    while imbalance(-reach) > 0 or imbalance(reach) < 0:
        reach *= 8
    log_z = scipy.optimize.brentq(imbalance, -reach, reach, xtol=1e-10, maxiter=1000)
    from_posterior, from_proposal = final = terms(log_z)
    statistics = [(np.tanh((posterior - log_z) / 2), np.tanh((proposal - log_z) / 2))]
    statistics += [
        (of_posterior[..., k], of_proposal[..., k]) for k in range(1, of_posterior.shape[-1])
    ]
    mismatch = max(_mismatch(*pair, final) for pair in statistics)
    mismatch = np.sqrt(max(mismatch**2 - 2 * np.log(max(len(statistics) / 8, 1)), 0.0))
    return Bridge(
        origin + log_z,
        chain_error(from_posterior),
        replicate_error(from_proposal),
        independent_error(from_proposal),
        mismatch,
    )


def check_draws(
    target: Target, transport: Transport, points: Points, rng: np.random.Generator
) -> Bridge:
    """Return a small bridge, to see whether points shaped (chain, draw, dim) follow the target.

    It tests every coordinate's place and spread, and so does without the mirror image.
    """
    transport, later = transport.with_heavy_tails(), points[:, points.shape[1] // 2 :]
    later = later[:, :: 1 + later.size // _MOST_CHECKED]

    def measures(normals: Points, shape: tuple[int, ...]) -> Floats:
        normals = np.nan_to_num(normals)
        ratios = np.maximum(_one_side(target, transport, normals), -1e100)
        parts = ratios, np.tanh(normals / 2), np.minimum(normals**2, 6.0)
        return np.column_stack(parts).reshape(*shape[:2], -1)

    return solve_bridge(
        measures(pull(transport, later.reshape(-1, target.dim))[0], later.shape),
        measures(rng.normal(size=(REPLICATES * 256, target.dim)), (REPLICATES, 256)),
    )
