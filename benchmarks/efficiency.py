"""Efficiency, 1 / (mean squared error of log Z x CPU seconds), beside five peers on eight models.

Usage: python run.py benchmarks/efficiency.py [OPTION ...]

CPU seconds count every process and thread, sampling included, and leave out start-up and
compilation. Each peer runs seed after seed within an allowance of wall time, which does count
them. After their first answer PyMC, dynesty and jaxns run only the seeds that fit in a fifth of
it. A peer that runs out of time with no answer is not tried on larger models. Of normal and
Warp-III bridge sampling, the better stands for the peer.

A few errors say little about their mean square. So where a program, ours included, has under 5
seeds and states its own error, its stated variance stands in for each missing seed. PyMC and
Warp-III state none, and their observed errors stand alone. Read a ratio with its count of seeds.
The true values are vouched for to 1e-6, so a smaller RMSE counts as 1e-6.

`--models` also takes the five cases that research.py names, with `--peers jags nuts`.

The bridge-sampling peers need Debian's jags, r-cran-rjags, r-cran-bridgesampling and
r-cran-jsonlite. uv installs PyMC, dynesty and jaxns, each in an environment of its own.
"""

import argparse
import json
import math
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import held_out
import numpy as np
import research
from numpyro import handlers
from peers.protocol import Answer, Task
from peers.running import PEERS, Peer, PeerError
from problems import Problem, centred, eight_schools, noncentred, pima, simulated_groups

import bayesodds as bo

Runs = list[tuple[float, float]]  # estimates and CPU seconds

ENOUGH_SEEDS = 5
LEAST_ERROR = 1e-6
# In order of size, which the skipping of peers relies on.
PROBLEMS: dict[str, Callable[[], Problem]] = {
    "poisson-regression": held_out.poisson_regression,
    "pima": pima,
    "eight-schools": partial(eight_schools, noncentred),
    "correlated-regression": held_out.correlated_regression,
    "binomial-groups": held_out.binomial_groups,
    "local-level": held_out.local_level,
    "100-groups": partial(simulated_groups, centred, 100, 500),
    "failure-rates": held_out.failure_rates,
}
OUTSIDE = {name: partial(research.case, name) for name in research.WITH_PEERS}


def run_r(script: str, *arguments: object) -> Any:
    """Run an R script from this folder, and return the JSON that it prints."""
    command = ["Rscript", Path(__file__).with_name(script), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run_ours(
    estimate: Callable[[int], float], repeats: int, seconds: float = math.inf
) -> tuple[Runs, float]:
    """Return warm runs, and the wall seconds that the first call took over theirs."""
    runs, walls = [], []
    while len(runs) <= repeats and sum(walls[1:]) < seconds:
        wall, cpu = time.perf_counter(), time.process_time()
        runs.append((estimate(len(runs)), time.process_time() - cpu))
        walls.append(time.perf_counter() - wall)
    return runs[1:], walls[0] - float(np.median(walls[1:]))


def summarise(runs: Runs, truth: float, stated: Sequence[float] = ()) -> tuple[float, float, float]:
    """Return the root mean squared error, the mean CPU seconds and the efficiency."""
    estimates, seconds = np.array(runs).T
    squares = list((estimates - truth) ** 2)
    if stated:
        squares += [np.mean(np.square(stated))] * (ENOUGH_SEEDS - len(runs))
    squared = max(float(np.mean(squares)), LEAST_ERROR**2)
    return squared**0.5, seconds.mean(), 1 / (squared * seconds.mean())


@dataclass(frozen=True)
class Score:
    name: str
    seeds: int
    error: float
    cpu: float
    efficiency: float


@dataclass
class Row:
    """What happened on one model. Text stands where there is no score, and says why."""

    model: str
    parameters: int
    ours: Score | str
    peers: dict[str, Score | str] = field(default_factory=dict)
    jags_wall: float | None = None

    def ratio(self, peer: Score) -> float:
        """Our efficiency over the peer's. A refusal counts as none."""
        return self.ours.efficiency / peer.efficiency if isinstance(self.ours, Score) else 0.0


def as_task(problem: Problem, seeds: int) -> Task:
    sites = handlers.trace(handlers.seed(problem.model, 0)).get_trace(**problem.data).values()
    latent = [site for site in sites if site["type"] == "sample" and not site["is_observed"]]
    parameters = sum(site["value"].size for site in latent)
    return Task(problem.model.__name__, problem.data, parameters, seeds)


def jags_wall_seconds(problem: Problem, limit: float = 600.0) -> float:
    """Time one answer of JAGS and a normal bridge, from the launch of R, compilation included.

    The problem's model must be one of those in peers/models.R.
    """
    with closing(PEERS["jags"].answers(as_task(problem, seeds=1), limit)) as answers:
        for _, wall in answers:
            return wall
    raise PeerError(f"no answer in {limit:g} s")


def score_ours(problem: Problem, seeds: int, seconds: float) -> Score | str:
    stated = []

    def estimate(seed: int) -> float:
        evidence = bo.evidence(problem.model, problem.data, seed=seed)
        stated.append(evidence.se)
        return evidence.log_z

    try:
        runs, _ = run_ours(estimate, seeds, seconds)
    except bo.BayesOddsError as error:
        return f"refused: {error}"
    return Score("bayesodds", len(runs), *summarise(runs, problem.log_z, stated))


def collect(peer: Peer, task: Task, seconds: float) -> tuple[list[Answer], float | None, str]:
    """Return the answers, the wall seconds to the first, and why the peer failed if it did."""
    answers, first = [], None
    try:
        with closing(peer.answers(task, seconds)) as stream:
            for answer, wall in stream:
                answers.append(answer)
                first = first or wall
                if wall - first + answer.cpu > peer.stay * seconds:
                    break
    except PeerError as error:
        return answers, first, str(error)
    return answers, first, ""


def score_peer(name: str, answers: list[Answer], truth: float) -> Score:
    runs = [(answer.log_z, answer.cpu) for answer in answers]
    stated = [answer.se for answer in answers if answer.se is not None]
    return Score(name, len(runs), *summarise(runs, truth, stated))


def best_of(outcomes: Iterable[Score | str]) -> Score | None:
    scores = [outcome for outcome in outcomes if isinstance(outcome, Score)]
    return max(scores, key=lambda score: score.efficiency, default=None)


class Contest:
    """Runs the models one by one, and remembers which peers are out."""

    def __init__(self, peers: list[Peer], seeds: int, seconds: float) -> None:
        self.peers, self.seeds, self.seconds = peers, seeds, seconds
        self.out: dict[str, str] = {}
        for peer in peers:
            try:
                peer.install()
            except PeerError as error:
                self.out[peer.name] = str(error)

    def run(self, model: str) -> Row:
        problem = (PROBLEMS | OUTSIDE)[model]()
        task = as_task(problem, self.seeds)
        # Bridging 1,000 parameters takes minutes for one answer.
        seconds = self.seconds * max(1, task.parameters / 250)
        ours = report(model, "bayesodds", score_ours(problem, self.seeds, self.seconds / 2))
        row = Row(model, task.parameters, ours)
        for peer in self.peers:
            if peer.name in self.out:
                row.peers[peer.name] = report(model, peer.name, self.out[peer.name])
                continue
            answers, first, failure = collect(peer, task, seconds)
            silence = failure or f"no answer in {seconds:g} s"
            outcomes = []
            for variant in peer.variants:
                name = f"{peer.name}, {variant}" if variant else peer.name
                own = [answer for answer in answers if answer.variant == variant]
                outcome = score_peer(name, own, problem.log_z) if own else silence
                outcomes.append(report(model, name, outcome))
            row.peers[peer.name] = best_of(outcomes) or silence
            if answers and failure:
                report(model, peer.name, f"after those seeds, {failure}")
            if not answers and not failure:
                self.out[peer.name] = f"not tried, after no answer on {model}"
            if peer is PEERS["jags"]:
                row.jags_wall = first
        return row


def report(model: str, name: str, outcome: Score | str) -> Score | str:
    """Print an outcome as soon as it is known, and pass it on."""
    text = outcome
    if isinstance(outcome, Score):
        text = f"RMSE {outcome.error:.1e}, CPU s {outcome.cpu:.2f}, seeds {outcome.seeds}"
    print(f"- {model}, {name}: {text}", flush=True)
    return outcome


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(str(cell).replace("|", "/") for cell in cells), "|")


def rounded(ratio: float) -> str:
    """Two figures, which is more than so few seeds can support."""
    return f"{float(f'{ratio:.2g}'):,g}" if ratio < 1e5 else f"{ratio:.1e}"


def summary_cells(row: Row) -> list[object]:
    def figures(score: Score) -> list[object]:
        return [f"{score.error:.1e}", f"{score.cpu:.2f}", score.seeds]

    best = best_of(row.peers.values())
    ours = figures(row.ours) if isinstance(row.ours, Score) else ["refused", "", ""]
    theirs = [best.name, *figures(best), rounded(row.ratio(best))] if best else ["none", *[""] * 4]
    return [row.model, f"{row.parameters:,}", *ours, *theirs]


def ratio_cells(row: Row) -> list[str]:
    return [row.model] + [
        f"{rounded(row.ratio(peer))} ({peer.seeds})" if isinstance(peer, Score) else peer
        for peer in row.peers.values()
    ]


def print_overall(title: str, rows: list[Row]) -> None:
    if ratios := [row.ratio(best) for row in rows if (best := best_of(row.peers.values()))]:
        mean = math.prod(ratios) ** (1 / len(ratios))
        print(
            f"\n{title} (models: {len(ratios)}): "
            f"least ratio {rounded(min(ratios))}, geometric mean {rounded(mean)}."
        )


def print_results(rows: list[Row]) -> None:
    figures = ["RMSE", "CPU s", "seeds"]
    header = ["model", "parameters", *figures, "best peer", *figures, "ratio"]
    print_table(header, map(summary_cells, rows))
    print_table(["our efficiency over theirs (seeds)", *rows[0].peers], map(ratio_cells, rows))
    print_overall("Beside the best peer", rows)
    # An answer by quadrature is as good as the truth, and its ratio would swamp the mean.
    inexact = [row for row in rows if isinstance(row.ours, str) or row.ours.error > LEAST_ERROR]
    if len(inexact) < len(rows):
        print_overall(f"Where our RMSE is above {LEAST_ERROR:.0e}", inexact)
    if walls := [[row.model, f"{row.jags_wall:.1f}"] for row in rows if row.jags_wall]:
        print_table(["model", "one JAGS + bridgesampling answer, whole process, wall s"], walls)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=PROBLEMS | OUTSIDE, default=list(PROBLEMS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", type=int, default=20, help="at most (default: %(default)s)")
    parser.add_argument(
        "--seconds",
        type=float,
        default=40,
        help="a peer's allowance of wall time on one model (default: %(default)s); it is four "
        "times this on 1,000 parameters, and bayesodds gets half of this once compiled",
    )
    options = parser.parse_args()
    if options.seeds < 1 or options.seconds <= 0:
        parser.error("--seeds and --seconds must be positive")
    contest = Contest([PEERS[key] for key in options.peers], options.seeds, options.seconds)
    print_results([contest.run(model) for model in PROBLEMS | OUTSIDE if model in options.models])


if __name__ == "__main__":
    main()
