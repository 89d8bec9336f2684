"""A kernel's process as the judge sees it. A crash or a hang there is an exception here."""

from __future__ import annotations

import ctypes
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from amdkernel import processes
from amdkernel.cli import CouldNotRunError
from amdkernel.harness.results import InterpreterGapError, KernelError, Status, UnsupportedError
from amdkernel.harness.runner import Runner
from amdkernel.harness.task import TaskError
from amdkernel.harness.tensors import Tensor
from amdkernel.harness.tracebacks import explain
from amdkernel.records import from_json
from amdkernel.remote import rocjitsu

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.2
_LOG_LINES = 12
_BUILD_SECONDS = 1800
# The most specific first.
_NOT_THE_KERNELS: dict[str, type[Exception]] = {
    "task": TaskError,
    "interpreter": InterpreterGapError,
    "unsupported": UnsupportedError,
}


class _Pulse(ctypes.Structure):
    """Shared with the kernel's process. Times are those of time.monotonic()."""

    _fields_ = (("last_progress", ctypes.c_double), ("building_since", ctypes.c_double))


class KernelProcess:
    """Start it before the judge touches a GPU or imports Triton: it can then be forked, saving seconds."""

    def __init__(self) -> None:
        can_fork = sys.platform == "linux" and not torch.cuda.is_initialized() and "triton" not in sys.modules
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        self._folder = tempfile.TemporaryDirectory(prefix="amdkernel-", ignore_cleanup_errors=True)
        self._scratch = Path(self._folder.name)
        self._pulse = context.RawValue(_Pulse)
        self._channel, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self._scratch, self._pulse))
        self._process.start()
        far_end.close()
        self.status = Status()  # the Runner's, as of its last answer
        self.is_usable = True

    def request(self, method: str, *arguments: Any, timeout: float) -> Any:
        """Call a method of the `Runner`. The answer is JSON on its own channel, so prints are harmless."""
        self.is_usable = False
        try:
            self._channel.send((method, arguments))
            self._wait(timeout)
            answer = json.loads(self._channel.recv_bytes())
        except (EOFError, ConnectionError):
            raise self._death() from None
        self.status = from_json(Status, answer["status"])
        self.is_usable = answer.get("fault") not in (
            "crash",
            "build",
            "tampering",
            "unsupported",
            "interpreter",
        )
        if "fault" not in answer:
            return answer["result"]
        if answer["fault"] in _NOT_THE_KERNELS:
            raise _NOT_THE_KERNELS[answer["fault"]](answer["message"])
        # LLVM prints its diagnostics, and Triton's exception says only that it failed.
        printed = self._log_tail() if answer["fault"] == "build" else ""
        raise KernelError(answer["fault"], answer["message"] + (printed if "error" in printed else ""))

    def outputs(self, device: str) -> list[Tensor]:
        """Those of the last request that delivered any."""
        return torch.load(self._scratch / "outputs.pt", map_location=device, weights_only=True)

    def close(self) -> None:
        """Ends the compilers that it started too."""
        with suppress(OSError, AttributeError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join(timeout=10)
        self._channel.close()
        if rocjitsu.is_active():
            with suppress(OSError):
                rocjitsu.forward((self._scratch / "log").read_bytes().decode(errors="replace"))
        self._folder.cleanup()

    def _wait(self, timeout: float) -> None:
        polled = time.monotonic()
        deadline = polled + timeout
        while not self._channel.poll(_POLL_SECONDS):
            if not self._process.is_alive() and not self._channel.poll():
                raise EOFError
            if since := self._pulse.building_since:
                if time.monotonic() - since > max(timeout, _BUILD_SECONDS):
                    raise UnsupportedError(f"the compiler did not finish in {_BUILD_SECONDS} seconds")
                deadline += time.monotonic() - polled
            polled = time.monotonic()
            if polled < deadline:
                continue
            if self._pulse.last_progress > deadline - timeout / 2:
                raise InterpreterGapError(
                    f"the kernel was still making progress on the CPU after {timeout:g} seconds. "
                    "Use smaller SHAPES (the large one belongs in BENCH_SHAPE), or raise --timeout."
                )
            raise KernelError(
                "hang",
                f"no answer in {timeout:g} seconds. Look for a loop that never ends, or a barrier that some "
                f"threads miss. If it is only slow, raise --timeout.{self._log_tail()}",
            )

    def _death(self) -> Exception:
        self._process.join(timeout=10)
        code = self._process.exitcode or 0
        if code == -9:
            return UnsupportedError("the kernel's process was killed, most likely for lack of memory")
        how = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited early, with status {code}"
        if self._pulse.building_since:
            return UnsupportedError(
                f"the compiler {how}, which says nothing of the kernel.{self._log_tail()}"
            )
        return KernelError("crash", f"the kernel's process {how}.{self._log_tail()}")

    def _log_tail(self) -> str:
        with (self._scratch / "log").open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - 4096, 0))
            lines = log.read().decode(errors="replace").splitlines()[-_LOG_LINES:]
        return "".join(["\nIts last output:", *(f"\n| {line}" for line in lines)]) if lines else ""


def _serve(channel: Connection, scratch: Path, pulse: _Pulse) -> None:
    @contextmanager
    def building() -> Iterator[None]:
        before = pulse.building_since
        pulse.building_since = before or time.monotonic()
        try:
            yield
        finally:
            pulse.building_since = before

    _detach(scratch)
    runner = Runner(scratch, lambda: setattr(pulse, "last_progress", time.monotonic()), building)
    encode, send = json.dumps, channel.send_bytes
    while True:
        method, arguments = channel.recv()
        try:
            answer = {"result": getattr(runner, method)(*arguments)}
        except BaseException as error:
            answer = _fault(error)
        send(encode({**answer, "status": asdict(runner.status())}).encode())


def _fault(error: BaseException) -> dict[str, Any]:
    """The runner has turned what the kernel's code raised into one of ours, so anything else is our own."""
    if isinstance(error, KernelError):
        return {"fault": error.kind, "message": str(error)}
    for fault, kind in _NOT_THE_KERNELS.items():
        if isinstance(error, kind):
            return {"fault": fault, "message": str(error)}
    own = str(error) if isinstance(error, CouldNotRunError) else f"the harness failed: {explain(error)}"
    return {"fault": "unsupported", "message": own}


def _detach(scratch: Path) -> None:
    """Own process group, no terminal, no bytecode beside the user's files, and no life after the judge."""
    sys.dont_write_bytecode = True
    tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
    processes.keep_children_in_this_group()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        import resource

        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.stdout = sys.stderr = (scratch / "log").open("w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
