"""Importing this stops progress from repeating itself, which depends on the machine's speed."""

import math

from bayesodds.numerics import progress

progress._SILENCE = math.inf
