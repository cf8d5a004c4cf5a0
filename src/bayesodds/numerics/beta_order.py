"""The chance that one Beta variable exceeds another, however small it is."""

from typing import Any

import numpy as np
from scipy import integrate, special

from bayesodds.errors import UnreliableError
from bayesodds.numerics.adaptive import between, stratified
from bayesodds.numerics.weights import Floats

MAX_ORDERED_SHAPES = 1e9  # their sum; past it, the log densities lose their fifth decimal
_TINY = 1e-200
_FRACTION_TERMS = 12


def _log_density(logit: Floats, a: Floats, b: Floats) -> Floats:
    return a * special.log_expit(logit) + b * special.log_expit(-logit) - special.betaln(a, b)


def _log_far_tail(logit: Floats, a: Floats, b: Floats) -> Floats:
    """The continued fraction of DLMF 8.17.22, which needs few terms so far out."""
    x, rest = special.expit(logit), np.ones_like(logit)
    for m in range(_FRACTION_TERMS, -1, -1):
        rest = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / rest
        rest = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / rest if m else rest
    return _log_density(logit, a, b) - np.log(a * rest)


def _log_cdf(logit: Floats, a: Floats, b: Floats) -> Floats:
    # Measured from the nearer end, as a rate next to 1 would be rounded.
    low, near = logit < 0, special.expit(-np.abs(logit))
    shapes, beyond = (np.where(low, a, b), np.where(low, b, a)), near < _TINY
    chance = np.where(low, special.betainc(*shapes, near), special.betaincc(*shapes, near))
    logs = np.where(chance < _TINY, _log_far_tail(logit, a, b), np.log(chance))
    outer = _log_far_tail(-np.abs(logit), *shapes)
    return np.where(beyond, np.where(low, outer, np.log(-np.expm1(outer))), logs)


@np.errstate(all="ignore")
def log_chance_above(first: tuple[Any, Any], second: tuple[Any, Any]) -> Floats:
    """Return log P(X > Y) for independent Beta variables with these shapes, which broadcast."""
    a, b, c, d = (shape[..., None] * 1.0 for shape in np.broadcast_arrays(*first, *second))
    # The rule crowds its nodes at the ends, so end a stretch wherever the integrand may turn.
    turns = np.log([a / b, c / d, (a + c) / (b + d), a / a, a * 0, a * np.inf])
    ends = np.sort(np.concatenate(turns, axis=-1))
    parts = integrate.tanhsinh(
        lambda t, a, b, c, d: np.maximum(_log_density(t, a, b) + _log_cdf(t, c, d), -1e300),
        ends[..., :-1],
        ends[..., 1:],
        args=(a, b, c, d),
        log=True,
        minlevel=4,
        maxlevel=8,
        rtol=np.log(1e-8),
    )
    wide = np.diff(ends) > 1e-13
    total, error = (
        special.logsumexp(np.where(wide, part, -np.inf), axis=-1)
        for part in (parts.integral, parts.error)
    )
    if not np.all(error < total + np.log(1e-6)):
        raise UnreliableError("The one-sided integral did not converge. Use a less extreme prior.")
    return total


@np.errstate(all="ignore")
def draw_above(first: Any, second: Any, count: int, rng: np.random.Generator) -> list[Floats]:
    """Return the logits of draws of X and Y given X > Y, however unlikely that order is."""
    (a, b), (c, d) = np.array([first, second], float)
    turns = np.log([a / b, c / d, (a + c) / (b + d)])
    ends = turns.min() - 9 - 40 / min(a, c), turns.max() + 9 + 40 / min(b, d)
    breaks = np.array([[*turns, *ends]])
    upper = between(lambda t, _: _log_density(t, a, b) + _log_cdf(t, c, d), breaks)
    above = upper.quantiles(stratified(count, rng))
    wanted = _log_cdf(above, c, d) + np.log(stratified(count, rng))
    low, high = above - 60 / c - np.ptp(breaks), above
    for _ in range(50):
        short = _log_cdf(middle := (low + high) / 2, c, d) < wanted
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return [above, low]
