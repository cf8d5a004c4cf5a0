"""Give a command the options for reading a data file."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

from bayesodds.errors import InputError
from bayesodds.io.tables.options import Reading


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Show each field of `Reading` as a flag, and hand them to the command as its `reading`."""
    flags, own = signature(Reading).parameters, signature(command)

    @wraps(command)
    def with_flags(**options: Any) -> None:
        given = {name: options.pop(name) for name in flags}
        reading = Reading(**{name: value for name, value in given.items() if value != []})
        for fault in reading.faults():
            raise InputError(fault)
        command(reading=reading, **options)

    parameters = [one for one in own.parameters.values() if one.name != "reading"]
    vars(with_flags)["__signature__"] = own.replace(parameters=[*parameters, *flags.values()])
    with_flags.__annotations__ = command.__annotations__ | Reading.__annotations__
    return with_flags
