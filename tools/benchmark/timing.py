"""Times commands in turn, so that drift in the machine touches them all alike."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# A command that is slower than this is run only three times, with no untimed run before them.
SLOW_SECONDS = 1.0


@dataclass
class Contender:
    name: str
    command: Sequence[str | Path]
    folder: Path | None = None
    """Where it runs. Without one it gets a new, empty folder each time."""
    codes: tuple[int, ...] = (0,)
    prepare: Callable[[], None] | None = None
    """Runs, untimed, before each run."""
    needs: str | None = None
    """The program that must be installed, when that is not the command's first word."""
    memory_cap: int | None = None
    """In bytes. A run that needs more fails."""
    code: int = 0
    output: str = ""
    cpu_seconds: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    peak_kib: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def peak_megabytes(self) -> float:
        return self.peak_kib * 1024 / 1e6


def race(contenders: Sequence[Contender], runs: int, scratch: Path) -> None:
    """One untimed round, then `runs` timed ones. Deleting slows what follows, so it waits for the end."""
    outputs = Path(tempfile.mkdtemp(dir=scratch))
    for round_number in range(runs + 1):
        for contender in contenders:
            if len(contender.seconds) >= min(3, runs) and contender.median > SLOW_SECONDS:
                continue
            folder = contender.folder or Path(tempfile.mkdtemp(dir=outputs))
            if contender.prepare:
                contender.prepare()
            os.sync()
            run_once(contender, folder, is_timed=round_number > 0)
            if contender.code not in contender.codes:
                raise SystemExit(f"{contender.name} exited {contender.code}:\n{contender.output}")
    shutil.rmtree(outputs)


def run_once(contender: Contender, folder: Path, is_timed: bool = True) -> None:
    cap = ["prlimit", f"--data={contender.memory_cap}"] if contender.memory_cap else []
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*cap, *contender.command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        contender.code = process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
        contender.output = log.read().decode(errors="replace")
    if is_timed or seconds > SLOW_SECONDS:
        contender.seconds.append(seconds)
        contender.cpu_seconds.append(usage.ru_utime + usage.ru_stime)
        contender.peak_kib = max(contender.peak_kib, usage.ru_maxrss)


def watched_edits(command: Sequence[str | Path], source: Path, installed: Path, runs: int) -> list[float]:
    """Seconds from saving `source` until `installed` has the change."""
    delays = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            if not any("Watching" in line for line in watcher.stderr or ()):
                raise SystemExit("the watcher did not start")
            for edit in range(runs):
                time.sleep(1)
                text = f"{source.read_text()}\nEdit {edit}.\n"
                start = time.perf_counter()
                source.write_text(text)
                while installed.read_text() != text:
                    if time.perf_counter() - start > 30:
                        raise SystemExit("a watched edit never arrived")
                    time.sleep(0.002)
                delays.append(time.perf_counter() - start)
        finally:
            watcher.terminate()
    return delays
