"""Draw the README's picture: the Bayes factor for Darwin's maize under 961 priors."""

from pathlib import Path

import numpy as np
from logbook import load_data, load_models
from maize import LOCATION, SCALE
from matplotlib.figure import Figure

import bayesodds as bo

PICTURE = Path(__file__).parent.parent / "docs/images/maize_surface.png"


def main() -> None:
    file = load_models("maize")
    surface = bo.sweep(
        {"an effect": file.some_effect, "none": file.no_effect},
        {"difference": np.asarray(load_data("maize")["diff"])},
        over={"effect_location": LOCATION, "effect_scale": SCALE},
    )
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    bo.plots.surface(surface, figure.subplots()).set(
        title="Does cross-fertilisation change the height of maize?",
        xlabel="centre of the prior on the effect size",
        ylabel="scale of that prior",
    )
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
