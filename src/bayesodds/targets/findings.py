"""What a front end found invalid at each prior draw, and the refusals that follow."""

from typing import Any

import numpy as np

from bayesodds.errors import ModelError

# A finding is keyed by (kind, site, detail), and holds one truth value a prior draw.
Findings = dict[tuple[str, str, str], Any]
# A prior may give this share of its mass to invalid parameters; there the likelihood is zero.
_MOST_INVALID_SHARE = 0.02

_OUTSIDE = "The data at site {site!r} lie outside the support of its {detail} distribution."
_MESSAGES = {
    "nan": "The data at site {site!r} contain NaN. Drop those rows for every model, or mask them.",
    "masked": "The prior of {site!r} is partly masked, which makes it improper. "
    "Mask only the observed sites.",
    "invalid": "Site {site!r} has an invalid or NaN parameter: {detail}. "
    "Check the hyperparameters and the data that feed it.",
    "crossed": "The prior often gives site {site!r} an invalid parameter: {detail}. "
    "Constrain the prior, or use a link function.",
    "fixed-support": _OUTSIDE,
    "support": _OUTSIDE,
    "ruled-out": "A rate of exactly 0 or 1 makes the data at site {site!r} impossible, whatever "
    "the parameters.",
    "twice": "Some of the data at site {site!r} are counted more than once{detail}. "
    "Check the masks, and look for a one-column matrix in place of a vector.",
    "nan-factor": "The factor {site!r} is NaN. Check the data that feed it.",
}

_LEAST_SHARES = {"crossed": _MOST_INVALID_SHARE, "masked": 1e-9, "twice": 1e-9}  # of prior draws
_UNLESS_POSSIBLE = ("support", "nan-factor", "ruled-out")


def raise_findings(findings: Findings, sites: tuple[str, ...], possible: bool) -> None:
    """Refuse the first faulty site. `possible` says that some point has a finite density."""
    for site in sites:
        for kind, message in _MESSAGES.items():
            for (found, where, detail), flags in findings.items():
                if (found, where) != (kind, site):
                    continue
                least = _LEAST_SHARES.get(kind, 1.0)
                # Support may depend on a latent, and few prior draws may then cover the data.
                if np.mean(flags) >= least and not (possible and kind in _UNLESS_POSSIBLE):
                    raise ModelError(message.format(site=site, detail=detail))
