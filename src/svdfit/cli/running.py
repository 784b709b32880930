"""Running a verb: a user's mistake gets one line and a non-zero exit."""

import gc
import io
import os
import signal
import sys
import warnings
from typing import Any, NoReturn

import typer

from svdfit.cli.verbs import app
from svdfit.errors import SvdfitError
from svdfit.report.plain import printable


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are removed
    # Searching the libraries' objects for garbage, on import and at exit, would take an eighth of a short run.
    gc.set_threshold(20_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = typer.main.get_command(app).main(arguments or ["--help"], "svdfit", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        return 141
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except (SvdfitError, OSError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("Out of memory. Use fewer rows or columns.", 1)
    except Exception as error:
        # Typer does not export the base class of its usage errors.
        if not hasattr(error, "format_message"):
            raise
        return _fail(f"{error.format_message()} See --help.", 2)


def _fail(message: str, status: int) -> int:
    print(f"svdfit: error: {printable(message)}", file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"svdfit: warning: {printable(str(message))}", file=sys.stderr)
