"""Summaries of a quantity from draws: of one model, or of several mixed by their probabilities."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesodds.comparison.table import Table, Tabulated
from bayesodds.estimators.result import DRAWS, Evidence
from bayesodds.inference.diagnostics import array_statistics
from bayesodds.numerics.printing import decimals_for, with_error
from bayesodds.numerics.weights import Floats

HDI_MASS = 0.95
MOST_PRINTED = 10


def plain(values: Any) -> Any:
    """Return a lone number as a Python one."""
    return np.asarray(values).item() if np.ndim(values) == 0 else values


def flat_draws(evidence: Evidence) -> dict[str, np.ndarray]:
    """Return the draws with chains laid end to end."""
    return {
        name: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        for name, values in evidence.draws.items()
    }


def entries(draws: Mapping[str, np.ndarray]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the site and the place of each number in draws by chain, the small sites first."""
    for site in sorted(draws, key=lambda site: draws[site][0, 0].size):
        for place in np.ndindex(draws[site].shape[2:]):
            yield site, place


def draw_count(draws: Mapping[str, np.ndarray]) -> int:
    """Return the number of flat draws. A model that has none is run the usual number of times."""
    return next(map(len, draws.values()), DRAWS)


def mix(weights: Sequence[float], sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the model and the row of each draw of a mixture, in a fixed shuffled order."""
    count, edges = max(sizes), np.cumsum(weights) / np.sum(weights)
    owners = np.searchsorted(edges, (np.arange(count) + 0.5) / count)
    taken = np.bincount(owners, minlength=len(sizes))
    rows = np.concatenate(
        [np.arange(n) * size // max(int(n), 1) for n, size in zip(taken, sizes, strict=True)]
    )
    order = np.random.default_rng(0).permutation(count)
    return owners[order], rows[order]


def pool(parts: Sequence[np.ndarray], owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the draws that `mix` chose."""
    pooled = np.empty((len(owners), *parts[0].shape[1:]), np.result_type(*{p.dtype for p in parts}))
    for model, part in enumerate(parts):
        own = owners == model
        chosen = rows[own]
        pooled[own] = part[chosen]
    return pooled


def are_quantiles(draws: Floats) -> bool:
    """Whether these are evenly spaced quantiles, whose gaps change smoothly as no sample's do."""
    with np.errstate(all="ignore"):
        steps = np.diff(np.log(np.diff(np.sort(draws * 1.0))))
        return len(draws) >= 100 and bool(np.median(np.abs(steps)) < 0.05)


def density(draws: Floats) -> tuple[Floats, Floats] | None:
    """Return a kernel estimate on a grid, or None for draws that are mostly one value."""
    low, high = np.quantile(draws, [0.25, 0.75])
    if not high - low > 1e-12 * abs(high):
        return None
    # A few far draws would leave the bulk with hardly any grid points.
    near = draws[(draws > low - 10 * (high - low)) & (draws < high + 10 * (high - low))]
    if are_quantiles(draws):
        near = np.sort(near)
        return (near[1:] + near[:-1]) / 2, 1 / np.diff(near) / len(draws)
    scaled = (near - low) / (high - low)
    grid, heights, _ = array_statistics().kde(scaled, bw="silverman", bw_fct=1.5)
    return low + grid * (high - low), heights * len(near) / len(draws) / (high - low)


def mixed_density(parts: Sequence[tuple[float, Floats]]) -> tuple[Floats, Floats] | None:
    """Return the weighted sum of each part's own estimate. Point masses are left out."""
    curves = [(w, curve) for w, draws in parts if w > 1e-6 and (curve := density(draws))]
    if not curves:
        return None
    grid = np.unique(np.concatenate([curve[0][:: len(curves) // 4 + 1] for _, curve in curves]))
    return grid, np.sum(
        [w * np.interp(grid, *curve, left=0, right=0) for w, curve in curves], axis=0
    )


def _hdi(draws: np.ndarray) -> Floats:
    ends = array_statistics().hdi(draws * 1.0, HDI_MASS)
    if draws.dtype.kind == "f":
        return ends
    # Among whole numbers several intervals may be as short, so take the heaviest.
    ordered, width = np.sort(draws * 1.0), ends[1] - ends[0]
    low = ordered[
        (np.searchsorted(ordered, ordered + width, "right") - np.arange(len(draws))).argmax()
    ]
    return np.array([low, low + width])


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """`mean_se` is the Monte Carlo error of the mean. An array is summarised entry by entry."""

    parts: tuple[tuple[float, np.ndarray], ...]  # weights, and draws along the first axis
    mean: Any
    mean_se: Any

    @cached_property
    def draws(self) -> np.ndarray:
        """Equally weighted draws along the first axis."""
        weights, parts = zip(*self.parts, strict=True)
        if len(parts) == 1:
            return parts[0]
        return pool(parts, *mix(weights, [len(part) for part in parts]))

    @cached_property
    def sd(self) -> Any:
        squares = [w * ((draws - self.mean) ** 2).mean(axis=0) for w, draws in self.parts]
        return plain(np.sqrt(np.sum(squares, axis=0)))

    @cached_property
    def hdi(self) -> tuple[Any, Any]:
        """The ends of the shortest single interval that holds 95%."""
        ends = np.apply_along_axis(_hdi, 0, self.draws)
        return plain(ends[0]), plain(ends[1])

    def hdi_at(self, place: tuple[int, ...]) -> Floats:
        """Return the HDI of one entry of an array."""
        return _hdi(np.moveaxis(self.draws, 0, -1)[place])

    def _mode_at(self, place: tuple[int, ...]) -> float:
        column: Any = (slice(None), *place)
        values, counts = np.unique(self.draws[column], return_counts=True)
        continuous = (
            counts.max() <= (1 - HDI_MASS) * counts.sum() and len(values) > counts.sum() / 8
        )
        curve = mixed_density([(w, d[column] * 1.0) for w, d in self.parts]) if continuous else None
        return float(curve[0][curve[1].argmax()] if curve else values[counts.argmax()])

    @cached_property
    def mode(self) -> Any:
        """The peak of the density, or the heaviest value if it alone holds over 5%."""
        shape = np.shape(self.mean)
        return plain(np.reshape([self._mode_at(place) for place in np.ndindex(shape)], shape))

    def cells(self, place: tuple[int, ...]) -> tuple[str, str, str]:
        """Return the mean, mode and HDI of one entry as text."""
        low, high = self.hdi_at(place)
        mean, error = (float(np.asarray(part)[place]) for part in (self.mean, self.mean_se))
        decimals = decimals_for(high - low) * (self.draws.dtype.kind == "f")
        mode, low, high = (
            f"{value:z.{decimals}f}" if high > low else f"{value:z.6g}"
            for value in (self._mode_at(place), low, high)
        )
        return with_error(mean, error), mode, f"{low} to {high}"

    def __repr__(self) -> str:
        if np.ndim(self.mean):
            return f"Summary(shape {np.shape(self.mean)})"
        return "Summary(mean {}, mode {}, 95% HDI {})".format(*self.cells(()))


@dataclass(frozen=True, eq=False, repr=False)
class Averaged(Tabulated, Summary):
    """A quantity averaged over models, beside each model's own view of it."""

    name: str
    by_model: dict[Hashable, Summary]
    best_model: Hashable
    reliable: bool
    stage: str  # "prior" or "posterior"

    @property
    def best(self) -> Summary:
        """The summary under the most probable model alone."""
        return self.by_model[self.best_model]

    def table(self) -> Table:
        places = list(np.ndindex(np.shape(self.mean)))
        rows: list[tuple[str, ...]] = [
            (self.name + (str(list(place)) if place else ""), label, *summary.cells(place))
            for place in places[:MOST_PRINTED]
            for label, summary in (("averaged", self), (f"{self.best_model} alone", self.best))
        ]
        notes = [f"The first {MOST_PRINTED} of {len(places):,} entries."] * (
            len(places) > MOST_PRINTED
        )
        notes += ["Prior only: the likelihood was left out."] * (self.stage == "prior")
        notes += ["UNRELIABLE: it rests on an unreliable estimate."] * (not self.reliable)
        return Table(("quantity", "model", "mean", "mode", "95% HDI"), rows, notes)
