"""Install the peers, and run each as its own process under a time limit."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Timer

from peers.protocol import BRIDGES, Answer, Task

FOLDER = Path(__file__).resolve().parent
# Idle BLAS threads spin, which would add to a peer's CPU seconds and buy it nothing.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONPATH": str(FOLDER.parent),
}

Command = tuple[str | Path, ...]


class PeerError(Exception):
    """A peer would not install or would not run."""


def last_words(errors: str) -> str:
    """Return the line of a traceback or an R error that says what went wrong."""
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    telling = [line for line in lines if not line.startswith(("Calls:", "Execution halted"))]
    return telling[-1] if telling else "it gave no reason"


@dataclass(frozen=True)
class Peer:
    name: str
    setup: Command  # installs it, or fails if it is missing
    command: Command
    variants: tuple[str, ...] = ("",)
    stay: float = 1.0  # the share of its allowance that it may use after its first answer

    def install(self) -> None:
        try:
            subprocess.run(self.setup, check=True, capture_output=True, text=True)
        except FileNotFoundError as error:
            raise PeerError(f"would not install: {error}") from error
        except subprocess.CalledProcessError as error:
            raise PeerError(f"would not install: {last_words(error.stderr)}") from error

    def answers(self, task: Task, seconds: float) -> Iterator[tuple[Answer, float]]:
        """Yield each answer that comes in time, with the wall seconds since the launch."""
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
            path = Path(folder) / "task.json"
            task.write(path)
            started = time.perf_counter()
            process = subprocess.Popen(
                [*self.command, path],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=folder,  # jaxns leaves a log file wherever it runs
                env=os.environ | ENVIRONMENT,
                start_new_session=True,  # so that its children can be stopped with it
            )

            def stop() -> None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

            timer = Timer(seconds, stop)
            timer.start()
            with process:
                try:
                    for line in process.stdout:
                        if line.startswith("{"):
                            yield Answer(**json.loads(line)), time.perf_counter() - started
                    process.wait()
                finally:
                    timer.cancel()
                    stop()
            if process.returncode and time.perf_counter() - started < seconds:
                errors.seek(0)
                raise PeerError(f"would not run: {last_words(errors.read())}")


def r_packages(*names: str) -> Command:
    return ("Rscript", "-e", "; ".join(f"library({name})" for name in names))


def in_own_environment(name: str, script: str) -> Peer:
    """Return a peer whose script names its dependencies, which uv installs apart from ours."""
    options = ("--quiet", "--python", sys.executable, "--script", FOLDER / script)
    setup = ("uv", "sync", "--compile-bytecode", *options)
    # These trail bridge sampling by orders of magnitude, so a few seeds place them.
    return Peer(name, setup, ("uv", "run", *options), stay=0.2)


PEERS = {
    "jags": Peer(
        "JAGS + bridgesampling",
        r_packages("rjags", "bridgesampling", "jsonlite"),
        ("Rscript", FOLDER / "bridge.R"),
        BRIDGES,
    ),
    "nuts": Peer(
        "NUTS + bridgesampling",
        r_packages("bridgesampling", "jsonlite"),
        (sys.executable, FOLDER / "nuts.py"),
        BRIDGES,
    ),
    "pymc": in_own_environment("PyMC SMC", "pymc_smc.py"),
    "dynesty": in_own_environment("dynesty", "dynesty_nested.py"),
    "jaxns": in_own_environment("jaxns", "jaxns_nested.py"),
}
