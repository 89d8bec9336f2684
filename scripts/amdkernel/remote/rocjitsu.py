"""Recognise AMD's emulator, rocjitsu, and read its race reports.

A program sees it as an ordinary GPU, so its times would otherwise pass for a real card's. This follows the
emulator's documentation, and has not been run against the emulator itself.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

VARIABLE = "AMDKERNEL_ROCJITSU"  # --via sets it on the far side when its command names the emulator
_PREFIX = "[rocjitsu]"
_LIBRARY = re.compile(r"librocjitsu|rocjitsu[^/\s:]*\.so")


def is_named_in(words: Sequence[str]) -> bool:
    """Whether a command runs `mirage run`, `mirage exec` or `rocjitsu`. A host called mirage does not."""
    names = [PurePosixPath(part).name for word in words for part in word.split()]
    for at, name in enumerate(names):
        rest = names[at + 1 :]
        if name == "rocjitsu" and rest and (at == 0 or "--" in rest):
            return True
        if name == "mirage" and (rest[:1] in (["run"], ["exec"]) or (at == 0 and rest)):
            return True
    return False


def is_active() -> bool:
    """Whether this process runs on the emulator, which is preloaded under the HIP runtime."""
    loaded = os.environ.get("LD_PRELOAD", "")
    with suppress(OSError):
        loaded += Path("/proc/self/maps").read_text(encoding="utf-8", errors="replace")
    return VARIABLE in os.environ or bool(_LIBRARY.search(loaded))


def announce() -> None:
    """Tells the near side, which cannot see the emulator when a wrapper script starts it."""
    if is_active():
        print(f"{_PREFIX} is loaded", file=sys.stderr, flush=True)


def forward(text: str) -> None:
    """Copy the race reports in a kernel process's log to stderr, where `--via` and the user see them."""
    log = Log()
    for line in text.splitlines():
        log.take(line)
    for race in log.races:
        print(race, "END_RACE", sep="\n", file=sys.stderr, flush=True)


class Log:
    """Picks the emulator's lines out of a stream of output."""

    def __init__(self) -> None:
        self.seen = False
        self.races: list[str] = []
        self._in_race = False

    def take(self, line: str) -> bool:
        """Returns whether the line was the emulator's."""
        if re.match(r"RACE (?:\S+ )*type=", line):
            self.races.append(line)
            self._in_race = True
        elif self._in_race and line.strip() == "END_RACE":
            self._in_race = False
        elif self._in_race:
            self.races[-1] += f"\n{line}"
        elif not line.startswith(_PREFIX):
            return False
        self.seen = True
        return True
