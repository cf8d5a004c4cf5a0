"""Our own posterior draws: HMC that alternates with refitting the transport it runs in.

The chains sample f(T(z)) |det T'(z)| over z, which is nearly standard normal if the transport T
fits (Parno and Marzouk, 2018). benchmarks/kernels.py times this beside BlackJAX's window
adaptation.
"""

from collections.abc import Callable

import jax
import numpy as np

from bayesodds.inference.diagnostics import worst_r_hat
from bayesodds.inference.mcmc.draws import Thinned
from bayesodds.inference.mcmc.fit_to_chains import fit_to_chains
from bayesodds.inference.mcmc.hmc import (
    BLOCK,
    FIRST_TUNING,
    GRADIENT_COST,
    Block,
    Tuning,
    run_block,
)
from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.proposals.protocol import pull, push
from bayesodds.inference.proposals.transport import Transport, gaussian
from bayesodds.inference.thresholds import MOST_DIVERGENT_SHARE, MOST_R_HAT
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

CHAINS = 32
_MOST_KEPT = 256  # draws a chain


class Chains:
    """Implements `Draws`. Warm-up runs on construction, and only its draws fit the transport."""

    def __init__(
        self,
        target: Target,
        transport: Transport,
        points: Points,
        rng: np.random.Generator,
        report: Callable[[str], None],
        budget: float,
        warm: bool = False,
    ) -> None:
        """With `warm`, the points are posterior draws, and the transport was fitted to such."""
        self.transport, self.evaluations = transport, 0.0
        self._target, self._points, self._rng = target, points, rng
        self.tuning = FIRST_TUNING
        self._warm_up(report, budget, 0 if warm else 2)
        self._forget()

    def _forget(self) -> None:
        self._draws, self._divergences = Thinned(_MOST_KEPT), 0

    @property
    def diverging(self) -> bool:
        return self._divergences > MOST_DIVERGENT_SHARE * self._draws.seen * CHAINS

    def shorten_steps(self) -> None:
        """Drop the draws so far, and go on with much smaller steps."""
        self.tuning = self.tuning._replace(step=self.tuning.step / 3)
        self._forget()

    def _advance(self) -> tuple[Block, Floats, Floats]:
        """Run one block. Returns it, its points and the transport's log density at them."""
        normals = pull(self.transport, self._points)[0]
        tuning = Tuning(*np.array(self.tuning, float))
        seed = self._rng.integers(2**63)
        block = jax.device_get(run_block(self._target, self.transport, normals, tuning, seed))
        points, log_proposal = push(self.transport, block.normals.reshape(-1, self._target.dim))
        self._points = points[-CHAINS:]
        self.tuning = self.tuning._replace(step=float(block.step))
        self.evaluations += GRADIENT_COST * CHAINS * float(block.leaps)
        return block, points, log_proposal

    def _warm_up(self, report: Callable[[str], None], budget: float, least_laps: int) -> None:
        target, best, stalls = self._target, np.inf, 0
        full = int(np.ceil(max(2048, 6 * target.dim) / (BLOCK * CHAINS)))
        for lap in range(16):
            report(f"warming up {CHAINS} chains, round {lap + 1}")
            blocks, *parts = zip(
                *(self._advance() for _ in range(full if lap else (full + 1) // 2)), strict=True
            )
            # The first draws of the first round still remember the start.
            points, log_proposal = (
                np.concatenate(p)[0 if lap else BLOCK * CHAINS // 4 :] for p in parts
            )
            log_joint, scores = target.scores(points)
            self.evaluations += GRADIENT_COST * 1.5 * len(points)
            good = np.tile(self._rescue(log_joint.reshape(-1, CHAINS)), len(points) // CHAINS)
            points, log_joint, scores = points[good], log_joint[good], scores[good]
            misfit = log_joint - log_proposal[good]
            self._lengthen(blocks[-1])
            fit = fit_to_chains(target, points, log_joint, scores, self.transport, self._rng)
            if fit is not None and np.isfinite(pull(fit, self._points)[1]).all():
                self.transport = fit
            spread = float(np.std(misfit)) if np.isfinite(misfit).all() else np.inf
            stalls = 0 if spread < 0.85 * best else stalls + 1
            best = min(best, spread)
            patience = 1 if spread < 1.5 else 3
            if (
                lap >= least_laps and (spread < 0.7 or stalls >= patience)
            ) or self.evaluations > budget / 2:
                break
        for acceptance in (0.8, 0.93, 0.98):
            self.tuning = self.tuning._replace(acceptance=acceptance, gain=0.3 / (1 - acceptance))
            if self._advance()[0].divergent[BLOCK // 4 :].mean() <= MOST_DIVERGENT_SHARE / 2:
                break
        self.tuning = self.tuning._replace(gain=0.0, most_steps=4 * self.tuning.most_steps)

    def _rescue(self, heights: Floats) -> np.ndarray:
        """Restart chains that are stuck far below the others, and return which were not."""
        with np.errstate(invalid="ignore"):
            low, middle = np.quantile(heights, [0.25, 0.5])
            good = (heights[-1] > middle - 10 - 6 * (middle - low)) | (
                (np.diff(heights, axis=0) != 0).mean(axis=0) > 0.3
            )
        good &= np.isfinite(heights[-1])
        if not good.any():
            return ~good
        self._points[~good] = self._rng.choice(self._points[good], (~good).sum())
        return good

    def _lengthen(self, block: Block) -> None:
        """Take longer trajectories while some coordinate moves slowly, and shorter ones after."""
        moves = np.diff(block.normals, axis=0).var(axis=(0, 1))
        slow = (moves < 0.4 * block.normals.var(axis=(0, 1))).any()
        tuning = self.tuning
        if not slow:
            self.tuning = tuning._replace(duration=max(tuning.duration / 1.5, np.pi / 2))
        elif tuning.duration / tuning.step > tuning.most_steps:
            self.tuning = tuning._replace(most_steps=min(2 * tuning.most_steps, 96))
        else:
            self.tuning = tuning._replace(duration=min(1.5 * tuning.duration, 4 * np.pi))

    def more(self) -> Floats:
        block, points, _ = self._advance()
        points = points.reshape(BLOCK, CHAINS, -1).swapaxes(0, 1)
        self._draws.add(points)
        self._divergences += int(block.divergent.sum())
        return points

    def kept(self) -> Floats:
        return self._draws.kept

    def health(self) -> tuple[dict[str, float], list[str]]:
        r_hat, draws = worst_r_hat(self.kept()), self._draws.seen * CHAINS
        failures = []
        if r_hat > MOST_R_HAT:
            failures.append(f"the chains disagree (R-hat {r_hat:.2f})")
        if self.diverging:
            failures.append(f"{self._divergences:,} of {draws:,} transitions diverged")
        return {
            "r_hat": r_hat,
            "divergences": self._divergences,
            "posterior_draws": draws,
        }, failures

    def is_hopeless(self) -> bool:
        if self._draws.seen < 8 * BLOCK:
            return False
        # R-hat squared, less 1, falls as one over the length if the chains mix at all.
        needed = self._draws.seen * (worst_r_hat(self.kept()) ** 2 - 1) / (MOST_R_HAT**2 - 1)
        return (
            self.diverging
            or needed > 256 * BLOCK
            or (self._draws.seen > 128 * BLOCK and bool(self.health()[1]))
        )


def scatter(
    target: Target, modes: list[Mode], rng: np.random.Generator
) -> tuple[Transport, Floats]:
    """Return a first transport and starts in every heavy mode, so that R-hat can see them all."""
    heavy = [mode for mode in modes if mode.log_mass > modes[0].log_mass - 7]
    owners = [heavy[chain % len(heavy)] for chain in range(CHAINS)]
    centres = np.stack([mode.centre for mode in owners])
    moves = np.stack([mode.factor @ rng.normal(size=target.dim) for mode in owners])
    floor = target.log_joints(centres) - 3 * target.dim - 20
    for _ in range(40):
        far = ~(target.log_joints(centres + moves) > floor)
        if not far.any():
            break
        moves[far] /= 2
    return gaussian(target.layout, heavy[0].centre, heavy[0].factor), centres + moves
