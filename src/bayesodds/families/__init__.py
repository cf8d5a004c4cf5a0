"""Models with a closed-form marginal likelihood."""

from bayesodds.families.bernoulli import BetaBernoulli, PointBernoulli

__all__ = ["BetaBernoulli", "PointBernoulli"]
