"""Results that were made apart, as by separate jobs, and stand in for their models."""

from collections.abc import Hashable, Mapping

from bayesodds.comparison.same_data import check_alike
from bayesodds.comparison.shared_improper import check_profiles
from bayesodds.errors import InputError, UnreliableError
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.subject import Subject
from bayesodds.frontends.binding import BoundModel


def check_finished(
    finished: Mapping[Hashable, Evidence],
    others: Mapping[Hashable, BoundModel],
    check_data: bool,
    on_failure: str,
) -> None:
    """Hold them to the checks that their models would meet."""
    subjects = {name: Subject(bound) for name, bound in others.items()}
    for name, found in finished.items():
        if not found.reliable and on_failure == "raise":
            raise UnreliableError(
                f"Model {name!r}: its result is not reliable: {'; '.join(found.failures)}.\n"
                "To use it anyway, set on_failure to 'flag'."
            )
        if found.subject is not None and found.subject.record:
            subjects[name] = found.subject
        elif check_data:
            raise InputError(
                f"The result of {name!r} does not say what data it is about. It is not from one "
                "plain fit, or a global that its model reads has changed since. If you know that "
                "the data are the same, set check_data to false."
            )
    if check_data:
        check_alike((name, subject.observed) for name, subject in subjects.items())
    if subjects:
        check_profiles({name: subject.improper for name, subject in subjects.items()})
