"""The estimate so far, for when the time runs out."""

from bayesodds.estimators.result import Evidence
from bayesodds.numerics import interruptions
from bayesodds.numerics.progress import Lasting, Report, Running


class SoFar:
    """A report that passes each message on, and keeps each method's latest estimate."""

    def __init__(self, report: Report) -> None:
        self._report, self._latest, self._attempts = report, dict[str, Running](), list[str]()

    def __call__(self, text: str) -> None:
        # First, as a callback that was cut short leaves values that are wrong.
        interruptions.check()
        if isinstance(text, Running):
            self._latest[text.method] = text
        elif isinstance(text, Lasting):
            self._attempts.append(str(text))
        self._report(text)

    def result(self, reason: str) -> Evidence:
        best = min(self._latest.values(), key=lambda running: running.se, default=None)
        if best is None:
            return unfinished(reason)
        failure = f"{reason} before the estimate was finished and checked"
        return Evidence(best.log_z, best.se, best.method, {}, (failure,), tuple(self._attempts))


def unfinished(reason: str) -> Evidence:
    return Evidence(float("nan"), float("inf"), "none", {}, (f"{reason} before any estimate",))
