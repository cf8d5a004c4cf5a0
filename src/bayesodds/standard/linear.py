"""A linear model with the default priors of Rouder and others (2012), as a family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesodds.comparison.terms import Term, term_name
from bayesodds.errors import InputError, UnreliableError
from bayesodds.frontends.family import Family
from bayesodds.numerics import cubature
from bayesodds.numerics.adaptive import ROUNDING, Integral
from bayesodds.numerics.cubature import Cloud, Peak
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats, resample
from bayesodds.options import LEAST_TARGET_SE
from bayesodds.standard import sites
from bayesodds.standard.design import Design
from bayesodds.standard.g_likelihood import MOST_UNEVEN_LOG_G, GLikelihood
from bayesodds.standard.reduction import reduced
from bayesodds.standard.samples import log_z_of_a_mean
from bayesodds.standard.two_samples import checked_rows

INTERCEPT, SIGMA = "(intercept)", "(sigma)"
SCALES = {"fixed": "fixed_scale", "random": "random_scale", "covariate": "covariate_scale"}
_LARGE = 3.0  # in log g above the prior's peak
_DRAW_NANOSECONDS = 5e7


@dataclass(frozen=True)
class Linear(Family):
    """The model with the design's tested terms whose bits are set in `mask`.

    A term's coefficients are N(0, g sigma^2), and g ~ InverseGamma(1/2, scale^2 / 2). All the
    covariates share one g, in a g-prior. The data y are the outcomes of the design's first rows.
    """

    data_names = row_names = ("y",)
    has_improper_prior = True
    design: Design
    mask: int
    fixed_scale: float = 0.5
    random_scale: float = 1.0
    covariate_scale: float = math.sqrt(0.125)
    target_se: float = 0.001

    def __post_init__(self) -> None:
        limits = dict.fromkeys(SCALES.values(), (1e-6, 1e6)) | {"target_se": (LEAST_TARGET_SE, 1)}
        for name, ends in limits.items():
            object.__setattr__(self, name, one_number(name, getattr(self, name), *ends))

    @property
    def terms(self) -> list[Term]:
        return self.design.terms_of(self.mask)

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        kinds = {self.design.kind(term) for term in self.terms}
        return tuple(name for kind, name in SCALES.items() if kind in kinds)

    def subset(self, mask: int) -> Self:
        return replace(self, mask=mask)

    def _blocks(self, rows: int) -> Iterator[tuple[str, str, Floats]]:
        """Yield the name, the kind and the columns of each block that has a g."""
        design, covariates = self.design, []
        for term in self.terms:
            if design.kind(term) == "covariate":
                covariates.append(design.columns(term, rows))
            else:
                yield term_name(term), design.kind(term), design.columns(term, rows)
        if covariates:
            matrix = np.hstack(covariates)
            yield "covariates", "covariate", np.linalg.qr(matrix - matrix.mean(0))[0] * rows**0.5

    def program(self, y: Any, **scales: Any) -> None:
        sigma, mean = sites.jeffreys("sigma"), sites.flat("mu")
        for name, kind, columns in self._blocks(len(y)):
            g = numpyro.sample(f"g_{name}", dist.InverseGamma(0.5, scales[SCALES[kind]] ** 2 / 2))
            scores = numpyro.sample(
                f"z_{name}", dist.Normal().expand(columns.shape[1:]).to_event(1)
            )
            theta = numpyro.deterministic(f"theta_{name}", sigma * jnp.sqrt(g) * scores)
            self.restrict(name, theta)
            mean = mean + columns @ theta
        numpyro.sample("y", dist.Normal(mean, sigma), obs=y)

    def restrict(self, name: str, theta: Any) -> None:
        """Add any constraint on a term's coefficients to the program."""

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        y = checked_rows(data, self.data_names)["y"]
        if not 0 < len(y) <= self.design.rows:
            raise InputError(
                f"y has {len(y):,} values, but the design has {self.design.rows:,} rows."
            )
        reduced(self.design, y)
        return {"y": y}

    def likelihood(self, data: dict[str, Any]) -> GLikelihood:
        return GLikelihood(self.design, reduced(self.design, data["y"]), self.terms)

    def _centres(self, likelihood: GLikelihood) -> Floats:
        """Return where the prior of each log g peaks."""
        return 2 * np.log([getattr(self, SCALES[kind]) for kind in likelihood.kinds])

    def log_joint(self, likelihood: GLikelihood) -> cubature.LogFunction:
        centres = self._centres(likelihood)

        def at(log_g: Floats) -> Floats:
            gaps = np.minimum(centres - log_g, 600)
            priors = (gaps - np.exp(gaps)).sum(axis=1) - len(centres) * math.log(2 * math.pi)
            return likelihood.log_factors(log_g) + priors / 2

        return at

    def peaks(self, likelihood: GLikelihood) -> list[Peak]:
        """Climb from the prior's peak and from far above it.

        Where terms overlap, either may take up an effect, so each large one is then made small.
        """
        log_f, centres = self.log_joint(likelihood), self._centres(likelihood)
        starts = centres, np.maximum(centres, 0) + 2 * _LARGE
        found = cubature.distinct(cubature.climb(log_f, start) for start in starts)
        top, local = found[0].place, len(likelihood.data.local)
        shared = np.arange(len(top)) >= local
        if not likelihood.orthogonal and shared.sum() > 1:
            for k in np.flatnonzero(shared & (top > centres + _LARGE)):
                raised = np.maximum(top, top[k])
                start = np.where(shared, raised, top)
                start[k] = centres[k]
                found.append(cubature.climb(log_f, start))
        if likelihood.data.blocks is not None and top[:local].max() > MOST_UNEVEN_LOG_G - 8:
            raise UnreliableError("The noise is too small beside the random terms for float64.")
        return cubature.distinct(found)

    def cloud(self, likelihood: GLikelihood) -> Cloud:
        """Integrate over the log g."""
        if not likelihood.kinds:
            return Cloud(Integral(0.0), np.zeros((1, 0)), np.zeros(1))
        log_f, cost = self.log_joint(likelihood), likelihood.nanoseconds
        return cubature.integrate(log_f, self.peaks(likelihood), self.target_se, cost)

    def integral(self, data: dict[str, Any]) -> Integral:
        (log, error), base = self.cloud(self.likelihood(data)).integral, log_z_of_a_mean(data["y"])
        return Integral(base + log, error and error + ROUNDING * (abs(base) + len(data["y"])))

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return {}  # every effect is a multiple of sigma, whose prior is improper

    def named(self, likelihood: GLikelihood, theta: Floats, sigma: Floats) -> dict[str, Floats]:
        """Return the fixed effects in the data's units. A factor's sum to 0 over its levels."""
        data, design = likelihood.data, self.design
        slopes = theta @ likelihood.turn.T * data.unit
        found = dict[str, Floats]()
        for term in (term for term in self.terms if design.kind(term) != "random"):
            names, coding = design.effects(term)
            effects = coding @ slopes[:, data.places[term]].T / design.unit(term, data.rows)
            found |= dict(zip(names, effects, strict=True))
        intercept = data.means[-1] + slopes[:, 0] - slopes @ data.means
        return found | {INTERCEPT: intercept, SIGMA: sigma * data.unit}

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        likelihood = self.likelihood(data)
        cloud, size = self.cloud(likelihood), likelihood.turn.shape[1]
        # Several draws share a value of g, if there is only one g or each value is costly.
        cost = likelihood.nanoseconds + size**2 * (30 + size / 4)
        values = int(np.clip(_DRAW_NANOSECONDS / cost, 200 if size < 300 else 25, count))
        values = min(values, 500) if len(likelihood.kinds) < 2 else values
        given = likelihood.conditional(cloud.points[resample(cloud.log_weights, values, rng)])
        each = math.ceil(count / values)
        sigma = np.sqrt(given.residual[:, None] / rng.chisquare(len(data["y"]) - 1, (values, each)))
        noise = rng.standard_normal((values, each, size)) @ given.root.mT
        theta = (given.mean[:, None] + sigma[..., None] * noise).reshape(-1, size)
        kept = rng.permutation(len(theta))[:count]
        return self.named(likelihood, theta[kept], sigma.ravel()[kept])
