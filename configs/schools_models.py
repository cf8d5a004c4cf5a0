"""attain ~ verbal + girl + (1 | primary) + (1 | secondary), with and without the effect of sex."""

import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro import plate, sample


def _school_effects(name: str, school: Array, school_scale: float) -> Array:
    sd = sample(f"sd_{name}", dist.HalfNormal(school_scale))
    with plate(f"{name}_schools", int(school.max()) + 1):
        return sample(name, dist.Normal(0, sd))[school]


def _pupils(
    attain: Array,
    verbal: Array,
    shift: ArrayLike,
    primary: Array,
    secondary: Array,
    school_scale: float,
) -> None:
    mean = sample("intercept", dist.Normal(5.5, 2)) + sample("slope", dist.Normal(0, 0.2)) * verbal
    mean += _school_effects("primary", primary, school_scale)
    mean += _school_effects("secondary", secondary, school_scale)
    sample("attain", dist.Normal(mean + shift, sample("sigma", dist.HalfNormal(3))), obs=attain)


def no_difference(
    attain: Array, verbal: Array, primary: Array, secondary: Array, school_scale: float = 1.0
) -> None:
    _pupils(attain, verbal, 0.0, primary, secondary, school_scale)


def difference(
    attain: Array,
    verbal: Array,
    girl: Array,
    primary: Array,
    secondary: Array,
    effect_scale: float = 0.5,
    school_scale: float = 1.0,
) -> None:
    shift = sample("effect", dist.Normal(0, effect_scale)) * (girl - 0.5)
    _pupils(attain, verbal, shift, primary, secondary, school_scale)
