"""Adaptive importance sampling for a batch of targets: fit, weigh and judge.

    Z = E_q[f(x) / q(x)],  with f = likelihood x prior and q the proposal.

The mean is taken over independent replicates of scrambled Sobol points, whose spread gives the
error (Owen, 2013, chapters 9 and 17). One model is a batch of one, so a single fit, many data sets,
a surface's anchors and the product space's pilot runs are all held to the rules in this file.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from bayesodds.inference.diagnostics import check_weights, controlled, is_even, uneven_parts
from bayesodds.inference.sobol import REPLICATES
from bayesodds.inference.thresholds import LEAST_EFFECTIVE_SHARE
from bayesodds.numerics.progress import Running
from bayesodds.numerics.weights import effective_size, log_mean_exp, temper

Members = Int[np.ndarray, " member"]
ByComponent = Float[np.ndarray, "component draw"]
ByReplicate = Float[np.ndarray, "replicate component draw"]
Goal = Callable[[float], float]  # the error to reach, given log Z
UNEVEN = "its weights are so uneven that the proposal may miss a part of the posterior"
_POOR = f"the proposal fits poorly (under {LEAST_EFFECTIVE_SHARE:.0%} of draws are effective)"
_MOST_ROUNDS = 12
_GOOD_SHARE, _GOOD_LOG_WEIGHT = 0.7, 1.2  # then little is left for a refit to gain


class Pilot(NamedTuple):
    """Log weights of pilot draws, and the `own` part for which each draw's component answers."""

    log_weights: ByComponent
    own: ByComponent


class Weighed(NamedTuple):
    """Log weights, and for each draw a control variate of mean 0. Zeros stand for none."""

    log_weights: ByReplicate
    controls: ByReplicate

    @classmethod
    def plain(cls, log_weights: ByReplicate) -> Weighed:
        return cls(log_weights, np.zeros_like(log_weights))

    @classmethod
    def joined(cls, blocks: Sequence[Weighed]) -> Weighed:
        return cls(*map(np.dstack, zip(*blocks, strict=True)))


class Batch(Protocol):
    """Targets, each with a proposal that has one component or several."""

    first_draws: int  # a replicate
    patience: int  # further rounds without a gain before a fit ends
    reports_k: bool  # whether results show the Pareto shape even where it cannot matter

    def try_out(self, members: Members, /) -> Sequence[Pilot]:
        """Weigh fresh pilot draws from these members' trial proposals."""

    def keep(self, member: int, components: np.ndarray, /) -> None:
        """Note that these components of the member's trial proposal are its best so far."""

    def refit(self, members: Members, log_weights: Sequence[dict[int, np.ndarray]], /) -> None:
        """Fit new trial proposals to the last pilot draws, with these weights by component."""

    def weigh(self, members: Members, count: int, /) -> Sequence[Weighed]:
        """Weigh `count` more draws a replicate from each best proposal."""


@dataclass
class _Progress:
    """How the fit of one member's proposal is going."""

    share: float = 0.0  # of effective draws, under the best proposal so far
    spread: float = np.inf
    stalls: int = 0

    def update(self, share: float, log_weights: np.ndarray) -> bool:
        """Return whether the trial proposal is the best so far."""
        # Far from the posterior the share is always tiny, but the weights' spread shows progress.
        low, high = np.quantile(log_weights[np.isfinite(log_weights)], [0.3, 0.9])
        gained = share > 1.15 * self.share > 0.02 or high - low < 0.75 * self.spread
        self.spread, self.stalls = float(high - low), 0 if gained else self.stalls + 1
        if best := share > 0.8 * self.share:  # the later fit has seen more of the tails
            self.share = share
        return best


def adapt(batch: Batch, members: Members, report: Callable[[str], None]) -> dict[int, float]:
    """Refit each proposal to pilot draws while that helps. Returns the effective shares."""
    progress = {int(member): _Progress() for member in members}
    for number in range(_MOST_ROUNDS):
        report(f"fitting a proposal, round {number + 1}")
        wanted = {}
        for member, (log_weights, own) in zip(members, batch.try_out(members), strict=True):
            masses, state, count = log_mean_exp(own, axis=1), progress[member], own.shape[1]
            if not np.isfinite(masses.max()):
                continue
            kept, top = np.flatnonzero(masses > masses.max() - 16), log_weights[masses.argmax()]
            share = effective_size(log_weights[kept]) / count / effective_size(masses[kept])
            if state.update(share, top):
                batch.keep(member, kept)
            good = (
                number > 0
                and share > _GOOD_SHARE
                and top.max() < log_mean_exp(top) + _GOOD_LOG_WEIGHT
            )
            patience = 1 if state.share > 0.3 and number > 1 else 2
            if not good and state.stalls < patience + batch.patience:
                wanted[member] = {int(k): temper(own[k], count / 6) for k in kept}
        if not wanted:
            break
        batch.refit(members := np.array([*wanted]), [*wanted.values()])
    return {member: state.share for member, state in progress.items()}


class Estimate(NamedTuple):
    log_z: float
    error: float
    diagnostics: dict[str, float]
    failures: list[str]
    hopeless: bool  # more draws would not mend the failures


def judge(weighed: Weighed, share: float, goal: Goal, alone: bool, report_k: bool) -> Estimate:
    """Unless the estimate is to stand `alone`, uneven weights are no failure."""
    by_component = weighed.log_weights
    log_weights, components = by_component.reshape(REPLICATES, -1), by_component.shape[1]
    diagnostics, failures = check_weights(log_weights, report_k)
    # A minor mode that its component fits badly may hold twice the mass that it shows.
    doubtful, largest = uneven_parts(by_component) if components > 1 else (0.0, 0.0)
    if doubtful > goal(log_z := float(log_mean_exp(log_weights))) / 2:
        doubtful = 0.0
        diagnostics["largest_weight"] = max(largest, diagnostics.get("largest_weight", np.inf))
    poor = min(share, diagnostics["ess"] * components / log_weights.size) < LEAST_EFFECTIVE_SHARE
    fatal = [_POOR] if poor else [UNEVEN] if alone and not is_even(diagnostics) else []
    # A few large weights would rule the control's coefficient too.
    shift, error = controlled(by_component, weighed.controls if is_even(diagnostics) else None)
    return Estimate(
        log_z + shift,
        float(np.hypot(error, doubtful)),
        diagnostics | {"evaluations": log_weights.size, "modes": components},
        fatal or failures,
        bool(fatal),
    )


def sample(
    batch: Batch,
    shares: dict[int, float],
    goal: Goal,
    budget: float,
    report: Callable[[str], None],
    alone: bool = True,
) -> dict[int, Estimate]:
    """Double each member's draws until its error meets the goal, or plainly never will."""
    found, doubts = dict[int, Estimate](), dict.fromkeys(shares, 0)
    blocks = {member: list[Weighed]() for member in shares}
    count = batch.first_draws if max(shares.values()) >= LEAST_EFFECTIVE_SHARE else 64
    drawn = 0
    while blocks:
        members = [*blocks]
        for member, block in zip(members, batch.weigh(np.array(members), count), strict=True):
            blocks[member].append(block)
            weights = Weighed.joined(blocks[member])
            now = found[member] = judge(weights, shares[member], goal, alone, batch.reports_k)
            size, enough = now.diagnostics["evaluations"], goal(now.log_z)
            report(Running.of("importance", f"{size:,} draws", *now[:2], size / budget))
            # A bounded tail looks lighter once more of it has been seen, so look again twice.
            doubts[member] += bool(now.failures)
            # On Sobol points the error falls at best about as 1 / n.
            affordable = size * max(now.error / enough, 2) <= budget
            met = now.error <= enough and not now.failures
            if met or now.hopeless or doubts[member] > 2 or not affordable:
                del blocks[member]
        count = drawn = drawn + count
    return found
