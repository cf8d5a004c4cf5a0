"""Run a model forwards, to learn its sites and map their values to one flat vector."""

from collections.abc import Callable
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

from bayesodds import internals
from bayesodds.errors import InputError, ModelError
from bayesodds.frontends.numpyro.arguments import Call
from bayesodds.frontends.numpyro.bijectors import (
    EXP_REACH,
    free_support,
    is_exact_at_bounds,
    unplace,
)
from bayesodds.frontends.numpyro.checks import (
    Site,
    check_plates,
    check_site,
    hides_data,
    inspect_site,
    is_factor,
    repeated_data,
)
from bayesodds.frontends.numpyro.densities.atoms import has_atoms, slab_of, unplace_with_atoms
from bayesodds.frontends.numpyro.distributions import (
    base_constraint,
    is_known_to_be_normalised,
    is_real,
    parts_of,
    unwrap,
    widen,
)
from bayesodds.frontends.numpyro.improper import any_value, is_declared, is_improper, prior_of
from bayesodds.targets.findings import Findings
from bayesodds.targets.layout import SIGMOID_REACH, Latent, Layout

MAX_PARAMETERS = 5_000_000
_FIRST_OWN_STREAM = 2**30  # small numbers would repeat the keys that the sites get


class _ScanWatcher(Messenger):
    """Notes a reversed scan, whose steps are not in the order of the rows."""

    reversed = False

    def process_message(self, msg: Site) -> None:
        self.reversed |= internals.is_reversed_scan(msg)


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
        reach = SIGMOID_REACH if isinstance(support, constraints.interval) else EXP_REACH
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
        tuple(site["name"] for site in samples if is_factor(site) and not hides_data(site)),
        mixes=bool(discrete) or any(map(_may_mix, samples)),
        fragile=any(map(_is_fragile, samples)),
        plate_depth=-min(dims, default=0),
        can_draw_prior=not unsampled,
        scans_backwards=scans.reversed,
    )
    if discrete:
        check_plates(samples)
    if not samples:
        raise ModelError("The model has no numpyro.sample or numpyro.factor statement.")
    if layout.dim > MAX_PARAMETERS:
        raise InputError(
            f"The model has {layout.dim:,} continuous parameters; the limit is {MAX_PARAMETERS:,}."
        )
    return layout, jnp.concatenate(parts), findings
