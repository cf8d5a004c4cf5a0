"""Model-averaged predictive draws for new data."""

import math
from collections.abc import Collection, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from bayesodds.comparison.averaging import average_draws
from bayesodds.comparison.by_name import blaming, check_keys, share_out
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.predictor import Predictor, density_of, predictors, value_of
from bayesodds.comparison.summary import Averaged
from bayesodds.errors import InputError, suggest
from bayesodds.estimators.api import check_seed
from bayesodds.frontends.binding import BoundModel, check_mapping, unbind
from bayesodds.frontends.numpyro.traced_function import TracedFunction

MAX_PREDICTED = 200_000_000  # numbers, over all models


class NewData(NamedTuple):
    """The arguments of `Comparison.predict`."""

    data: Mapping[str, Any] | None
    site: str | Mapping[Any, str] | None
    fresh: Collection[str]
    by_model: Mapping[Any, Mapping[str, Any]] | None
    as_written: bool
    seed: int


class Prepared(NamedTuple):
    """One model on the new data. `traced_function` gives the site's draws or log densities."""

    predictor: Predictor
    bound: BoundModel
    site: str
    traced_function: TracedFunction
    shape: tuple[int, ...]


def prepare(
    odds: Odds, models: Mapping[Hashable, BoundModel], new: NewData, density: bool
) -> dict[Hashable, Prepared]:
    """Check the new data against every possible model."""
    own, sites = new.by_model or {}, new.site if isinstance(new.site, Mapping) else {}
    check_keys("by_model", own, models)
    check_keys("site", sites, models)
    check_seed(new.seed)
    shares = share_out({n: unbind(m) for n, m in models.items()}, check_mapping(new.data))
    fresh = [new.fresh] if isinstance(new.fresh, str) else list(new.fresh)
    chosen = predictors({n: models[n] for n in odds.possible}, odds.evidence, new.seed, fresh)
    known = dict.fromkeys(site for predictor in chosen.values() for site in predictor.latents)
    for site in set(fresh) - set(known):
        raise InputError(f"fresh names no latent site {site!r}. {suggest(site, known)}")

    prepared, masks = {}, {}
    for name, predictor in chosen.items():
        with blaming(name):
            bound, is_new = predictor.fitted, new.data is not None or name in own
            if is_new:
                bound = predictor.on(shares[name] | check_mapping(own.get(name)), density)
            if is_new and not new.as_written:
                predictor.check_rows_stand_alone(bound)
            wanted = sites.get(name) if isinstance(new.site, Mapping) else new.site
            site, kept = predictor.choose(bound, wanted, density)
            if is_new and not new.as_written and not density:
                predictor.check_outcomes_unused(bound, site)
            read, row = partial(density_of if density else value_of, site), predictor.rows.at(0)
            traced_function = predictor.traced_function(bound, read, redraw=not density)
            traced_function.check_indices(row)
            prepared[name] = Prepared(
                predictor, bound, site, traced_function, jax.eval_shape(traced_function, row).shape
            )
            masks[name] = () if kept.all() else tuple(np.flatnonzero(~kept))
    shapes = {name: part.shape for name, part in prepared.items()}
    if len({math.prod(shape) if density else shape for shape in shapes.values()}) > 1:
        raise InputError(
            f"The models' new outcomes have different shapes: {shapes}. Check that all the new "
            "data have the same number of rows."
        )
    if len(set(masks.values())) > 1:
        raise InputError("The models mask different ones of the new outcomes.")
    return prepared


def predict(odds: Odds, models: Mapping[Hashable, BoundModel], new: NewData) -> Averaged:
    """See `Comparison.predict`."""
    prepared = prepare(odds, models, new, density=False)
    size = sum(len(part.predictor.rows.seed) * math.prod(part.shape) for part in prepared.values())
    if size > MAX_PREDICTED:
        raise InputError(
            f"The predictive draws would hold {size:,} numbers; the limit is {MAX_PREDICTED:,}. "
            "Predict fewer rows at a time."
        )
    draws = {
        name: part.traced_function.rows(part.predictor.rows) for name, part in prepared.items()
    }
    return average_draws(odds, prepared[odds.best].site, draws)
