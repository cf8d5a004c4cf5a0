"""Refuse an outcome that was left at None. NumPyro makes its site a latent, without a word."""

from contextlib import suppress
from typing import Any

import jax
import numpy as np

from bayesodds.errors import BayesOddsError, ModelError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.arguments import Call, trace_with_arguments
from bayesodds.frontends.numpyro.densities.repairs import tracing
from bayesodds.frontends.numpyro.simulation import Row, run
from bayesodds.targets.layout import Layout


def _sites(bound: BoundModel) -> tuple[dict[str, Any], set[str]]:
    """Return the shape and type of each latent site's value, and the observed sites."""

    def by_kind(call: Call, arguments: list[Any]) -> list[dict[str, Any]]:
        trace = run(call, arguments, Row(0, {}), loosely=True)
        samples = [site for site in trace.values() if site["type"] == "sample"]
        return [
            {site["name"]: site["value"] for site in samples if site["is_observed"] == observed}
            for observed in (False, True)
        ]

    def shapes(call: Call) -> list[dict[str, Any]]:
        return jax.eval_shape(lambda arguments: by_kind(call, arguments), call.values)

    with tracing():
        latent, observed = trace_with_arguments(bound, shapes, by_kind)
    return latent, set(observed)


def check_for_forgotten_data(bound: BoundModel, layout: Layout) -> None:
    """Try values shaped like each latent in place of each None, and see if it becomes observed."""
    blanks = [name for name, v in (bound.hyperparameters | bound.data).items() if v is None]
    if not blanks or not (layout.latents or layout.discrete):
        return
    latents = _sites(bound)[0]
    # A model may also index its outcomes in a loop, or pass them to a site that has no plate.
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(bound.data)} | {(len(latents),)}
    kinds = {(one.shape, one.dtype) for one in latents.values()}
    kinds |= {
        (length, one.dtype) for length in lengths for one in latents.values() if not one.shape
    }
    for name in blanks:
        for shape, dtype in sorted(kinds, key=str):
            observed = set[str]()
            with suppress(BayesOddsError):
                observed = _sites(bound.setting({name: np.ones(shape, dtype)}))[1]
            for site in (site for site in latents if site in observed):
                raise ModelError(
                    f"Site {site!r} observes nothing, because {name!r} is None. Pass those data. "
                    "If there are none, leave the site out, or drop its obs=."
                )
