"""A distribution made of PyMC's own log density. Its mass is not taken on trust."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints, transforms

Function = Callable[[Any], Array]


class PyMCDistribution(dist.Distribution):
    """`has_probability` marks the values that are censored or at a hurdle."""

    support = constraints.real
    pytree_aux_fields = ("support", "log_prob", "has_probability")

    def __init__(
        self, log_density: Function, has_probability: Function, support: Any, shape: tuple[int, ...]
    ) -> None:
        # With a `log_prob` of the instance's own, the engine measures the mass of a prior.
        self.log_prob = lambda value, intermediates=None: log_density(value)
        self.support, self.has_probability = support, has_probability
        batch = len(shape) - support.event_dim
        super().__init__(shape[:batch], shape[batch:], validate_args=False)


class Image(constraints.Constraint):
    """All that one of PyMC's transforms can reach."""

    def __init__(
        self, to_free: Function, to_value: Function, log_jacobian: Function, ndim: int
    ) -> None:
        self.to_free, self.to_value, self.log_jacobian = to_free, to_value, log_jacobian
        self.ndim = ndim

    @property
    def event_dim(self) -> int:
        return self.ndim

    def __call__(self, value: Any) -> Array:
        return jnp.isfinite(self.to_free(value)).all()

    def tree_flatten(self) -> tuple[Any, Any]:
        return (), ((), vars(self))


@transforms.biject_to.register(Image)
class _OntoImage(transforms.Transform):
    domain = codomain = constraints.real

    def __init__(self, image: Image) -> None:
        self.codomain = image
        self.domain = constraints.independent(constraints.real, image.ndim)

    def __call__(self, free: Any) -> Array:
        return self.codomain.to_value(free)

    def _inverse(self, value: Any) -> Array:
        return self.codomain.to_free(value)

    def log_abs_det_jacobian(self, free: Any, value: Any, intermediates: Any = None) -> Array:
        return self.codomain.log_jacobian(free)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return jax.eval_shape(self.__call__, jnp.zeros(shape)).shape

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return jax.eval_shape(self._inverse, jnp.zeros(shape)).shape

    def tree_flatten(self) -> tuple[Any, Any]:
        return (), ((), vars(self))
