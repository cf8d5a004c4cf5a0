"""Run a model forwards, to learn its sites and map their values to one flat vector."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import Messenger

from bayesodds.errors import InputError, ModelError
from bayesodds.model.arguments import Call
from bayesodds.model.atoms import has_atoms, slab_of, unplace_with_atoms
from bayesodds.model.checks import (
    Findings,
    Site,
    check_plates,
    check_site,
    inspect_site,
    is_factor,
    repeated_data,
)
from bayesodds.model.distributions import (
    base_constraint,
    is_known_to_be_normalised,
    is_real,
    parts_of,
    unwrap,
    widen,
)
from bayesodds.model.improper import any_value, is_declared, is_improper, prior_of
from bayesodds.model.placing import EXP_REACH, free_support, is_exact_at_bounds, unplace

MAX_DIM = 3_000
_FIRST_OWN_STREAM = 2**30  # small numbers would repeat the keys that the sites get
_SIGMOID_REACH = 32.0  # past this, NumPyro's sigmoid is clipped


@dataclass(frozen=True)
class Latent:
    """A continuous latent site. Its density is accurate for free values within `reach`."""

    name: str
    shape: tuple[int, ...]
    free_shape: tuple[int, ...]
    constrained: bool
    reach: float
    improper: bool  # and declared so
    flat: bool  # and not declared, so that only a factor can make it proper
    vouched: bool  # its distribution is known to have mass 1

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)

    def cut(self, start: int, flat: Array) -> Array:
        return flat[start : start + self.size].reshape(self.free_shape)


@dataclass(frozen=True)
class Layout:
    """The sites of a model, in program order."""

    latents: tuple[Latent, ...]
    discrete: tuple[str, ...]
    sites: tuple[str, ...]
    deterministic: tuple[tuple[str, tuple[int, ...]], ...]
    observed: tuple[tuple[str, tuple[int, ...]], ...]
    factors: tuple[str, ...]
    mixes: bool  # whether the likelihood may be a mixture
    fragile: bool  # whether the likelihood may lose digits even if its parameters do not
    plate_depth: int
    can_draw_prior: bool
    scans_backwards: bool

    @property
    def dim(self) -> int:
        return sum(latent.size for latent in self.latents)

    def by_coordinate(self, attribute: str) -> np.ndarray:
        """Return an attribute of the latents, repeated for each of their coordinates."""
        values = [getattr(latent, attribute) for latent in self.latents]
        return np.repeat(values, np.array([latent.size for latent in self.latents], int))

    def near_bounds(self, points: np.ndarray, reach: float = _SIGMOID_REACH) -> np.ndarray:
        """Return which points have a value so near a bound that it may have been rounded."""
        return ~(np.abs(points[:, self.by_coordinate("constrained")]) < reach).all(axis=1)

    def split(self, flat: Any) -> dict[str, Any]:
        """Cut a flat point, or each array in a pytree like it, into the part of each site."""
        parts, start = {}, 0
        for latent in self.latents:
            parts[latent.name] = jax.tree.map(partial(latent.cut, start), flat)
            start += latent.size
        return parts


class _ScanWatcher(Messenger):
    """Notes a reversed scan: NumPyro stacks its draws in one order and reads them in the other."""

    reversed = False

    def process_message(self, msg: Site) -> None:
        self.reversed |= (
            msg["type"] == "control_flow" and msg["args"][-1] is True and len(msg["args"]) == 5
        )


def _may_mix(site: Site) -> bool:
    base = unwrap(site["fn"])[0]
    own = site["is_observed"] and not is_known_to_be_normalised(base)
    return own or is_factor(site) or hasattr(base, "mixing_distribution")


def _is_fragile(site: Site) -> bool:
    if not site["is_observed"]:
        return False
    own = is_factor(site) or not is_known_to_be_normalised(site["fn"])
    return own or any(
        isinstance(part, dist.LowRankMultivariateNormal) for part in parts_of(site["fn"])
    )


def _free_value(site: Site, key: Callable[[], Array]) -> tuple[Latent, Array]:
    fn = widen(prior_of(site))
    smooth = slab_of(fn).content if has_atoms(fn) else fn
    support = base_constraint(free_support(smooth))
    try:
        biject_to(support)
    except NotImplementedError as error:
        raise ModelError(
            f"Site {site['name']!r} has a support with no map to the reals. Reparameterise it."
        ) from error
    value, exact, reach = site["value"], is_exact_at_bounds(smooth), np.inf
    free = unplace(fn, value) if smooth is fn else unplace_with_atoms(fn, value, key())
    # A draw that rounded onto its bound still has to be a usable point.
    if hasattr(support, "lower_bound") or hasattr(support, "upper_bound"):
        free = jnp.clip(free, -EXP_REACH - 10, EXP_REACH + 10)
        reach = _SIGMOID_REACH if isinstance(support, constraints.interval) else EXP_REACH
    elif exact:
        free = jnp.clip(jnp.nan_to_num(free), -EXP_REACH, EXP_REACH)
    return Latent(
        site["name"],
        jnp.shape(site["value"]),
        free.shape,
        constrained=not is_real(support),
        reach=np.inf if exact else reach,
        improper=is_declared(site),
        flat=is_improper(fn) and not is_declared(site),
        vouched=is_known_to_be_normalised(fn),
    ), free


def run_forwards(
    call: Call, arguments: list[Any], key: Array, given: dict[str, Array]
) -> tuple[Layout, Array, Findings]:
    """Draw from the prior whatever is not `given`, and return the flat point it maps to."""
    unsampled = []

    def draw(site: Site) -> Any:
        check_site(site)
        if site["type"] != "sample" or site["is_observed"]:
            return None
        if site["name"] in given:
            return given[site["name"]]
        fn, options = prior_of(site), site["kwargs"]
        try:
            return fn(**options)
        except NotImplementedError:  # improper, or a user's distribution with only a log_prob
            unsampled.append(site["name"])
            return any_value(fn, options["rng_key"], options["sample_shape"])

    scans = _ScanWatcher(handlers.seed(call.run, key))
    model = handlers.substitute(scans, substitute_fn=draw)
    trace = handlers.trace(model).get_trace(arguments)
    latents, parts, discrete = list[Latent](), [jnp.zeros(0)], []
    samples = [site for site in trace.values() if site["type"] == "sample"]
    findings = repeated_data(samples, arguments)
    for site in samples:
        check_site(site)  # again: handlers round a scan act only after its body has run
        findings |= inspect_site(site)
        if site["is_observed"]:
            continue
        if unwrap(site["fn"])[0].support.is_discrete:
            discrete.append(site["name"])
        else:
            latent, free = _free_value(
                site, partial(jax.random.fold_in, key, _FIRST_OWN_STREAM + len(latents))
            )
            latents.append(latent)
            parts.append(free.ravel())

    dims = [frame.dim for site in samples for frame in site["cond_indep_stack"] if frame.dim]
    layout = Layout(
        tuple(latents),
        tuple(discrete),
        tuple(site["name"] for site in samples),
        tuple((n, jnp.shape(s["value"])) for n, s in trace.items() if s["type"] == "deterministic"),
        tuple((s["name"], jnp.shape(s["value"])) for s in samples if s["is_observed"]),
        tuple(site["name"] for site in samples if is_factor(site)),
        mixes=bool(discrete) or any(map(_may_mix, samples)),
        fragile=any(map(_is_fragile, samples)),
        plate_depth=-min(dims, default=0),
        can_draw_prior=not unsampled and not scans.reversed,
        scans_backwards=scans.reversed,
    )
    if discrete:
        check_plates(samples)
    if not samples:
        raise ModelError("The model has no numpyro.sample or numpyro.factor statement.")
    if layout.dim > MAX_DIM:
        raise InputError(
            f"The model has {layout.dim:,} continuous parameters; the limit is {MAX_DIM:,}."
        )
    return layout, jnp.concatenate(parts), findings
