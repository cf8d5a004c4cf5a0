"""What the estimators need from a source of posterior draws."""

from typing import Protocol

from bayesodds.inference.transport import Transport
from bayesodds.numerics.weights import Floats


class Draws(Protocol):
    """Posterior draws, and a transport that was fitted to other draws than these."""

    transport: Transport
    evaluations: float

    def more(self) -> Floats | None:
        """Return further points shaped (chain, draw, dim), or None if there are no more."""

    def kept(self) -> Floats:
        """Return the points to report, shaped (chain, draw, dim)."""

    def health(self) -> tuple[dict[str, float], list[str]]:
        """Return diagnostics, and reasons not to trust the draws so far."""

    def is_hopeless(self) -> bool:
        """Whether more draws would not mend `health`."""
