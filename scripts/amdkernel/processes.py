"""Run other programs. Each has a time limit, and neither it nor its children outlive the script."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from amdkernel.cli import CouldNotRunError, on_termination

TIMEOUT_SECONDS = 1800
CANNOT_START = 127  # a shell's status for a program that it cannot find
SHARED_SCRIPTS = Path(__file__).resolve().parents[1]

Command = Sequence[str | Path]

_running: set[subprocess.Popen[bytes]] = set()
_stay_in_group = False


@dataclass(frozen=True)
class Finished:
    """What a program printed. `returncode` is None when it was stopped at its time limit."""

    returncode: int | None
    stdout: str
    stderr: str
    started: bool = True

    @property
    def failure(self) -> str:
        """How it ended, with its last line of output."""
        if self.returncode is None:
            return "it did not answer in time"
        status = self.returncode
        said = (self.stderr.strip() or (self.stdout.strip() if status > 0 else "")).splitlines()[-1:]
        return ": ".join([f"killed by signal {-status}" if status < 0 else f"exit status {status}", *said])


def run(
    command: Command,
    env: Mapping[str, str] | None = None,
    *,
    cwd: Path | str | None = None,
    timeout: float | None = TIMEOUT_SECONDS,
    stdin: bytes = b"",
) -> Finished:
    """Run a program to its end or its time limit. The result says how it went, and nothing is raised.

    Files take the output, because a process stuck in the driver survives a kill and would hold a pipe open.
    """
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        try:
            process = subprocess.Popen(
                command,
                env=env,
                cwd=cwd,
                stdin=given,
                stdout=out,
                stderr=err,
                start_new_session=not _stay_in_group,
            )
        except OSError as error:
            return Finished(CANNOT_START, "", f"cannot start {command[0]}: {error.strerror}", started=False)
        _running.add(process)
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _end(process)
            _running.discard(process)
        out.seek(0)
        err.seek(0)
        return Finished(status, out.read().decode(errors="replace"), err.read().decode(errors="replace"))


def run_tool(
    command: Command,
    env: Mapping[str, str] | None = None,
    *,
    cwd: Path | str | None = None,
    timeout: float = TIMEOUT_SECONDS,
    stdin: bytes = b"",
) -> Finished:
    """Like `run`, for a tool that is needed: it may fail, but not starting or not ending is exit 2."""
    finished = run(command, env, cwd=cwd, timeout=timeout, stdin=stdin)
    if not finished.started:
        raise CouldNotRunError(finished.stderr)
    if finished.returncode is None:
        raise CouldNotRunError(f"{command[0]} did not finish in {timeout:g} seconds")
    return finished


def python_command(module: str, *arguments: str | Path, folder: Path = SHARED_SCRIPTS) -> list[str]:
    """The command that calls `main()` of a module under `folder`, in a new Python that can import amdkernel.

    The working folder stays off its import path, where a user's file could shadow a module of ours.
    """
    code = f"import sys; sys.path[:1] = sys.argv[1:3]; del sys.argv[1:3]; from {module} import main; main()"
    return [sys.executable, "-B", "-c", code, str(folder), str(SHARED_SCRIPTS), *map(str, arguments)]


def keep_children_in_this_group() -> None:
    """For a process whose whole group its parent will end, and which therefore cannot clean up."""
    global _stay_in_group  # noqa: PLW0603
    _stay_in_group = True


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is not None:
        return
    with suppress(OSError, AttributeError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()


@on_termination
def _end_all() -> None:
    """A signal interrupts only the main thread, and other threads may be waiting for programs too."""
    for process in list(_running):
        _end(process)
