"""Make the handlers that a user has put round a model mean what they mean in NumPyro."""

from functools import partial

from jax import Array
from numpyro import handlers
from numpyro.primitives import Messenger, apply_stack

from bayesodds import internals
from bayesodds.frontends.numpyro.checks import Site

_PREFIX, _OURS = "scope prefix", "for bayesodds"


def fresh_key(site: Site) -> Array:
    """Like `numpyro.prng_key`, from our seed even if the model has one of its own."""
    # A scan has taken its key from our seed already, and splits it anew at each step.
    ours = internals.scan_step(site) is None
    message = {"type": "prng_key", "fn": lambda rng_key: rng_key, "args": (), "value": None}
    return apply_stack(message | {"kwargs": {"rng_key": None}, _OURS: ours})["value"]


def _hold_if_substituted(site: Site) -> None:
    """A site that `substitute` or `replay` gave a value is a constant, with no density."""
    free = site["type"] == "param" or (site["type"] == "sample" and not site["is_observed"])
    if free and site["value"] is not None and not internals.is_after_control_flow(site):
        site["type"] = "deterministic"


def _within_control_flow(prefix: str, site: Site) -> None:
    """NumPyro applies a scope only once a scan has run, but our handlers act within its body."""
    site["name"], site["infer"] = prefix + site["name"], site["infer"] | {_PREFIX: prefix}
    _hold_if_substituted(site)


class AsTheUserMeans(Messenger):
    """Stands between the model, with its own handlers, and all of ours."""

    def _prefix(self) -> str:
        """Return what the model's open scopes put before a name."""
        probe = {"type": "sample", "name": "?"}
        for handler in reversed(internals.handlers_within(self)):
            if isinstance(handler, handlers.scope):
                handler.process_message(probe)
        return probe["name"][:-1]

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "control_flow":
            internals.substitute_within(msg, partial(_within_control_flow, self._prefix()))
        if _PREFIX in msg.get("infer", {}):  # it has had the prefix twice by now
            msg["name"] = msg["name"].removeprefix(msg["infer"][_PREFIX])
        else:
            _hold_if_substituted(msg)
        # With the model's own seed, every prior draw would be the same.
        if msg["type"] in ("sample", "control_flow") or msg.get(_OURS):
            msg["kwargs"]["rng_key"] = None
