"""What the command tells the user on stderr. Results go to stdout."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from USRegQALib.io.reading import InputWarning

_WIDTH = 60


def say(message: str) -> None:
    """One line, whatever a file's name or contents put into it."""
    _show_progress("")
    print("".join(each if each.isprintable() else " " for each in message), file=sys.stderr, flush=True)


def progress(stage: str, fraction: float) -> None:
    """A line that rewrites itself, on a terminal only."""
    _show_progress(f"{stage}: {fraction:.0%}" if fraction < 1 else "")


def announce_compilation() -> None:
    """Compile every kernel now if that is still to do, so that no later run stalls without a word.

    Call it after the inputs have been checked.
    """
    from USRegQALib import engine

    if not engine.is_compiled():
        say("Compiling the kernels for this computer. It takes up to a minute, once after each install.")
        engine.warm_up()


def progress_after_compilation(stage: str, fraction: float) -> None:
    """For a job that checks its own inputs, and reports a fraction of 0 when the work begins."""
    if not fraction:
        announce_compilation()
    progress(stage, fraction)


@contextmanager
def notes_for_warnings() -> Iterator[None]:
    """Show our own warnings as notes, and the libraries' only to someone who asks Python for them with -W."""
    with warnings.catch_warnings():
        if not sys.warnoptions:
            warnings.simplefilter("ignore")
        warnings.simplefilter("default", InputWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Note: {message}")
        yield


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:<{_WIDTH}.{_WIDTH}}\r", end="", file=sys.stderr, flush=True)
