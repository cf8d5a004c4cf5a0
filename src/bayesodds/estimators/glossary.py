"""Each diagnostic's name in print, and what it means."""

from bayesodds.inference.thresholds import (
    AGREEMENT,
    EVEN_WEIGHT,
    LEAST_EFFECTIVE_SIZE,
    MOST_PARETO_K,
    MOST_R_HAT,
    MOST_R_HAT_OF_FEW,
)

GLOSSARY = {
    "dim": ("parameters", "continuous parameters of the model"),
    "globals": ("global parameters", "those left once the local ones are integrated out"),
    "evaluations": ("evaluations", "of the density for this estimate, after the search for modes"),
    "modes": ("modes", "separate peaks of the posterior that the method covers"),
    "labellings": ("labellings", "equal modes that differ only in the order of the components"),
    "nodes": ("nodes", "of the last grid"),
    "ess": (
        "effective draws",
        f"equal weights that would be as precise; {LEAST_EFFECTIVE_SIZE} draws are needed, and "
        "for smc it counts runs",
    ),
    "largest_weight": (
        "largest weight",
        f"over the mean weight; from {EVEN_WEIGHT:g} on, importance sampling needs a second method",
    ),
    "pareto_k": (
        "Pareto k",
        f"shape of the weights' tail; above {MOST_PARETO_K} it fails, unless no weight is large",
    ),
    "overlap": ("overlap", "of the proposal with the posterior, from 0 to 1"),
    "mismatch": (
        "mismatch",
        f"standard errors between the two sides of the bridge; at most {AGREEMENT:g}",
    ),
    "r_hat": (
        "R-hat",
        f"the largest split R-hat; at most {MOST_R_HAT}, or {MOST_R_HAT_OF_FEW} for given chains",
    ),
    "posterior_draws": ("posterior draws", "from Markov chains, after warm-up"),
    "proposal_draws": ("proposal draws", "from the density that was fitted to the posterior"),
    "divergences": ("divergences", "transitions that failed, as they do in a narrow funnel"),
    "runs": ("runs", "independent runs of sequential Monte Carlo"),
    "particles": ("particles", "in each run"),
    "stages": ("stages", "temperatures between the prior and the posterior"),
    "covered": ("covered", "share of Z that a fitted proposal measured more precisely"),
    "plain_log_z": ("plain log Z", "from the runs alone"),
    "plain_se": ("plain error", "of that estimate"),
    "pilot_log_z": ("pilot log Z", "from the model on its own, before the product space"),
    "pilot_se": ("pilot error", "of that estimate"),
}


def label(key: str) -> str:
    return GLOSSARY[key][0] if key in GLOSSARY else key.replace("_", " ")


def figure(key: str, value: float) -> str:
    if key.endswith("log_z"):
        return f"{value:.3f}"
    return format(value, ",.0f" if abs(value) >= 100 else ".3g")


def meaning(key: str) -> str:
    return GLOSSARY[key][1] if key in GLOSSARY else ""
