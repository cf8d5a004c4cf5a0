"""Posterior draws that the user already has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesodds.errors import InputError
from bayesodds.inference.diagnostics import worst_r_hat
from bayesodds.inference.mcmc.fit_to_chains import fit_to_chains
from bayesodds.inference.modes.mode import Mode, nearest_modes
from bayesodds.inference.thresholds import MOST_R_HAT_OF_FEW
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.layout import Layout
from bayesodds.targets.target import Target

_LEAST_DRAWS, _LEAST_LENGTH = 200, 20
_MOST_FITTED = 8192


def read_posterior(posterior: Any, layout: Layout) -> dict[str, Floats]:
    """Return the draws of each continuous latent, shaped (chain, draw, ...)."""
    if hasattr(posterior, "get_samples"):
        if getattr(posterior, "last_state", True) is None:
            raise InputError("The MCMC given as posterior has not been run.")
        posterior = posterior.get_samples(group_by_chain=True)
    posterior = getattr(posterior, "posterior", posterior)
    if not isinstance(posterior, Mapping):
        raise InputError(
            "posterior must be a NumPyro MCMC, an ArviZ DataTree or a dict of draws, "
            f"not {type(posterior).__name__}."
        )
    draws = {}
    for latent in layout.latents:
        if latent.name not in posterior:
            raise InputError(
                f"posterior has no draws of {latent.name!r}. Is it a fit of this model?"
            )
        values = posterior[latent.name]
        if {"chain", "draw"} <= set(getattr(values, "dims", ())):
            values = values.transpose("chain", "draw", ...)
        values = np.asarray(values, float)
        values = values[None] if values.ndim == len(latent.shape) + 1 else values
        if values.ndim < 2 or values.shape[2:] != latent.shape:
            raise InputError(
                f"The draws of {latent.name!r} have shape {values.shape}, but the model needs "
                f"(chain, draw) + {latent.shape}. Is posterior a fit of this model?"
            )
        draws[latent.name] = values
    sizes = {values.shape[:2] for values in draws.values()}
    chains, length = max(sizes)
    if len(sizes) > 1:
        raise InputError("The sites in posterior have different numbers of draws.")
    if chains * length < _LEAST_DRAWS or length < _LEAST_LENGTH:
        raise InputError(
            f"posterior has {chains} chains of {length} draws. It needs {_LEAST_DRAWS} draws in "
            f"all and {_LEAST_LENGTH} a chain."
        )
    return draws


class GivenDraws:
    """Implements `Draws`. The first half of each chain fits the transport; the second is used."""

    def __init__(
        self, target: Target, points: Points, modes: list[Mode], rng: np.random.Generator
    ) -> None:
        half = points.shape[1] // 2
        self._points, self._modes = points, modes
        self._unused: Floats | None = points[:, half:]
        stride = max(len(points) * half // max(_MOST_FITTED, 6 * target.dim), 1)
        fitted = points[:, :half:stride].swapaxes(0, 1).reshape(-1, target.dim)
        log_joint, scores = target.scores(fitted)
        if not (np.isfinite(points).all() and np.isfinite(log_joint).all()):
            raise InputError(
                "Some draws in posterior are NaN or impossible under this model and data. "
                "Is it a fit of this model?"
            )
        moved = (np.ptp(points, axis=(0, 1)) > 0).all()
        transport = None
        for _ in range(2):  # the second fit probes beyond the first
            transport = (
                fit_to_chains(target, fitted, log_joint, scores, transport, rng) or transport
            )
        if transport is None or not moved:
            raise InputError(
                "The draws in posterior hardly move, so the sampler was stuck. Omit posterior."
            )
        self.transport, self.evaluations = transport, 4.5 * len(fitted)

    def more(self) -> Floats | None:
        points, self._unused = self._unused, None
        return points

    def kept(self) -> Floats:
        return self._points

    def health(self) -> tuple[dict[str, float], list[str]]:
        r_hat, failures = worst_r_hat(self._points), []
        if r_hat > MOST_R_HAT_OF_FEW:
            failures.append(f"the chains in posterior have not converged (R-hat {r_hat:.2f})")
        heavy = [mode for mode in self._modes if mode.log_mass > self._modes[0].log_mass - 5]
        if len(heavy) > 1:
            nearest = nearest_modes(heavy, self._points)
            if any(len(np.unique(chain)) < len(heavy) for chain in nearest):
                failures.append(
                    f"the chains in posterior do not move between its {len(heavy)} modes"
                )
        return {"r_hat": r_hat, "posterior_draws": self._points[..., 0].size}, failures

    def is_hopeless(self) -> bool:
        return bool(self.health()[1])
