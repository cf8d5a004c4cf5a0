"""Mixed models and time series in the many styles that people write, each with a true log Z.

The truth shares no code with bayesodds: a dense Gaussian density, or a fixed fine grid for each
group or state, under a trapezoid rule over the one or two parameters that remain.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import factor, plate, sample
from numpyro.contrib.control_flow import scan
from problems import Problem
from scipy import optimize, special, stats

Data = np.ndarray
GRID = np.linspace(-8, 8, 321)  # of a standard normal
LOG_MASS = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


def integrate(log_density: Callable[..., float], *start: float, nodes: int = 25) -> float:
    """The axes follow the mode's curvature, and a sinh stretches them into the tails."""
    found = optimize.minimize(lambda x: -log_density(*x), start, method="Nelder-Mead")
    slope = lambda x: optimize.approx_fprime(x, lambda x: -log_density(*x), 1e-4)  # noqa: E731
    bend = optimize.approx_fprime(found.x, slope, 1e-3).reshape(len(start), -1)
    root = np.linalg.cholesky(2 * np.linalg.inv(bend + bend.T))
    steps = np.linspace(-2.7, 2.7, nodes)
    grid = np.stack(np.meshgrid(*[steps] * len(start)), -1).reshape(-1, len(start))
    with np.errstate(all="ignore"):
        heights = np.nan_to_num(
            [log_density(*x) for x in found.x + 2 * np.sinh(grid) @ root.T], nan=-np.inf
        )
    volumes = np.log(2 * np.cosh(grid) * (steps[1] - steps[0]) * np.diag(root)).sum(axis=1)
    return float(special.logsumexp(heights + volumes))


def scale(name: str, median: float = 0.5) -> Any:
    return sample(name, dist.LogNormal(np.log(median), 0.5))


def scale_prior(log_scale: float, median: float = 0.5) -> float:
    return float(stats.norm.logpdf(log_scale, np.log(median), 0.5))


def gaussian(y: Data, covariance: Callable[[float, float], Data]) -> float:
    """Return log Z of a centred Gaussian whose covariance depends on two such scales."""

    def log_density(*logs: float) -> float:
        matrix = covariance(*np.exp(logs))
        fit = y @ np.linalg.solve(matrix, y) + np.linalg.slogdet(2 * np.pi * matrix)[1]
        return float(sum(map(scale_prior, logs)) - fit / 2)

    return integrate(log_density, -0.7, -0.7)


def same(labels: Data) -> Data:
    return 1.0 * (labels[:, None] == labels)


def nested(y: Data, room: Data, school: Data) -> None:
    mean, between, within = sample("mean", dist.Normal(0, 2)), scale("between"), scale("within")
    with plate("schools", 10):
        level = sample("level", dist.Normal(mean, between))
    with plate("rooms", len(school)):
        effect = sample("effect", dist.Normal(level[school], within))
    sample("y", dist.Normal(effect[room], 0.7), obs=y)


def three_levels() -> Problem:
    rng = np.random.default_rng(0)
    school, room = rng.integers(10, size=40), rng.integers(40, size=150)
    y = (
        1
        + rng.normal(0, 0.6, 10)[school[room]]
        + rng.normal(0, 0.4, 40)[room]
        + rng.normal(0, 0.7, 150)
    )
    truth = gaussian(
        y, lambda a, b: 4 + a**2 * same(school[room]) + b**2 * same(room) + 0.49 * np.eye(150)
    )
    return Problem(nested, {"y": y, "room": room, "school": school}, truth)


def by_matrices(y: Data, subjects: Data, items: Data) -> None:
    u = sample("u", dist.Normal(0, scale("sd")).expand([subjects.shape[1]]).to_event(1))
    w = sample("w", dist.ZeroSumNormal(0.5, (items.shape[1],)))
    sample("y", dist.Normal(subjects @ u + items @ w, scale("sigma")).to_event(1), obs=y)


def design_matrices() -> Problem:
    rng = np.random.default_rng(1)
    subjects, items = np.eye(30)[rng.integers(30, size=150)], np.eye(6)[rng.integers(6, size=150)]
    y = (
        subjects @ rng.normal(0, 0.6, 30)
        + items @ np.linspace(-0.5, 0.5, 6)
        + rng.normal(0, 0.4, 150)
    )
    fixed = 0.25 * (items @ items.T - 1 / 6)
    truth = gaussian(y, lambda a, b: a**2 * subjects @ subjects.T + fixed + b**2 * np.eye(150))
    return Problem(by_matrices, {"y": y, "subjects": subjects, "items": items}, truth)


def multivariate(y: Data, x: Data, group: Data) -> None:
    sd = jnp.stack([scale("sd_a"), scale("sd_b")])
    with plate("groups", 25):
        u = sample(
            "u", dist.MultivariateNormal(0, np.array([[1, 0.6], [0.6, 1]]) * jnp.outer(sd, sd))
        )
    sample("y", dist.Normal((u[group] * jnp.column_stack([x**0, x])).sum(axis=1), 0.5), obs=y)


def centred_slopes() -> Problem:
    rng = np.random.default_rng(2)
    group, x = np.repeat(np.arange(25), 5), rng.normal(size=125)
    y = rng.normal(0, 0.7, 25)[group] + rng.normal(0, 0.3, 25)[group] * x + rng.normal(0, 0.5, 125)

    def covariance(a: float, b: float) -> Data:
        own = a**2 + 0.6 * a * b * np.add.outer(x, x) + b**2 * np.outer(x, x)
        return same(group) * own + 0.25 * np.eye(125)

    return Problem(multivariate, {"y": y, "x": x, "group": group}, gaussian(y, covariance))


def ridge(y: Data, x: Data) -> None:
    beta = scale("tau") * sample("z", dist.Normal().expand([x.shape[1]]))
    sample("y", dist.Normal(x @ beta, scale("sigma")), obs=y)


def wide_regression() -> Problem:
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30, 120)) / 4
    y = x @ rng.normal(0, 0.5, 120) + rng.normal(0, 0.5, 30)
    return Problem(
        ridge, {"y": y, "x": x}, gaussian(y, lambda a, b: a**2 * x @ x.T + b**2 * np.eye(30))
    )


def summed(y: Data) -> None:
    steps = sample("z", dist.Normal().expand([len(y) - 1]))
    level = sample("start", dist.Normal(0, 2)) + jnp.cumsum(jnp.append(0.0, scale("step") * steps))
    sample("y", dist.Normal(level, scale("sigma")), obs=y)


def local_level() -> Problem:
    rng, times = np.random.default_rng(4), np.arange(120)
    y = rng.normal(0, 0.3, 120).cumsum() + rng.normal(0, 0.6, 120)
    truth = gaussian(y, lambda a, b: 4 + a**2 * np.minimum.outer(times, times) + b**2 * np.eye(120))
    return Problem(summed, {"y": y}, truth)


def second_order(y: Data) -> None:
    step, sigma = scale("step"), scale("sigma")

    def advance(last: Any, now: Any) -> tuple[Any, None]:
        state = sample("state", dist.Normal(0.9 * last[0] - 0.4 * last[1], step))
        sample("y", dist.Normal(state, sigma), obs=now)
        return jnp.stack([state, last[0]]), None

    scan(advance, jnp.zeros(2), y)


def two_lags() -> Problem:
    rng = np.random.default_rng(5)
    response = np.linalg.inv(np.eye(100) - 0.9 * np.eye(100, k=-1) + 0.4 * np.eye(100, k=-2))
    y = response @ rng.normal(0, 0.6, 100) + rng.normal(0, 0.4, 100)
    truth = gaussian(y, lambda a, b: a**2 * response @ response.T + b**2 * np.eye(100))
    return Problem(second_order, {"y": y}, truth)


def in_a_loop(y: Data) -> None:
    sd, sigma = scale("sd"), scale("sigma")
    for k, row in enumerate(y):
        sample(f"y{k}", dist.Normal(sample(f"u{k}", dist.Normal(0, sd)), sigma), obs=row)


def site_for_each_group() -> Problem:
    rng = np.random.default_rng(6)
    y = rng.normal(0, 0.6, (28, 1)) + rng.normal(0, 0.4, (28, 3))
    group = np.repeat(np.arange(28), 3)
    return Problem(
        in_a_loop,
        {"y": y},
        gaussian(y.ravel(), lambda a, b: a**2 * same(group) + b**2 * np.eye(84)),
    )


def grouped(rows: Data, log_likelihood: Callable[[Data, Data], Data], median: float) -> float:
    """Return log Z of groups, one to a row, with Normal(mean, sd) effects and a N(0, 2) mean."""
    kinds, counts = np.unique(rows, axis=0, return_counts=True)

    def log_density(mean: float, log_sd: float) -> float:
        each = log_likelihood(kinds[..., None], mean + np.exp(log_sd) * GRID).sum(axis=1)
        total = counts @ special.logsumexp(each + LOG_MASS, axis=1)
        return float(total + stats.norm.logpdf(mean, 0, 2) + scale_prior(log_sd, median))

    return integrate(log_density, 0.1, np.log(median))


def effects(count: int, median: float, centred: bool) -> Any:
    mean, sd = sample("mean", dist.Normal(0, 2)), scale("sd", median)
    with plate("groups", count):
        return (
            sample("u", dist.Normal(mean, sd))
            if centred
            else mean + sd * sample("u", dist.Normal())
        )


def pairs(y: Data) -> None:
    sample("y", dist.Bernoulli(logits=effects(len(y), 4.0, centred=False)[:, None]), obs=y)


def binary_pairs(count: int = 400) -> Problem:
    """Laplace's method is many nats off here."""
    rng = np.random.default_rng(7)
    y = rng.binomial(1, special.expit(rng.normal(0.5, 5, (count, 1))), (count, 2))
    return Problem(
        pairs, {"y": y}, grouped(y, lambda y, u: special.log_expit((2 * y - 1) * u), 4.0)
    )


def proportions(y: Data) -> None:
    sample("y", dist.Binomial(10, logits=effects(len(y), 1.0, centred=True)), obs=y)


def binomial_groups(count: int = 5000) -> Problem:
    rng = np.random.default_rng(8)
    y = rng.binomial(10, special.expit(rng.normal(-0.5, 1, count)))
    truth = grouped(y[:, None], lambda y, u: stats.binom.logpmf(y, 10, special.expit(u)), 1.0)
    return Problem(proportions, {"y": y}, truth)


def ratings(y: Data) -> None:
    u = effects(len(y), 1.0, centred=True)
    sample("y", dist.OrderedLogistic(u[:, None], jnp.array([-1.0, 0.0, 1.5])), obs=y)


def ordinal_groups() -> Problem:
    rng, cuts = np.random.default_rng(9), np.array([-np.inf, -1, 0, 1.5, np.inf])
    y = np.searchsorted(cuts, rng.normal(0.3, 1.2, (110, 1)) + rng.logistic(size=(110, 4))) - 1

    def log_likelihood(y: Data, u: Data) -> Data:
        return np.log(special.expit(cuts[y + 1] - u) - special.expit(cuts[y] - u))

    return Problem(ratings, {"y": y}, grouped(y, log_likelihood, 1.0))


def robust(y: Data) -> None:
    sample("y", dist.StudentT(3, effects(len(y), 1.0, centred=True)[:, None], 0.7), obs=y)


def student_groups() -> Problem:
    rng = np.random.default_rng(10)
    y = rng.normal(0, 1, (110, 1)) + 0.7 * rng.standard_t(3, (110, 3))
    return Problem(robust, {"y": y}, grouped(y, lambda y, u: stats.t.logpdf(y, 3, u, 0.7), 1.0))


def by_hand(y: Data) -> None:
    u = effects(len(y), 0.5, centred=False)
    factor("y", y @ u - jnp.exp(u).sum() - jax.scipy.special.gammaln(y + 1).sum())


def written_likelihood() -> Problem:
    rng = np.random.default_rng(11)
    y = rng.poisson(np.exp(rng.normal(1, 0.6, 600))) * 1.0
    return Problem(
        by_hand, {"y": y}, grouped(y[:, None], lambda y, u: stats.poisson.logpmf(y, np.exp(u)), 0.5)
    )


def rates(y: Data) -> None:
    mean, size = sample("mean", dist.Beta(2, 2)), scale("size", 5.0)
    with plate("groups", len(y)):
        sample(
            "y", dist.Binomial(20, sample("rate", dist.Beta(mean * size, (1 - mean) * size))), obs=y
        )


def beta_groups() -> Problem:
    rng = np.random.default_rng(12)
    y = rng.binomial(20, rng.beta(0.8, 3, 300))

    def log_density(logit: float, log_size: float) -> float:
        mean = special.expit(logit)
        each = stats.betabinom.logpmf(y, 20, *np.exp(log_size) * np.array([mean, 1 - mean]))
        return float(each.sum() + np.log(6 * (mean * (1 - mean)) ** 2) + scale_prior(log_size, 5.0))

    return Problem(rates, {"y": y}, integrate(log_density, -1.0, 1.5))


def known_spread(y: Data) -> None:
    sample("y", dist.Binomial(10, logits=sample("u", dist.Normal().expand([len(y)]))), obs=y)


def nothing_global() -> Problem:
    y = np.random.default_rng(13).integers(11, size=200)
    each = stats.binom.logpmf(y[:, None], 10, special.expit(GRID)) + LOG_MASS
    return Problem(known_spread, {"y": y}, special.logsumexp(each, axis=1).sum())


def rasch(y: Data) -> None:
    ability = scale("sd", 1.0) * sample("ability", dist.Normal().expand([len(y), 1]))
    difficulty = sample("difficulty", dist.Normal().expand([y.shape[1]]))
    sample("y", dist.Bernoulli(logits=ability - difficulty), obs=y)


def item_responses() -> Problem:
    """The truth is by Sobol points over the items and the scale, and is good to 0.0003."""
    rng = np.random.default_rng(14)
    y = rng.binomial(1, special.expit(rng.normal(size=(150, 1)) - rng.normal(size=10)))
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    scores = np.bincount(y.sum(axis=1), minlength=11)

    def log_density(x: Data) -> Data:  # a person's total score is sufficient
        ability, items = np.exp(x[..., :1]) * nodes, x[..., 1:]
        spent = np.logaddexp(0, ability[..., None] - items[..., None, :]).sum(axis=-1)
        by_score = np.arange(11)[:, None] * ability[..., None, :] - spent[..., None, :]
        people = special.logsumexp(by_score, axis=-1, b=weights / weights.sum()) @ scores
        priors = stats.norm.logpdf(items).sum(axis=-1) + stats.norm.logpdf(x[..., 0], 0, 0.5)
        return people - items @ y.sum(axis=0) + priors

    mode = optimize.minimize(lambda x: -log_density(x), np.zeros(11)).x
    slope = lambda x: optimize.approx_fprime(x, lambda x: -log_density(x), 1e-5)  # noqa: E731
    bend = optimize.approx_fprime(mode, slope, 1e-3)
    covariance = 2.3 * np.linalg.inv(bend + bend.T)
    x = stats.qmc.MultivariateNormalQMC(mode, covariance, rng=rng).random(2**15)
    log_weights = log_density(x) - stats.multivariate_normal(mode, covariance).logpdf(x)
    return Problem(rasch, {"y": y}, special.logsumexp(log_weights) - np.log(len(x)))


def filtered(series: Data, memory: float) -> float:
    """Return log Z of Poisson series, by column, whose log rates are 1 plus an AR(1) from 0."""
    states = np.linspace(-4, 4, 321)
    emissions = stats.poisson.pmf(series[..., None], np.exp(1 + states))

    def log_density(log_step: float) -> float:
        moves = stats.norm.pdf(states, memory * states[:, None], np.exp(log_step)) / 40
        mass, total = 1.0 * (np.arange(321) == 160), scale_prior(log_step, 0.2)
        for row in emissions:
            mass = mass @ moves * row
            total += np.log(sums := mass.sum(axis=-1, keepdims=True)).sum()
            mass /= sums
        return total

    return integrate(log_density, -1.6)


def simulated_counts(length: int, count: int, memory: float, step: float) -> Data:
    rng, state, rows = np.random.default_rng(15), np.zeros(count), []
    for _ in range(length):
        rows.append(rng.poisson(np.exp(1 + (state := memory * state + rng.normal(0, step, count)))))
    return np.array(rows)


def recursion(y: Data) -> None:
    noise = scale("step", 0.2) * sample("z", dist.Normal().expand([len(y)]))
    states = jax.lax.scan(lambda last, new: (0.9 * last + new,) * 2, jnp.zeros(()), noise)[1]
    sample("y", dist.Poisson(jnp.exp(1 + states)), obs=y)


def counts_in_time(length: int = 300) -> Problem:
    y = simulated_counts(length, 1, 0.9, 0.2)
    return Problem(recursion, {"y": y[:, 0]}, filtered(y, 0.9))


def walks(y: Data) -> None:
    steps = sample("steps", dist.Normal(0, scale("step", 0.2)).expand(y.shape).to_event(2))
    sample("y", dist.Poisson(jnp.exp(1 + steps.cumsum(axis=0))), obs=y)


def panel_of_walks() -> Problem:
    y = simulated_counts(20, 30, 1.0, 0.15)
    return Problem(walks, {"y": y}, filtered(y, 1.0))


EXACT = (
    *(three_levels, design_matrices, centred_slopes, wide_regression, local_level, two_lags),
    site_for_each_group,
)
SAMPLED = (
    *(binary_pairs, binomial_groups, ordinal_groups, student_groups, written_likelihood),
    *(beta_groups, nothing_global, item_responses, counts_in_time, panel_of_walks),
)
PROBLEMS: dict[str, Callable[[], Problem]] = {make.__name__: make for make in (*EXACT, *SAMPLED)}


def word_counts(y: Any) -> None:
    """A logistic-normal multinomial. Its softmax ties every logit to all the others."""
    scale = sample("scale", dist.LogNormal(0.0, 0.5))
    logits = sample("logits", dist.Normal(0.0, scale).expand([len(y)]).to_event(1))
    sample("y", dist.Multinomial(y.sum(), logits=logits, total_count_max=1), obs=y)


def simulated_words(count: int, each: int = 100) -> Any:
    rng = np.random.default_rng(0)
    return rng.multinomial(count * each, special.softmax(rng.normal(0, 0.6, count)))


def word_counts_log_z(y: Any) -> float:
    """Given a common log rate with a flat prior, the counts are independent and Poisson."""
    values, repeats = np.unique(y, return_counts=True)
    logits, steps = np.linspace(-7, 7, 1401), np.linspace(-12, 12, 49) / np.sqrt(len(y))
    log_scales, levels = np.log(0.6) + steps, np.log(y.mean()) - 0.18 + steps
    priors = stats.norm.pdf(logits[:, None], 0, np.exp(log_scales)) * 0.01
    each = [stats.poisson.pmf(values[:, None], np.exp(level + logits)) @ priors for level in levels]
    grid = repeats @ np.log(each) + stats.norm.logpdf(log_scales, 0, 0.5)
    return float(special.logsumexp(grid) + np.log(y.sum() * (steps[1] - steps[0]) ** 2))
