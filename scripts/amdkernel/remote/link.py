"""The near side of `--via`: start the command, send a parcel, and collect the results."""

from __future__ import annotations

import base64
import contextlib
import math
import queue
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from amdkernel.cli import CouldNotRunError
from amdkernel.remote import agent, rocjitsu

_GRACE_SECONDS = 8.0
_PROMPTS = re.compile(r"^(?:>>> )+")


@dataclass(frozen=True)
class Via:
    command: str
    python: str = "python3"
    timeout: float = 600.0  # until the far side answers
    silence: float = agent.SILENCE_SECONDS  # after which either side takes the connection for lost

    @property
    def names_emulator(self) -> bool:
        return rocjitsu.is_named_in(shlex.split(self.command))

    def words(self) -> list[str]:
        """The added words mean the same with or without a shell, as ssh uses one and srun does not.

        Python's interactive mode runs each line of its input at once, and leaves the input open.
        """
        words = []
        for word in shlex.split(self.command):
            words.append(word)
            if PurePosixPath(word).name == "srun":
                # Behind ssh, nothing here could take a waiting job out of the queue.
                words.append(f"--immediate={math.ceil(self.timeout)}")
        return [*words, self.python, "-I", "-i", "-q"]


@dataclass
class Reply:
    host: str = ""
    results: list[bytes] = field(default_factory=list)
    emulated: bool = False
    races: list[str] = field(default_factory=list)


def exchange(via: Via, parcel: bytes, cancelled: threading.Event) -> Reply:
    """However this ends, the command has ended by then."""
    link = _Link(via, parcel)
    try:
        link.collect(cancelled)
    except _BrokenError as error:
        link.close()
        raise CouldNotRunError(link.explain(str(error))) from None
    finally:
        link.close()
    link.reply.emulated = via.names_emulator or link.log.seen
    link.reply.races = link.log.races
    return link.reply


class _BrokenError(Exception):
    """Its text is empty when the command simply ended."""


class _Link:
    def __init__(self, via: Via, parcel: bytes) -> None:
        self.via, self.reply, self.log = via, Reply(), rocjitsu.Log()
        self._received: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._last_words: deque[str] = deque(maxlen=4)
        self._connected, self._closing = threading.Event(), threading.Event()
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                via.words(),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                preexec_fn=_end_with_this_process,  # noqa: PLW1509
            )
        except OSError as error:
            raise CouldNotRunError(
                f"cannot start {via.words()[0]} for --via: {error.strerror}. Give a whole command, such as "
                "'ssh box'."
            ) from None
        self._threads = [
            threading.Thread(target=self._write, args=(self._process.stdin, parcel), daemon=True),
            threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True),
            threading.Thread(target=self._relay, args=(self._process.stderr,), daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def collect(self, cancelled: threading.Event) -> None:
        has_own_limit = any(word.startswith("--immediate=") for word in self.via.words())
        deadline = time.monotonic() + self.via.timeout + _GRACE_SECONDS * has_own_limit
        data = bytearray()
        while not cancelled.is_set():
            try:
                verb, text = self._received.get(timeout=0.1)
            except queue.Empty:
                if time.monotonic() < deadline:
                    continue
                if self._connected.is_set():
                    raise _BrokenError(
                        f"lost the connection: it was silent for {self.via.silence:g} seconds"
                    ) from None
                raise _BrokenError(
                    f"gave no answer in {self.via.timeout:g} seconds. If it waits in a queue, raise "
                    "--via-timeout"
                ) from None
            deadline = time.monotonic() + self.via.silence
            if verb == "hello":
                if self._connected.is_set():
                    raise _BrokenError(
                        "started several copies of Python. Ask for one task, as with srun -n 1"
                    )
                self.reply.host = text.decode(errors="replace")
                self._connected.set()
            elif verb == "data":
                data += text
            elif verb == "result":
                self.reply.results.append(base64.b64decode(data))
                data.clear()
            elif verb == "done":
                return
            elif verb == "error":
                raise _BrokenError(f"failed: {text.decode(errors='replace')}")
            elif verb == "end":
                raise _BrokenError
        raise _BrokenError("was cancelled")

    def close(self) -> None:
        """The end of its input tells the agent to clean up. Signals are for a command that stays."""
        if self._closing.is_set():
            return
        self._closing.set()
        ended = self._ends_within(_GRACE_SECONDS if self._connected.is_set() else 0.2)
        family = [] if ended else [self._process.pid, *agent.descendants(self._process.pid)]
        for number in (signal.SIGTERM, signal.SIGCONT):
            agent.send_signal(family, number)
        if not self._ends_within(_GRACE_SECONDS):
            agent.send_signal([self._process.pid, *agent.descendants(self._process.pid)], signal.SIGKILL)
            self._process.wait()
        for thread in self._threads:
            thread.join(timeout=2)

    def explain(self, problem: str) -> str:
        status = self._process.returncode
        if not problem and self._connected.is_set():
            problem = f"lost the connection before there was a result (status {status})"
        elif not problem and status == 0:
            problem = "ended without running Python. It must pass standard input on, as `docker exec -i` does"
        elif not problem:
            problem = (
                f"ended with status {status} before Python answered. Check that `{self.via.command} "
                f"{self.via.python} -V` works; if its time in a queue ran out, raise --via-timeout"
            )
        return "\n| ".join(
            [f"--via '{self.via.command}' {problem}. Nothing was recorded.", *self._last_words]
        )

    def _ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def _write(self, stream: IO[bytes], parcel: bytes) -> None:
        with contextlib.suppress(OSError), stream:
            stream.write(_opening(self.via))
            stream.flush()
            # Whatever came before the agent's answer would be read by Python's prompt.
            while not self._connected.wait(0.05):
                if self._closing.is_set():
                    return
            stream.writelines([*agent.data_lines(parcel), agent.line("run")])
            stream.flush()
            while not self._closing.wait(agent.PING_SECONDS):
                stream.write(agent.line("ping"))
                stream.flush()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for received in stream:
                message = agent.parse(received)
                if message[0]:
                    self._received.put(message)
                else:
                    self._show(received)
        self._received.put(("end", b""))

    def _relay(self, stream: IO[bytes]) -> None:
        with stream:
            for received in stream:
                self._show(received)

    def _show(self, received: bytes) -> None:
        text = _PROMPTS.sub("", received.decode(errors="replace")).rstrip()
        if text and not self.log.take(text):
            self._last_words.append(text[:300])
            print(text, file=sys.stderr, flush=True)


def _end_with_this_process() -> None:
    """On SIGINT, ssh ends and a waiting srun leaves the queue."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    agent.prctl(agent.PR_SET_PDEATHSIG, signal.SIGINT)


def _opening(via: Via) -> bytes:
    """It starts with what any Python 3 can run, and is encoded so that a terminal's echo is no message."""
    source = Path(agent.__file__).read_text(encoding="utf-8") + f"\nserve({via.silence})\n"
    old = agent.line("error", b"its Python is older than 3.10; name a newer one with --via-python")
    terminal = agent.line("error", b"it opens a terminal; leave out ssh -t, docker -t or srun --pty")

    def hidden(data: bytes) -> str:
        return f"base64.b64decode({base64.b64encode(data)!r})"

    return (
        "import base64, os, sys; "
        f"refusal = {hidden(terminal)} if os.isatty(0) "
        f"else {hidden(old)} if sys.version_info < (3, 10) else b''; "
        "_ = refusal and (os.write(1, refusal), os._exit(1))\n"
        f"os.environ.update({ {rocjitsu.VARIABLE: '1'} if via.names_emulator else {} }); "
        f"exec({hidden(source.encode())})\n"
        "os._exit(1)\n"
    ).encode()
