"""Tests of one effect: its likelihood is integrated over its prior, cut to a region."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.about import About
from bayesodds.comparison.api import compare
from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError, suggest
from bayesodds.frontends.family import Family
from bayesodds.numerics.adaptive import ROUNDING, Integral, Panels, integrate, stratified
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.printing import UNSEEN
from bayesodds.numerics.weights import Floats
from bayesodds.standard import sites
from bayesodds.standard.sites import Region

ALTERNATIVE, NULL = "alternative", "null"
EVERYWHERE: Region = ((-math.inf, math.inf),)
SIDES = {"two-sided": EVERYWHERE, "greater": ((0.0, math.inf),), "less": ((-math.inf, 0.0),)}
Landmark = tuple[float, float]  # a peak's place and width
_STEPS = np.array([1.5, 4, 12, 60, 600, 1e4, 1e6, 1e9, 1e12])
_WIDTHS = np.concatenate([-_STEPS, [0], _STEPS])
_LOST = 45.0  # nats below the best panel, at which another is left out
_MOST = 1e12


class Likelihood(NamedTuple):
    """`log_z` is the evidence at an effect of 0, and `log_ratio` the change from there."""

    log_z: float
    log_ratio: Callable[[Floats], Floats]
    landmarks: list[Landmark]
    error: float = 0.0  # of `log_ratio`


FLAT = Likelihood(0.0, np.zeros_like, [])


class Prior(NamedTuple):
    """A Student t distribution. With 1 degree of freedom it is Cauchy, and with infinity normal."""

    location: float = 0.0
    scale: float = math.sqrt(0.5)
    df: float = 1.0

    def __str__(self) -> str:
        name = {1.0: "Cauchy(", math.inf: "Normal("}.get(self.df, f"StudentT({self.df:g}, ")
        return f"{name}{self.location:.4g}, {self.scale:.4g})"

    def quantiles(self, levels: Floats) -> Floats:
        scores = special.ndtri(levels) if self.df == math.inf else special.stdtrit(self.df, levels)
        return self.location + self.scale * scores


def read_prior(given: Any, default: Prior) -> Prior:
    """Take a NumPyro distribution, or a number as the default's scale."""
    if given is None or isinstance(given, Prior):
        return default if given is None else given
    degrees: dict[type, Any] = {
        dist.Cauchy: 1.0,
        dist.Normal: math.inf,
        dist.StudentT: getattr(given, "df", None),
    }
    if type(given) in degrees:
        return Prior(given.loc, given.scale, degrees[type(given)])
    if not isinstance(given, int | float | np.number):
        raise InputError(
            f"prior must be NumPyro's Cauchy, StudentT or Normal, or a scale, not a "
            f"{type(given).__name__}. For half of one, give alternative."
        )
    return default._replace(scale=float(given))


def _interval(name: str, given: Any) -> tuple[float, float]:
    if np.shape(given) != (2,):
        raise InputError(f"{name} must be (low, high), not {given!r}.")
    low, high = (
        end if end in (-math.inf, math.inf) else one_number(f"An end of {name}", end, -_MOST, _MOST)
        for end in given
    )
    if low >= high:
        raise InputError(f"{name} must be (low, high) with low below high, not {given!r}.")
    return float(low), float(high)


def regions(alternative: Any, interval: Any = None) -> tuple[Region, Region]:
    """Return where the effect lies under the alternative, and under the null."""
    if not isinstance(alternative, str):
        where: Region = (_interval("alternative", alternative),)
    elif (where := SIDES.get(alternative, ())) == ():
        raise InputError(f"Unknown alternative {alternative!r}. {suggest(alternative, SIDES)}")
    if interval is None:
        return where, ()
    (low, high), ((least, most),) = _interval("interval", interval), where
    parts = (least, min(low, most)), (max(high, least), most)
    if not (outside := tuple(part for part in parts if part[0] < part[1])):
        raise InputError(f"The interval {interval!r} leaves nothing for the alternative.")
    return outside, ((low, high),)


def in_words(region: Region, name: str) -> str:
    def part(low: float, high: float) -> str:
        if math.isfinite(low) and math.isfinite(high):
            return f"{low:g} < {name} < {high:g}"
        return f"{name} > {low:g}" if math.isfinite(low) else f"{name} < {high:g}"

    return " or ".join(part(*ends) for ends in region) or f"{name} = 0"


def _breaks(landmarks: Iterable[Landmark], region: Region) -> Floats:
    ends = [end for part in region for end in part if math.isfinite(end)]
    return np.unique(np.concatenate([ends, *(at + width * _WIDTHS for at, width in landmarks)]))


@dataclass(frozen=True)
class OneEffect(Family):
    """A model whose effect lies in `region`. Its subclasses give the likelihood and the prior."""

    site: ClassVar[str] = "delta"
    region: Region = EVERYWHERE

    @abstractmethod
    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        """It may have several peaks, if each has a landmark."""

    @abstractmethod
    def log_prior(self, effects: Floats) -> Floats:
        """It need not be normalised."""

    @property
    @abstractmethod
    def landmark(self) -> Landmark:
        """That of the prior."""

    def named(self, effects: Floats) -> dict[str, Floats]:
        return {self.site: effects}

    def others(self, effects: Floats, data: dict[str, Any], rng: Any) -> dict[str, Floats]:
        """Return draws of any other parameters, given those of the effect."""
        return {}

    @np.errstate(over="ignore", divide="ignore")
    def _panels(self, likelihood: Likelihood) -> Panels:
        centre, width = self.landmark
        # Beyond a cut far out in its tail, the prior changes on the scale of that distance.
        cuts = [
            end for part in self.region for end in part if 10 * width < abs(end - centre) < 1e99
        ]
        marks = [self.landmark, *likelihood.landmarks, *((end, abs(end - centre)) for end in cuts)]
        breaks = _breaks(marks, self.region)
        low, high = breaks[:-1], breaks[1:]
        used = np.any([(a <= low) & (high <= b) for a, b in self.region], axis=0)
        # Both factors are monotone within a panel, unless it is beside a peak of the likelihood.
        values = np.stack([likelihood.log_ratio(breaks), self.log_prior(breaks)])
        least, most = (
            pick(values[:, :-1], values[:, 1:]).sum(axis=0) + np.log(high - low)
            for pick in (np.minimum, np.maximum)
        )
        padded = np.pad(values[0], 1, "edge")
        peaks = (values[0] >= padded[:-2]) & (values[0] >= padded[2:])
        used &= (most > least[used].max() - _LOST) | peaks[:-1] | peaks[1:]
        return integrate(
            lambda x, _: likelihood.log_ratio(x) + self.log_prior(x),
            low[None, used],
            high[None, used],
        )

    def log_factor(self, likelihood: Likelihood, data: dict[str, Any]) -> Integral:
        """Return the log Bayes factor against an effect of 0."""
        top, bottom = self._panels(likelihood), self._panels(FLAT)
        return Integral(top.log[0] - bottom.log[0], top.se[0] + bottom.se[0] + likelihood.error)

    def integral(self, data: dict[str, Any]) -> Integral:
        likelihood = self.likelihood(data)
        rounding = ROUNDING * abs(likelihood.log_z)
        if not self.region:
            return Integral(likelihood.log_z, likelihood.error + rounding * (rounding >= UNSEEN))
        log, error = self.log_factor(likelihood, data)
        return Integral(likelihood.log_z + log, error + rounding)

    def _effects(self, likelihood: Likelihood, count: int, rng: np.random.Generator) -> Floats:
        if not self.region:
            return np.zeros(count)
        return self._panels(likelihood).quantiles(stratified(count, rng))

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.named(self._effects(FLAT, count, rng))

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        effects = self._effects(self.likelihood(data), count, rng)
        return self.named(effects) | self.others(effects, data, rng)


@dataclass(frozen=True)
class StudentEffect(OneEffect):
    """The effect's prior is Student's t, Cauchy or normal, as in `Prior`."""

    location: float = 0.0
    scale: float = math.sqrt(0.5)
    df: float = 1.0

    def __post_init__(self) -> None:
        limits = {"location": (-_MOST, _MOST), "scale": (1 / _MOST, _MOST), "df": (1, math.inf)}
        for name, ends in limits.items():
            value = one_number(f"The prior's {name}", getattr(self, name), *ends)
            object.__setattr__(self, name, value)

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("location", "scale", *["df"] * (1 < self.df < math.inf)) if self.region else ()

    @property
    def landmark(self) -> Landmark:
        return self.location, self.scale

    def log_prior(self, effects: Floats) -> Floats:
        squares = ((effects - self.location) / self.scale) ** 2
        if self.df == math.inf:
            return -squares / 2
        return -(self.df + 1) / 2 * np.log1p(squares / self.df)

    def sample_effect(self, location: Any = 0.0, scale: Any = 1.0, df: Any = None) -> Any:
        """The effect's NumPyro site."""
        plain = dist.Cauchy if self.df == 1 else dist.Normal
        prior = plain(location, scale) if df is None else dist.StudentT(df, location, scale)
        return sites.effect(self.site, prior, self.region)

    @property
    def prior_text(self) -> str:
        return f"{self.site} ~ {Prior(self.location, self.scale, self.df)}"


def prior_sentence(model: Any, null: Region, meaning: str) -> str:
    cut = f", cut to {in_words(model.region, model.site)}" * (model.region != EVERYWHERE)
    return (
        f"The alternative has the prior {model.prior_text}{cut}, and the null has "
        f"{'that prior cut to ' * bool(null)}{in_words(null, model.site)}, where {model.site} is "
        f"{meaning}."
    )


def compared(models: Mapping[str, Family], data: Any, about: About) -> Comparison:
    for model in models.values():  # so that a refusal of the data does not blame one model
        model.check_data(data)
    # Each family refuses what it cannot integrate. What is left is the rounding of a huge log Z.
    return replace(compare(models, data, target_se=math.inf), about=about)


def against_null(
    model: OneEffect, null: Region, data: Any, meaning: str, **about: Any
) -> Comparison:
    """Compare the model with the same one whose effect is in the region `null`."""
    about = {"effects": {model.site: meaning}, "axis": "scale"} | about
    said = About(prior=prior_sentence(model, null, meaning), **about)
    return compared({ALTERNATIVE: model, NULL: replace(model, region=null)}, data, said)
