"""Time the ready-made tests: warm beside BayesFactor and pingouin, and as whole commands.

A peer that is not installed is left out. Name `peers` or `commands` to run only that part.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesodds as bo

RNG = np.random.default_rng(0)
PEER_STATISTICS = 10_000  # of the 100,000, as pingouin takes them one at a time


def predictors(count: int) -> pd.DataFrame:
    frame = pd.DataFrame(RNG.normal(size=(200, count))).add_prefix("x")
    return frame.assign(y=frame.iloc[:, :3] @ np.array([0.5, 0.3, 0.2]) + RNG.normal(size=200))


def design(factors: str, repeats: int, subjects: int = 0) -> pd.DataFrame:
    """Factors of two levels. Any subjects have an intercept, and a slope for each factor."""
    cells = product(range(max(subjects, 1)), range(repeats), *[("lo", "hi")] * len(factors))
    frame = pd.DataFrame(cells, columns=["id", "trial", *factors])
    signs = np.column_stack([np.ones(len(frame)), (frame[[*factors]] == "hi") - 0.5])
    own = RNG.normal(0, 0.4 * bool(subjects), (subjects + 1, signs.shape[1]))[frame["id"]]
    frame["y"] = 0.4 * signs[:, 1] + (own * signs).sum(axis=1) + RNG.normal(size=len(frame))
    return frame.assign(id="s" + frame["id"].astype(str))


def warm(call: Callable[[], Any]) -> tuple[float, Any]:
    call()
    started = time.process_time()
    found = call()
    return time.process_time() - started, found


def peers(folder: Path) -> None:
    jobs: dict[str, tuple[pd.DataFrame, Callable[[Any], bo.Comparison]]] = {
        "subsets": (predictors(14), lambda rows: bo.regression("y ~ .", rows)),
        "factorial": (design("ABCD", 10), lambda rows: bo.anova("y ~ A * B * C * D", rows)),
        "slopes": (design("AB", 20, 100), lambda rows: bo.anova("y ~ A * B", rows, subject="id")),
    }
    for name, (frame, call) in jobs.items():
        seconds, found = warm(lambda frame=frame, call=call: call(frame))
        worst = max(found.bayes_factor(model, "null").se for model in found.evidence)
        line = f"{name}: {len(found.evidence):,} models in {seconds:.3g} s, error up to {worst:.2g}"
        if shutil.which("Rscript"):
            frame.to_csv(file := folder / f"{name}.csv", index=False)
            script = Path(__file__).parent / "peers" / "bayesfactor.R"
            printed = subprocess.check_output(["Rscript", script, name, file], text=True)
            theirs, error = map(float, printed.split())
            line += f"; BayesFactor {theirs:.3g} s ({theirs / seconds:,.0f} x), up to {error:.2g}"
        print(line, flush=True)
    t = RNG.normal(1.5, 1.5, 100_000)
    seconds = warm(lambda: bo.ttest(t=t, n=(50, 50)))[0]
    line = f"{len(t):,} t statistics in {seconds:.3g} s"
    if importlib.util.find_spec("pingouin"):
        from pingouin import bayesfactor_ttest

        some = warm(lambda: [bayesfactor_ttest(x, 50, 50) for x in t[:PEER_STATISTICS]])[0]
        theirs = some * len(t) / PEER_STATISTICS
        line += f"; pingouin {theirs:.3g} s at its rate ({theirs / seconds:,.0f} x)"
    print(line, flush=True)


def commands(folder: Path) -> None:
    repeated = design("ABC", 1, 240)
    anova = ["anova", "y ~ A * B * C", "--subject", "id"]
    jobs = {
        "t test": (design("A", 30), ["ttest", "--column", "y", "--group", "A"]),
        "2 x 2 x 2, 240 subjects": (repeated, anova),
        "the same, 5% missing": (repeated.sample(frac=0.95, random_state=0), anova),
        "20 predictors": (predictors(20), ["regression", "y ~ ."]),
    }
    for number, (name, (frame, (command, *options))) in enumerate(jobs.items()):
        frame.to_csv(file := folder / "data.csv", index=False)
        words = [sys.executable, "-m", "bayesodds", command, file, *options]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*words, "--out", folder / str(number)], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed.")
        wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
        print(
            f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB", flush=True
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("commands", "peers"):
        with tempfile.TemporaryDirectory() as scratch:
            {"peers": peers, "commands": commands}[part](Path(scratch))
