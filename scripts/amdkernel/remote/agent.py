"""The far side of `--via`. This file's text is sent first, so it imports nothing of the pack.

Both sides write lines of the form `MARK verb text`, and a ping each second. The agent unpacks a parcel into a
temporary folder and runs each job in a process of its own. When its input ends or falls silent, it ends every
process below it and removes the folder.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import io
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

MARK = b"@amdkernel-via "
PING_SECONDS = 1.0
SILENCE_SECONDS = 45.0
PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_BYTES_PER_LINE = 720  # srun forwards output in pieces of 1 KiB
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_writing, _starting = threading.Lock(), threading.Lock()


def line(verb: str, text: bytes = b"") -> bytes:
    return MARK + verb.encode() + b" " + text + b"\n"


def parse(received: bytes) -> tuple[str, bytes]:
    """The verb is empty for a line of somebody else's, such as a login banner."""
    verb, _, text = received.partition(MARK)[2].strip().partition(b" ")
    return verb.decode(errors="replace"), text


def data_lines(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _BYTES_PER_LINE):
        yield line("data", base64.b64encode(data[start : start + _BYTES_PER_LINE]))


def prctl(option: int, value: int) -> None:
    if _LIBC:
        _LIBC.prctl(option, value)


def descendants(root: int) -> list[int]:
    """The live processes below `root`, whichever group or session they have moved to."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = stat.read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(stat.parent.name))
    found = list(children.get(root, []))
    for process in found:
        found.extend(children.get(process, []))
    return found


def send_signal(processes: list[int], number: int) -> None:
    for process in processes:
        with contextlib.suppress(OSError):
            os.kill(process, number)


def serve(silence_seconds: float) -> None:
    prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans stay below this process, where they can be found
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="via-")).resolve()
    try:
        _send(line("hello", socket.gethostname().encode()))
        threading.Thread(target=_ping, daemon=True).start()
        parcel = io.BytesIO()
        for verb, text in _receive(silence_seconds):
            if verb == "data":
                parcel.write(base64.b64decode(text))
            elif verb == "run":
                threading.Thread(target=_work, args=(parcel, folder), daemon=True).start()
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        _starting.acquire()  # from here on, nothing is unpacked or started
        deadline = time.monotonic() + 5  # a process stuck in the GPU's driver cannot be killed
        while (left := descendants(os.getpid())) and time.monotonic() < deadline:
            send_signal(left, signal.SIGKILL)
            time.sleep(0.02)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)


def _receive(silence_seconds: float) -> Iterator[tuple[str, bytes]]:
    rest = b""
    while select.select([0], [], [], silence_seconds)[0] and (block := os.read(0, 1 << 16)):
        *lines, rest = (rest + block).split(b"\n")
        yield from map(parse, lines)


def _send(message: bytes) -> None:
    with _writing, contextlib.suppress(OSError):
        os.write(1, message)  # a line is shorter than PIPE_BUF, so it is written whole


def _ping() -> None:
    while True:
        time.sleep(PING_SECONDS)
        _send(line("ping"))


def _work(parcel: io.BytesIO, folder: Path) -> None:
    try:
        with _starting:
            zipfile.ZipFile(parcel).extractall(folder)
            (folder / "tmp").mkdir()
        for job in sorted((folder / "jobs").iterdir()):
            for message in data_lines(_run(job, folder)):
                _send(message)
            _send(line("result"))
        _send(line("done"))
    except Exception as error:
        _send(line("error", " ".join(str(error).split())[:500].encode()))


def _run(job: Path, folder: Path) -> bytes:
    search_path = os.pathsep.join(filter(None, [str(folder / "pack"), os.environ.get("PYTHONPATH")]))
    own = {"PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(folder / "tmp")}
    command = [sys.executable, "-c", "from amdkernel.remote.parcel import run_job; run_job()", str(job)]
    with _starting:
        process = subprocess.Popen(
            command, cwd=folder / "pack", env={**os.environ, **own}, stdin=subprocess.DEVNULL, stdout=2
        )
    if status := process.wait():
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        raise RuntimeError(f"the Python process {how} before it had a result")
    return job.with_suffix(".result").read_bytes()
