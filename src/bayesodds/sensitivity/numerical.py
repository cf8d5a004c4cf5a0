"""Model surfaces of any NumPyro model."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from bayesodds.errors import InputError, NotApplicableError
from bayesodds.estimators.api import Request, estimate
from bayesodds.estimators.prior_mass import check_prior_mass
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.propriety import check_propriety
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.edits import FRACTION
from bayesodds.frontends.numpyro.forgotten_data import check_for_forgotten_data
from bayesodds.frontends.numpyro.parametric_density import (
    ParametricDensity,
    trace_parametric_density,
    turned,
)
from bayesodds.inference.thresholds import MOST_ERROR
from bayesodds.numerics.progress import silent
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity import affine_transport, closed_form
from bayesodds.sensitivity.anchors import MAX_GRID_DIM
from bayesodds.sensitivity.cells import Cells
from bayesodds.sensitivity.certify import Region
from bayesodds.sensitivity.model_surfaces import ModelSurface, blaming_cell
from bayesodds.sensitivity.tiles import Tile
from bayesodds.targets.fingerprint import digest
from bayesodds.targets.target import Target

MAX_COMPILATIONS = 256
MAX_CELLS = 20_000_000
_TILE_SIZE = 2**14


class ModelSolver:
    """Implements `Solver`. Construction refuses invalid values, and does no other work."""

    def __init__(
        self, model_surface: ModelSurface, request: Request, report: Callable[[str], None]
    ) -> None:
        self.model_surface, self._request, self._report = model_surface, request, report
        self._traced: dict[tuple[Any, ...], tuple[Target, ParametricDensity]] = {}
        self.plain: list[str] = []
        first = model_surface.at([0] * len(model_surface.shape))
        with blaming_cell(first):
            self.target, self.parametric, self.plain = self._trace(first)
        self._traced[self._key(first)] = self.target, self.parametric
        self.exact = self.target.dim == 0 and not self.plain
        self.width = 1 if self.exact else 2
        self.tile_size = (
            closed_form.tile_size(self.parametric.size.array) if self.exact else _TILE_SIZE
        )
        if "warp" in self._kinds(self.target, self.parametric):
            self.tile_size = min(self.tile_size, affine_transport.MAX_NUMBERS // self.target.dim**2)
        self._check()

    def _bound_at(self, values: dict[str, Any]) -> BoundModel:
        return self.model_surface.bound.setting(
            {name: value.item() for name, value in values.items()}
        )

    def _trace(self, values: dict[str, Any]) -> tuple[Target, ParametricDensity, list[str]]:
        return trace_parametric_density(self._bound_at(values), self.model_surface.varied)

    def _key(self, values: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(values[name].item() for name in self.plain)

    def _traced_at(self, values: dict[str, Any]) -> tuple[Target, ParametricDensity]:
        if (key := self._key(values)) not in self._traced:
            self._traced[key] = self._trace(values)[:2]
        return self._traced[key]

    def _versions(self) -> list[range]:
        """Return the indices along each axis that need a trace of their own."""
        pairs = zip(self.model_surface.shape, self.model_surface.settings.values(), strict=True)
        return [range(length if setting.keys() & self.plain else 1) for length, setting in pairs]

    def _check(self) -> None:
        model_surface, method, dim = self.model_surface, self._request.method, self.target.dim
        if (method == "exact" and dim) or (method == "grid" and dim > MAX_GRID_DIM):
            raise NotApplicableError(
                f"Method {method!r} cannot make a surface for {dim} continuous parameters. "
                "Use method 'auto'."
            )
        versions = math.prod(map(len, self._versions()))
        if versions > MAX_COMPILATIONS:
            raise InputError(
                f"It needs {', '.join(map(repr, self.plain))} as plain Python values, so it would "
                f"be compiled {versions:,} times; the limit is {MAX_COMPILATIONS}. Use jax.numpy "
                "on them in place of numpy, math and if, or take fewer values."
            )
        if not self.exact and math.prod(model_surface.shape) > MAX_CELLS:
            raise InputError(f"Without a closed form, its axes may span {MAX_CELLS:,} cells.")
        rng = self._request.rng(*model_surface.stream)
        check_for_forgotten_data(
            self._bound_at(model_surface.at([0] * len(model_surface.shape))), self.target.layout
        )
        for values in model_surface.probes():
            problem = self.problem(values, rng)
            with blaming_cell(values):
                check_prior_mass(problem.model, turned(self._traced_at(values)[0], values))
                check_propriety(problem)

    def fingerprint(self) -> str:
        options = self._request.method, self._request.seed, self._request.target_se
        targets = [
            self._traced_at(self.model_surface.at(cell))[0] for cell in product(*self._versions())
        ]
        return digest(
            targets, [*self.model_surface.settings.values()], options, self.model_surface.stream
        )

    def problem(self, values: dict[str, Any], rng: np.random.Generator) -> Problem:
        """Pose the problem at one cell."""
        with blaming_cell(values):
            target = turned(self._traced_at(values)[0], values)
            problem = Problem(
                self._bound_at(values), rng, self._request.target_se, None, silent, target
            )
            problem.check()
        return problem

    def alone(self, values: dict[str, Any], rng: np.random.Generator) -> Evidence:
        """Estimate one cell without a pool."""
        method = self._request.method.replace("reweight", "auto")
        problem = self.problem(values, rng)
        with blaming_cell(values):
            return estimate(problem, replace(self._request, method=method, on_failure="flag"))

    def _kinds(self, target: Target, parametric: ParametricDensity) -> tuple[str, ...]:
        """Return the kinds of estimator to try, in turn."""
        warp = ("warp",) * (parametric.moves_likelihood and target.dim <= affine_transport.MAX_DIM)
        grid = ("grid",) * (target.dim <= 2)
        kinds = {"auto": (*warp, *grid, "pool"), "grid": ("grid",), "reweight": (*warp, "pool")}
        return kinds.get(self._request.method, ()) if target.dim else ()

    def _settle(self, cells: np.ndarray, rng: np.random.Generator) -> Floats:
        """Return the results at cells, by (axis, cell), that share one traced model."""
        values = self.model_surface.at(cells)
        first = self.model_surface.at(cells[:, 0])
        target, parametric = self._traced_at(first)
        # Ranks, so that neither the spacing nor the order of an axis matters.
        ranks = [
            np.argsort(np.argsort(next(iter(setting.values())), kind="stable"))
            for setting in self.model_surface.settings.values()
        ]
        places = [rank[indices] / len(rank) for rank, indices in zip(ranks, cells, strict=True)]
        goal = min(self._request.target_se, MOST_ERROR)
        region = Region(
            Cells(target, parametric, values, np.reshape(places, cells.shape).T, goal, rng),
            lambda cell: self.problem(self.model_surface.at(cells[:, cell]), rng),
            lambda cell: self.alone(self.model_surface.at(cells[:, cell]), rng),
            self._report,
        )
        # With none of the likelihood, Z is 1.
        blank = np.broadcast_to(values.get(FRACTION, 1) == 0, cells.shape[1:])
        region.results[blank] = 0.0
        rest, kinds = np.flatnonzero(~blank), self._kinds(target, parametric)
        if self._request.method == "auto" and target.dim and len(rest) > 1:
            region.try_closed_form(rest)
            rest = rest[np.isnan(region.results[rest, 0])]
        if kinds and len(rest) > 1:
            region.settle(rest, kinds)
        else:
            region.fit_each(rest)
        return region.results

    def solve(self, tile: Tile) -> Floats:
        if self.exact:
            return closed_form.over_tile(
                closed_form.likelihood_formula(self.parametric), self.model_surface, tile
            )
        cells = np.array(np.meshgrid(*tile.box, indexing="ij"), int).reshape(-1, tile.size)
        rng = self._request.rng(*self.model_surface.stream, tile.start)
        results = np.zeros((tile.size, 2))
        plain = [
            bool(setting.keys() & self.plain) for setting in self.model_surface.settings.values()
        ]
        versions = np.unique(cells[plain], axis=1, return_inverse=True)[1] if self.plain else [0]
        for version in np.unique(versions):
            mine = np.broadcast_to(versions == version, tile.size)
            results[mine] = self._settle(cells[:, mine], rng)
        return results
