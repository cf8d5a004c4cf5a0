"""Did Darwin's cross-fertilised maize grow taller? The answer over priors on the effect's size."""

import numpy as np
import truth
from logbook import Logbook, load_data, load_models, main
from scipy import stats

import bayesodds as bo

LOCATION, SCALE = np.linspace(-1, 2, 31), np.geomspace(0.1, 10, 31)


def exact_log_bf(difference: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
    effect, log_sd = np.linspace(-4, 4, 801), np.linspace(-1, 5, 151)
    standardised = difference[:, None, None] / np.exp(log_sd) - effect[:, None]
    log_likelihood = (stats.norm.logpdf(standardised) - log_sd).sum(axis=0)
    given_effect = truth.log_integral(log_likelihood + stats.norm.logpdf(log_sd, 1.5), log_sd)
    log_prior = stats.cauchy.logpdf(effect, location[..., None], scale[..., None])
    return truth.log_integral(given_effect + log_prior, effect) - np.interp(0, effect, given_effect)


def run(book: Logbook) -> None:
    file, difference = load_models("maize"), load_data("maize")["diff"].to_numpy()
    models = {"some_effect": file.some_effect, "no_effect": file.no_effect}
    data = {"difference": difference}
    result = bo.compare(models, data)
    exact = exact_log_bf(difference, np.array(0.0), np.array(0.7))
    book.check_factor("log BF, some effect : none", exact, result)
    surface = bo.sweep(models, data, {"effect_location": LOCATION, "effect_scale": SCALE})
    book.check_surface("its surface", exact_log_bf(difference, LOCATION[:, None], SCALE), surface)
    with book.figure("maize", 1, 2) as (left, right):
        bo.plots.by_model(result, "effect", left).set_xlabel("effect, in standard deviations")
        bo.plots.surface(surface, right)


if __name__ == "__main__":
    main(run)
