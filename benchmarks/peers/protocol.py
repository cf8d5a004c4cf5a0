"""How a peer is given its task, is timed and answers.

Its one argument is a JSON file that holds a Task. It prints an Answer as one line of JSON as
soon as it has one, so that finished seeds survive the time limit.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BRIDGES = ("normal", "Warp-III")  # the variants that bridge.R answers with


class Task(NamedTuple):
    model: str  # the name of the NumPyro function
    data: dict[str, Any]
    parameters: int
    seeds: int

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._asdict(), default=lambda array: array.tolist()))


class Answer(NamedTuple):
    log_z: float
    cpu: float
    se: float | None = None  # as the peer states it
    variant: str = ""


def read_task() -> Task:
    task = Task(**json.loads(Path(sys.argv[1]).read_text()))
    arrays = {key: np.array(value) for key, value in task.data.items() if isinstance(value, list)}
    return task._replace(data=task.data | arrays)


class Stopwatch:
    """CPU seconds of every thread of this process, less the pauses, which may nest."""

    def __init__(self) -> None:
        self.pauses = 0
        self.excluded = 0.0

    def read(self) -> float:
        return time.process_time() - self.excluded

    def pause(self) -> None:
        if not self.pauses:
            self.excluded -= time.process_time()
        self.pauses += 1

    def resume(self) -> None:
        self.pauses -= 1
        if not self.pauses:
            self.excluded += time.process_time()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        yield
        self.resume()

    def exclude_jax_compilation(self) -> None:
        """Pause whenever JAX traces or compiles, so that no seed is spent on warming up."""
        from jax import monitoring

        def listener(action: Callable[[], None]) -> Callable[..., None]:
            return lambda event, *_, **__: action() if "/core/compile/" in event else None

        # JAX records a scalar as each stage starts, and a duration as it ends.
        monitoring.register_scalar_listener(listener(self.pause))
        monitoring.register_event_duration_secs_listener(listener(self.resume))


STOPWATCH = Stopwatch()


def answer_seeds(task: Task, estimate: Callable[[int], tuple[float, float | None]]) -> None:
    """Time and print an estimate of log Z, with its stated error, for each seed."""
    for seed in range(1, task.seeds + 1):
        started = STOPWATCH.read()
        log_z, se = estimate(seed)
        print(json.dumps(Answer(log_z, STOPWATCH.read() - started, se)._asdict()), flush=True)
