"""What every script shares: exit codes, the could-not-run error and JSON output."""

from __future__ import annotations

import argparse
import dataclasses
import io
import json
import math
import os
import signal
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import PurePath
from typing import NoReturn

EXIT_OK = 0
EXIT_FAILED = 1
EXIT_COULD_NOT_RUN = 2
EXIT_INTERRUPTED = 130
# Every message about a missing compiler, header, PyTorch or Triton ends with this.
SET_UP_HINT = "The rocm-setup skill's setup-toolchain.py installs it, with no GPU and no root."

_cleanups: list[Callable[[], None]] = []


class CouldNotRunError(Exception):
    """The script reached no verdict. The message names the cause and the way out."""


def new_parser(description: str | None, epilog: str | None = None) -> argparse.ArgumentParser:
    """A parser with `--json`. It takes no abbreviations, which a later option could make ambiguous."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog=epilog,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    return parser


def run_script(
    parser: argparse.ArgumentParser,
    main: Callable[[argparse.Namespace], int],
    argv: Sequence[str] | None = None,
) -> NoReturn:
    """Parse, call `main` and exit with its code.

    `CouldNotRunError` and `OSError` become a message on stderr and exit 2. With `--json`, stdout gets
    `{"error": MESSAGE}` too, so that a caller always has an object to read.
    """
    _tolerate_any_terminal()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _terminate)
    arguments = parser.parse_args(argv)
    try:
        code = main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would otherwise fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = EXIT_COULD_NOT_RUN
    except (CouldNotRunError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        if getattr(arguments, "json", False):
            print_json({"error": str(error)})
        code = EXIT_COULD_NOT_RUN
    except KeyboardInterrupt as interrupt:
        code = interrupt.args[0] if interrupt.args else EXIT_INTERRUPTED
    sys.exit(code)


def on_termination(cleanup: Callable[[], None]) -> Callable[[], None]:
    """Have `cleanup` called as soon as the script is told to stop."""
    _cleanups.append(cleanup)
    return cleanup


def _terminate(number: int, _frame: object) -> None:
    """SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that children and temporary folders go."""
    for cleanup in _cleanups:
        cleanup()
    raise KeyboardInterrupt(128 + number)


def print_json(value: object) -> None:
    print(to_json(value))


def to_json(value: object) -> str:
    """Strict JSON. Dataclasses, enums and paths are converted; NaN and infinities become null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _plain(value: object) -> object:
    if type(value) in (str, int):  # most of a large result
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _tolerate_any_terminal() -> None:
    """A name that the terminal's encoding lacks is escaped, not fatal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
