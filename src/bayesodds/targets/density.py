"""All that a model computes at one point."""

from typing import NamedTuple

from jax import Array

from bayesodds.targets.centring import PriorShape


class Density(NamedTuple):
    """`log_prior` is the density of the free values, so it includes `log_jacobian`.

    `site_priors` has each latent's part of it, or 0 where that depends on a summed-out site.
    """

    log_joint: Array
    log_prior: Array
    log_likelihood: Array
    log_jacobian: Array
    values: dict[str, Array]
    prior_shape: PriorShape
    site_priors: Array

    def with_volume(self, log_volume: Array) -> Density:
        """Return the density after a further change of coordinates with this log Jacobian."""
        parts = ("log_joint", "log_prior", "log_jacobian")
        return self._replace(**{part: getattr(self, part) + log_volume for part in parts})
