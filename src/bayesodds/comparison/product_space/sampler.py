"""Run chains in the product space, a compiled block of iterations at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.comparison.product_space.pseudo_priors import PseudoPrior
from bayesodds.comparison.product_space.rival import Rival, Spot, State
from bayesodds.estimators.problem import Problem
from bayesodds.inference.chains import CHAINS
from bayesodds.inference.draws import Thinned
from bayesodds.inference.hmc import BLOCK, FIRST_TUNING, GRADIENT_COST, Tuning
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.shelf import Shelf
from bayesodds.numerics.weights import Floats

Kernel = Callable[[Array, Shelf, State, Spot, Tuning], tuple[State, Array, Array]]
_CHEAP = 2e4  # nanoseconds for one evaluation of every model
_INACTIVE_DRAWS = 4096


class Entrant(NamedTuple):
    """A model after its pilot run, whose `log_z` sets the model's weight."""

    problem: Problem
    pseudo_prior: PseudoPrior
    log_z: float


@compiled("quick", static_argnums=0)
def _run_block(
    kernel: Kernel, rivals: Shelf, state: State, offers: Spot, tuning: Tuning, seed: Array
) -> tuple[tuple[State, Tuning], tuple[Array, Array, Array]]:
    def iterate(carry: tuple[State, Tuning], inputs: tuple[Array, Spot, Array]) -> tuple:
        (state, tuning), (key, offers, iteration) = carry, inputs
        state, accepted, weights = kernel(key, rivals, state, offers, tuning)
        # One made-up transition at the aim keeps the step still while its model is idle.
        rates = ((weights * accepted).sum(axis=1) + tuning.acceptance) / (weights.sum(axis=1) + 1)
        shares = jax.nn.softmax(state.spots.log_ratio, axis=0)
        return (state, tuning.adapted(rates, iteration)), (state.index, state.spots.point, shares)

    inputs = (jax.random.split(jax.random.key(seed), BLOCK), offers, jnp.arange(BLOCK))
    return jax.lax.scan(iterate, (state, tuning), inputs)


@compiled("quick", static_argnums=0)
def _locate(offered: bool, rival: Rival, points: Array) -> Spot:
    return jax.vmap(partial(rival.locate, offered=offered))(points)


def _rival(entrant: Entrant) -> Rival:
    problem, log_weight = entrant.problem, np.float64(-entrant.log_z)
    if problem.fit is None:
        return Rival(problem.target, None, None, log_weight)
    proposals = Shelf.of([part.with_heavy_tails() for part in problem.fit.proposal.components])
    return Rival(problem.landscape.target, proposals, entrant.pseudo_prior.log_density, log_weight)


class Sampler:
    """Each model is weighted by 1 / Z, so the chains visit all about equally."""

    def __init__(
        self, kernel: Kernel, entrants: Sequence[Entrant], rng: np.random.Generator
    ) -> None:
        self._kernel, self._entrants, self._rng = kernel, entrants, rng
        rivals = [_rival(entrant) for entrant in entrants]
        self._rivals, self._shelf = jax.device_put((rivals, Shelf.of(rivals)))
        self._width = max(1, *(rival.target.dim for rival in rivals))
        self._cost = sum(rival.target.cost for rival in rivals)
        cheap = self._cost < _CHEAP
        self.chains = 4 * CHAINS if cheap else CHAINS
        least = max(2, len(rivals) / 4) * (8192 if cheap else 4096 if self._cost < 1e6 else 1024)
        self.least_blocks = int(np.ceil(least / (BLOCK * self.chains)))

        fits = [entrant.problem.fit for entrant in entrants]
        tunings = Tuning(*np.array([fit.tuning if fit else FIRST_TUNING for fit in fits], float).T)
        self._tuning = tunings._replace(step=np.where([f is None for f in fits], 1.0, tunings.step))
        self._state = self._start()
        self._run()
        self._tuning = self._tuning._replace(gain=np.zeros(len(rivals)))

        self.shares = np.zeros((len(rivals), self.chains))
        self._indices: list[np.ndarray] = []
        self._active = Thinned(self.least_blocks * BLOCK)
        self._all = Thinned(max(_INACTIVE_DRAWS // self.chains, BLOCK))

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one iteration of one chain."""
        leaps = np.minimum(self._tuning.duration / self._tuning.step, self._tuning.most_steps)
        return float(self._cost * (2 + GRADIENT_COST * (leaps.max() + 1)))

    def _spots(self, points: list[Floats], offered: bool) -> Spot:
        """Return spots with the leading axes (model, row)."""

        def locate(rival: Rival, rows: Floats) -> Spot:
            padded = np.pad(rows, ((0, 0), (0, self._width - rows.shape[1])))
            return in_batches(partial(_locate, offered, rival), padded, rival.target.batch)

        spots = [locate(*pair) for pair in zip(self._rivals, points, strict=True)]
        return jax.tree.map(lambda *parts: np.stack(parts), *spots)

    def _start(self) -> State:
        """Begin in equilibrium: active models at their pilots' draws, the others at their own."""
        index = self._rng.permutation(max(self.chains, len(self._rivals)))[: self.chains]
        index %= len(self._rivals)
        points = [entrant.pseudo_prior.draw(self.chains) for entrant in self._entrants]
        for model, (problem, *_) in enumerate(self._entrants):
            if problem.fit is not None:
                active = index == model
                points[model][active] = self._rng.choice(problem.fit.points, active.sum())
        return State(index, self._spots(points, offered=False))

    def _run(self) -> tuple[np.ndarray, Floats, Floats]:
        count = BLOCK * self.chains
        offers = jax.tree.map(
            lambda part: part.reshape(len(part), BLOCK, self.chains, *part.shape[2:]).swapaxes(
                0, 1
            ),
            self._spots([entrant.pseudo_prior.draw(count) for entrant in self._entrants], True),
        )
        seed = self._rng.integers(2**63)
        (self._state, self._tuning), visited = jax.device_get(
            _run_block(self._kernel, self._shelf, self._state, offers, self._tuning, seed)
        )
        return visited

    def advance(self) -> None:
        """Run one block, and add it to the record."""
        index, points, shares = self._run()
        self.shares += shares.sum(axis=0)
        index, points = index.T, points.transpose(2, 0, 1, 3)
        self._indices.append(index.astype(np.int16))
        active = np.take_along_axis(points, index[..., None, None], axis=2)[:, :, 0]
        self._active.add(np.dstack([active, index]))
        self._all.add(np.dstack([points.reshape(*index.shape, -1), index]))

    @property
    def blocks(self) -> int:
        return len(self._indices)

    @property
    def index(self) -> np.ndarray:
        """The index at each (chain, iteration)."""
        return np.hstack(self._indices)

    def points(self, model: int, active: bool) -> Floats:
        """Return a model's kept points while it was active or not, one chain after another."""
        kept = (self._active if active else self._all).kept
        first = 0 if active else model * self._width
        rows = kept[(kept[..., -1] == model) == active]
        rows = rows[:, first : first + self._rivals[model].target.dim]
        return rows[np.isfinite(rows).all(axis=1)]
