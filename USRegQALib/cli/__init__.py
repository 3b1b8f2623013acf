"""The `usregqa` command.

A subcommand is the module of its name, with `add_arguments(parser)` and `run(arguments)`. Only the one that was asked
for is imported, and it imports nothing heavy outside `run`, so that help and usage errors come at once.
"""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from USRegQALib import __version__
from USRegQALib.cli import console
from USRegQALib.errors import InputError

COMMANDS = {
    "demo": "register a small simulated pair, to see what the results look like",
    "register": "register today's image to the planning image, and judge the result",
    "assess": "judge a transform from another program or from a person",
    "course": "follow one patient from day to day, learning the anatomy from the earlier scans",
    "track": "follow the target through a recorded session, with a verdict on every frame",
    "batch": "register every pair of a manifest, and report on the study",
    "commission": "test the registration on your own image pair, against tolerances",
    "constancy": "check today's scan of a phantom against its baseline",
    "report": "sign a stored result off, and draw its report again",
    "export": "write a signed result as a DICOM registration object",
    "train": "fit the verdict to your own trusted registrations",
}
_BAD_INPUT, _STOPPED = 2, 130
_BRIEF = {"register", "assess", "report", "export"}
"""These end before they make garbage worth collecting, and looking for it slows their imports by a tenth."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str]) -> int:
    """Run one command line and return its exit status. Any verdict, "reject" too, is a success."""
    try:
        with console.notes_for_warnings():
            arguments = _parser(argv[0] if argv else "").parse_args(argv)
            arguments.run(arguments)
    except (InputError, OSError) as error:
        console.say(f"usregqa: {error}")
        return _BAD_INPUT
    except MemoryError:
        console.say("usregqa: There is not enough memory for these images.")
        return _BAD_INPUT
    except KeyboardInterrupt:
        console.say("usregqa: Stopped.")
        return _STOPPED
    return 0


def process() -> NoReturn:
    """`main` as a whole process."""
    # A polite kill unwinds as Ctrl-C does, which clears away unfinished files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # We spread the work ourselves. The pools of NumPy's and SciPy's BLAS would only spin, from their import on.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if _BRIEF.intersection(sys.argv[1:2]):
        gc.disable()
    status = main(sys.argv[1:])
    # Collecting Numba's and SciPy's objects on the way out would take a tenth of a whole registration.
    gc.freeze()
    sys.exit(status)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="usregqa",
        description="Register ultrasound for radiotherapy, and say whether the result can be trusted.",
        epilog="Research software, not a medical device. Exit status: 0 for any verdict, 2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"USRegQA {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
