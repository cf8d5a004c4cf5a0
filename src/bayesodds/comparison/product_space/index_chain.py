"""The draws of the model index, and how well they mixed."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesodds.inference.diagnostics import chain_size, worst_r_hat
from bayesodds.inference.thresholds import MOST_R_HAT
from bayesodds.numerics.weights import Floats

_LEAST_ENTRIES = 100


@dataclass(frozen=True, eq=False)
class IndexChain:
    """`draws`, shaped (chain, draw), holds positions in `names`.

    The chains ran under a rebalanced prior, so their visits are not model probabilities.
    """

    names: tuple[Hashable, ...]
    draws: np.ndarray

    @cached_property
    def _moves(self) -> np.ndarray:
        count = len(self.names)
        pairs = self.draws[:, :-1].astype(int) * count + self.draws[:, 1:]
        return np.bincount(pairs.ravel(), minlength=count**2).reshape(count, count)

    @property
    def visits(self) -> dict[Hashable, float]:
        """The raw share of draws in each model."""
        counts = np.bincount(self.draws.ravel(), minlength=len(self.names))
        return dict(zip(self.names, map(float, counts / self.draws.size), strict=True))

    @property
    def switches(self) -> int:
        return int(self._moves.sum() - np.trace(self._moves))

    @property
    def transitions(self) -> Floats:
        """The observed chance of moving from each row's model to each column's."""
        return self._moves / np.maximum(self._moves.sum(axis=1, keepdims=True), 1)

    @property
    def fewest_entries(self) -> int:
        """How often the hardest model to reach was entered."""
        return int((self._moves.sum(axis=0) - np.diag(self._moves)).min())

    @property
    def hardly_switches(self) -> bool:
        return self.fewest_entries < _LEAST_ENTRIES

    def _in(self, model: int) -> Floats:
        return (self.draws == model).astype(float)

    @cached_property
    def ess(self) -> float:
        """The least effective sample size of any model's indicator; 0 if one was never entered."""
        if not self.fewest_entries:
            return 0.0
        return min(chain_size(self._in(model)) for model in range(len(self.names)))

    @cached_property
    def r_hat(self) -> float:
        """The largest split R-hat of any model's indicator."""
        return max(worst_r_hat(self._in(model)[..., None]) for model in range(len(self.names)))

    @property
    def failures(self) -> list[str]:
        if self.hardly_switches:
            return [
                f"the index hardly switches: one model was entered {self.fewest_entries} times "
                f"in {self.draws.size:,} draws"
            ]
        if self.r_hat > MOST_R_HAT:
            return [f"the chains disagree about the index (R-hat {self.r_hat:.2f})"]
        return []

    def __repr__(self) -> str:
        return (
            f"Index: {self.draws.size:,} draws, {self.switches:,} switches, ESS {self.ess:,.0f} "
            f"({self.ess / self.draws.size:.0%}), R-hat {self.r_hat:.3f}"
        )
