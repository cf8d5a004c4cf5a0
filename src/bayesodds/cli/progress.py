"""Show how a long command is getting on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bayesodds.numerics.printing import printable

Tell = Callable[[str], None]


@contextmanager
def showing_progress() -> Iterator[tuple[Tell, Tell]]:
    """Yield a function for passing news, and one for lines that must stay. Ctrl-C quits at once."""
    from rich.console import Console
    from rich.text import Text

    from bayesodds.cli.interrupts import quitting_on_interrupt

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with console.status("starting") as status, quitting_on_interrupt(status.stop):

        def progress(text: str) -> None:
            (status.update if console.is_terminal else console.print)(Text(printable(text)))

        yield progress, lambda text: console.print(printable(text))
