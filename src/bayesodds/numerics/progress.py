"""Tell the user how a long call is going: in a bar, in lines, or through their own function."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Self

from bayesodds.errors import InputError
from bayesodds.numerics import interruptions
from bayesodds.numerics.printing import printable, with_error

Report = Callable[[str], None]
Progress = Report | bool | None
_SILENCE = 4.0  # seconds, after which the last message is repeated
_UNASKED_DELAY = 2.0  # so that a quick call draws no bar
_TICK = 0.25
_calls = threading.local()


def silent(_: str) -> None:
    """Report nothing."""


class Running(str):
    """A message that also carries the estimate so far, and the `share` of the budget used."""

    method: str
    log_z: float
    se: float
    share: float

    @classmethod
    def of(cls, method: str, work: str, log_z: float, se: float, share: float = 0.0) -> Self:
        used = f", {min(share, 1):.0%} of the work budget" * bool(share)
        value = with_error(log_z, se) if se < float("inf") else f"{log_z:.1f}, roughly"
        message = cls(f"{method}: {work}, log Z = {value}{used}")
        message.method, message.log_z, message.se, message.share = method, log_z, se, share
        return message


class Lasting(str):
    """A message that stays above the bar, such as why a method was set aside."""


def prefixing(report: Report, name: object) -> Report:
    """Return a report that puts a model's name before each message, and keeps its kind."""

    def prefixed(text: str) -> None:
        message = type(text)(f"{name}: {text}")
        getattr(message, "__dict__", {}).update(getattr(text, "__dict__", {}))
        report(message)

    return prefixed


def _has_a_screen() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Bar:
    """It is drawn from `delay` seconds on, and erased at the end."""

    def __init__(self, delay: float) -> None:
        self._started, self._delay = time.monotonic(), delay
        self._shown: Any = None
        self._text, self._share = "starting", 0.0

    def __call__(self, text: str) -> None:
        if isinstance(text, Lasting) and self._shown is not None:
            self._shown.console.print(printable(text))
        self._text, self._share = text, getattr(text, "share", self._share)

    def draw(self) -> None:
        if (seconds := time.monotonic() - self._started) < self._delay:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if self._shown is None:
            # A notebook redraws a line as a terminal does. Its own widgets may not be installed.
            plain: dict[str, Any] = dict.fromkeys(("markup", "highlight", "emoji"), False)
            console = Console(stderr=True, force_terminal=True, force_jupyter=False, **plain)
            redirect: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
            self._shown = Live(console=console, auto_refresh=False, transient=True, **redirect)
            self._shown.start()
        of_time = seconds / (seconds + max(interruptions.seconds_left(), 0.0))
        bar, row = ProgressBar(1, max(self._share, of_time), 16), Table.grid(padding=(0, 1))
        for width in (16, 6, max(self._shown.console.width - 25, 10)):
            row.add_column(width=width, no_wrap=True)
        row.add_row(bar, f"{seconds:.0f} s", Text(printable(self._text), no_wrap=True))
        self._shown.update(row, refresh=True)

    def close(self) -> None:
        if self._shown is not None:
            self._shown.stop()


class _Lines:
    """Passes each message on, and repeats the last one while a step takes long."""

    def __init__(self, report: Report) -> None:
        self._report, self._lock = report, threading.Lock()
        self._text = "starting"
        self._started = self._told = time.monotonic()

    def __call__(self, text: str) -> None:
        with self._lock:
            self._text, self._told = text, time.monotonic()
            self._report(text)

    def draw(self) -> None:
        with self._lock:
            if (now := time.monotonic()) - self._told > _SILENCE:
                self._told = now
                self._report(f"{self._text} (still working after {now - self._started:.0f} s)")

    def close(self) -> None:
        """Nothing was drawn."""


def _display(progress: Progress) -> _Bar | _Lines | None:
    if callable(progress):
        return _Lines(progress)
    if progress is not None and not isinstance(progress, bool):
        raise InputError(f"progress must be True, False or a function, not {progress!r}.")
    if progress is False:
        return None
    if _has_a_screen():
        return _Bar(0.0 if progress else _UNASKED_DELAY)
    return _Lines(lambda text: print(printable(text), file=sys.stderr)) if progress else None


@contextmanager
def reporting(progress: Progress) -> Iterator[Report]:
    """Yield the function to report to. A call within another leaves the display to that one."""
    if getattr(_calls, "within", False):
        yield progress if callable(progress) else silent
        return
    display, done, errors = _display(progress), threading.Event(), list[BaseException]()

    def keep_drawing() -> None:
        try:
            while display is not None and not done.wait(_TICK):
                display.draw()
        except BaseException as error:  # the user's function may stop a run by raising
            errors.append(error)

    def report(text: str) -> None:
        for error in errors:
            raise error
        if display is not None:
            display(text)

    thread = threading.Thread(target=keep_drawing, daemon=True)
    thread.start()
    _calls.within = True
    try:
        yield report
    finally:
        _calls.within = False
        done.set()
        thread.join()
        if display is not None:
            display.close()


def shows_progress[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Turn the function's `progress` argument into a function that can be called."""

    @wraps(function)
    def shown(*args: P.args, **kwargs: P.kwargs) -> T:
        asked: Any = kwargs.get("progress")
        with reporting(asked) as kwargs["progress"]:
            return function(*args, **kwargs)

    return shown


def as_report(progress: Progress) -> Report:
    """For use within a function that `shows_progress`."""
    return progress if callable(progress) else silent
