"""Run chains in the product space, a compiled block of iterations at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.comparison.product_space.component import Component, ComponentState, State
from bayesodds.comparison.product_space.pseudo_priors import PseudoPrior
from bayesodds.estimators.fit import Fit
from bayesodds.estimators.problem import Problem
from bayesodds.inference.mcmc.chains import CHAINS
from bayesodds.inference.mcmc.draws import Thinned
from bayesodds.inference.mcmc.hmc import BLOCK, FIRST_TUNING, GRADIENT_COST, Tuning
from bayesodds.numerics import splitmix
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.pytree_switch import PytreeSwitch
from bayesodds.numerics.weights import Floats

Kernel = Callable[[Array, PytreeSwitch, State, ComponentState, Tuning], tuple[State, Array, Array]]
_CHEAP = 2e4  # nanoseconds for one evaluation of every model
_INACTIVE_DRAWS = 4096


class PilotRun(NamedTuple):
    """A model after its pilot run, whose `log_z` sets the model's weight."""

    problem: Problem
    pseudo_prior: PseudoPrior
    log_z: float
    fit: Fit | None

    def draw(self, count: int) -> Floats:
        return self.pseudo_prior.draw(count, self.fit)


@compiled("quick", static_argnums=0)
def _run_block(
    kernel: Kernel,
    components: PytreeSwitch,
    state: State,
    offers: ComponentState,
    tuning: Tuning,
    seed: Array,
) -> tuple[tuple[State, Tuning], tuple[Array, Array, Array]]:
    def iterate(carry: tuple[State, Tuning], inputs: tuple[Array, ComponentState, Array]) -> tuple:
        (state, tuning), (key, offers, iteration) = carry, inputs
        state, accepted, weights = kernel(key, components, state, offers, tuning)
        # One made-up transition at the aim keeps the step still while its model is idle.
        rates = ((weights * accepted).sum(axis=1) + tuning.acceptance) / (weights.sum(axis=1) + 1)
        shares = jax.nn.softmax(state.positions.log_ratio, axis=0)
        return (state, tuning.adapted(rates, iteration)), (
            state.index,
            state.positions.point,
            shares,
        )

    inputs = (jax.random.split(splitmix.key(seed), BLOCK), offers, jnp.arange(BLOCK))
    return jax.lax.scan(iterate, (state, tuning), inputs)


@compiled("quick")
def _locate(offered: Array, component: Component, points: Array) -> ComponentState:
    return jax.vmap(partial(component.locate, offered=offered))(points)


def _component(pilot_run: PilotRun) -> Component:
    problem, log_weight = pilot_run.problem, np.float64(-pilot_run.log_z)
    if pilot_run.fit is None:
        return Component(problem.target, None, None, log_weight)
    proposals = PytreeSwitch.of(
        [part.with_heavy_tails() for part in pilot_run.fit.proposal.components]
    )
    return Component(
        problem.landscape.target, proposals, pilot_run.pseudo_prior.log_density, log_weight
    )


class Sampler:
    """Each model is weighted by 1 / Z, so the chains visit all about equally."""

    def __init__(
        self, kernel: Kernel, pilot_runs: Sequence[PilotRun], rng: np.random.Generator
    ) -> None:
        self._kernel, self._pilot_runs, self._rng = kernel, pilot_runs, rng
        components = [_component(pilot_run) for pilot_run in pilot_runs]
        self._components, self._switch = jax.device_put((components, PytreeSwitch.of(components)))
        self._width = max(1, *(component.target.dim for component in components))
        self._cost = sum(component.target.cost for component in components)
        cheap = self._cost < _CHEAP
        self.chains = 4 * CHAINS if cheap else CHAINS
        least = max(2, len(components) / 4) * (
            8192 if cheap else 4096 if self._cost < 1e6 else 1024
        )
        self.least_blocks = int(np.ceil(least / (BLOCK * self.chains)))

        fits = [pilot_run.fit for pilot_run in pilot_runs]
        tunings = Tuning(*np.array([fit.tuning if fit else FIRST_TUNING for fit in fits], float).T)
        self._tuning = tunings._replace(step=np.where([f is None for f in fits], 1.0, tunings.step))
        self._state = self._start()
        self._run()
        self._tuning = self._tuning._replace(gain=np.zeros(len(components)))

        self.shares = np.zeros((len(components), self.chains))
        self._indices: list[np.ndarray] = []
        self._active = Thinned(self.least_blocks * BLOCK)
        self._all = Thinned(max(_INACTIVE_DRAWS // self.chains, BLOCK))

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one iteration of one chain."""
        leaps = np.minimum(self._tuning.duration / self._tuning.step, self._tuning.most_steps)
        return float(self._cost * (2 + GRADIENT_COST * (leaps.max() + 1)))

    def _positions(self, points: list[Floats], offered: bool) -> ComponentState:
        """Return states with the leading axes (model, row)."""

        def locate(component: Component, rows: Floats) -> ComponentState:
            padded = np.pad(rows, ((0, 0), (0, self._width - rows.shape[1])))
            return in_batches(
                partial(_locate, np.bool_(offered), component), padded, component.target.batch
            )

        positions = [locate(*pair) for pair in zip(self._components, points, strict=True)]
        return jax.tree.map(lambda *parts: np.stack(parts), *positions)

    def _start(self) -> State:
        """Begin in equilibrium: active models at their pilots' draws, the others at their own."""
        index = self._rng.permutation(max(self.chains, len(self._components)))[: self.chains]
        index %= len(self._components)
        points = [pilot_run.draw(self.chains) for pilot_run in self._pilot_runs]
        for model, fit in enumerate(run.fit for run in self._pilot_runs):
            if fit is not None:
                active = index == model
                points[model][active] = self._rng.choice(fit.points, active.sum())
        return State(index, self._positions(points, offered=False))

    def _run(self) -> tuple[np.ndarray, Floats, Floats]:
        count = BLOCK * self.chains
        offers = jax.tree.map(
            lambda part: part.reshape(len(part), BLOCK, self.chains, *part.shape[2:]).swapaxes(
                0, 1
            ),
            self._positions([pilot_run.draw(count) for pilot_run in self._pilot_runs], True),
        )
        seed = self._rng.integers(2**63)
        (self._state, self._tuning), visited = jax.device_get(
            _run_block(self._kernel, self._switch, self._state, offers, self._tuning, seed)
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
        rows = rows[:, first : first + self._components[model].target.dim]
        return rows[np.isfinite(rows).all(axis=1)]
