"""The thresholds that decide whether an estimate is believed, each with its reason.

Constants that only tune a method's speed stay beside that method.
"""

from typing import Any

import numpy as np

# Two right estimates lie further apart than this many standard errors once in 16,000 times.
AGREEMENT = 4.0
# Draws this many errors off come from another posterior, and no further sampling would mend them.
FOREIGN = 10.0

# Above this standard error, Z is too skewed for an error of its log to describe. Each method's own
# checks, of effective draws or runs, may ask for less.
LOOSEST_ERROR = 0.5
# Estimates that others are built on, as the cells of a surface are, keep below this.
MOST_ERROR = 0.05
# A model this many nats behind another has a probability of 2e-22, so its digits change nothing.
FAR_BEHIND = 50.0
# Rounding and cancellation in a tested density stay below this. It is the least error stated.
DENSITY_ERROR = 1e-6

# Importance weights grow toward any part of the posterior that the draws miss. A proposal whose
# largest weight stays below this multiple of their mean is trusted without a second method.
EVEN_WEIGHT = 30.0
# Below this multiple no weight is large enough for the shape of their tail to matter.
HARMLESS_WEIGHT = 6.0
# Nor is one that holds less than this share of their total: it is a stray, and not a tail.
HARMLESS_SHARE = 0.0015
# Above this Pareto shape, a mean of weights converges too slowly (Vehtari et al., 2024).
MOST_PARETO_K = 0.7
# With fewer effective draws, the weights' spread says little about the error of their mean.
LEAST_EFFECTIVE_SIZE = 100
# Below this share of effective draws a proposal has the wrong shape, and chains do better.
LEAST_EFFECTIVE_SHARE = 0.03
# Draws that are reweighted to other hyperparameters were not fitted there, so more is asked of
# them: this effective size, with no weight above this share of the total.
LEAST_REWEIGHTED_SIZE, MOST_REWEIGHTED_SHARE = 1000, 0.005
# If more of a batch's members fail, the others have passed only by missing the same heavy tail.
MOST_FAILED_SHARE = 0.2

# Split R-hat for our own many chains, and for a few chains, whose R-hat is noisier.
MOST_R_HAT, MOST_R_HAT_OF_FEW = 1.05, 1.1
# Divergent transitions mark a region that chains avoid. This share is below the usual error goal.
MOST_DIVERGENT_SHARE = 0.003
# With a smaller effective share of the SMC runs, their Z is too skewed for its spread to be an
# error.
LEAST_EFFECTIVE_RUNS = 0.6

# A mode this many nats below the heaviest holds a share of 6e-6, which is near DENSITY_ERROR.
NEGLIGIBLE_MODE = 12.0
# A proposal has a component for each mode, so its cost grows as their number squared.
MOST_MODES = 32
# The share of the mass that may lie in minor peaks which are counted, as an error, but not sampled.
MOST_LEFT_OUT = 0.003
# If modes were reached this often, one with a basin as large was missed with a chance of 2%.
LEAST_HITS = 4
# A mixture needs more, so that one of two labellings is missed but once in 2,000.
LEAST_HITS_IN_A_MIXTURE = 12

# With more variance in the log of an inner integral, its rare large values would rule the estimate.
MOST_INNER_VARIANCE = 1.0
# An inner integral with this relative error is within a few factors of e of failing altogether.
MOST_DOUBT = 1e-4
# Where so small a share of the draws lies, another seed would often have put none at all.
MOST_STRAYS = 0.001

# Normal tails beyond a grid's edge hold about as much as its last layer of nodes.
MOST_MASS_AT_AN_EDGE = 1e-8


def agree(difference: Any, *errors: Any) -> Any:
    """Whether estimates with these independent standard errors may differ by so much."""
    return np.abs(difference) <= AGREEMENT * np.sqrt(sum(np.square(error) for error in errors))
