"""The cases of an outside suite with known evidence, in the folder BAYESODDS_RESEARCH names."""

import os
import sys
from typing import Any

# These are also written for JAGS, in peers/models.R.
WITH_PEERS = ("horseshoe", "sleepstudy", "radon", "aggression", "walk")


def case(name: str) -> Any:
    if (folder := os.environ["BAYESODDS_RESEARCH"]) not in sys.path:
        sys.path.append(folder)
    from cases import CASES

    return CASES[name]
