"""`--via`: call one of the pack's functions on another machine, through a command such as `ssh box`.

`link` starts the command and talks to `agent`, which it sends first and which supervises the work there.
`parcel` packs the call, with the files that `files` finds, and unpacks the result. None imports PyTorch.
"""

from __future__ import annotations

import argparse
import math
import shlex
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from amdkernel.cli import CouldNotRunError
from amdkernel.remote import labels, parcel
from amdkernel.remote.link import Reply, Via, exchange

__all__ = ["Via", "add_arguments", "call", "from_arguments", "spread"]


def add_arguments(parser: argparse.ArgumentParser, several: bool = False) -> None:
    add = parser.add_argument_group("running on another machine").add_argument
    add(
        "--via",
        action="append",
        default=[],
        metavar="'COMMAND'",
        help="run through this command, such as 'ssh box', 'srun -p mi300 --gpus 1' or 'docker exec -i box'"
        + ("; repeat it to share the work among machines" if several else ""),
    )
    add(
        "--via-python",
        default=Via.python,
        metavar="PATH",
        help="the Python that has PyTorch there (default: %(default)s)",
    )
    add(
        "--via-timeout",
        type=_seconds,
        default=Via.timeout,
        metavar="SECONDS",
        help="how long to wait for the connection or in the queue (default: %(default)g)",
    )


def from_arguments(arguments: argparse.Namespace) -> list[Via]:
    """One for each --via, so the list is empty when the work stays here."""
    for command in arguments.via:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise CouldNotRunError(f"cannot split --via {command!r} into words: {error}") from None
        if not words:
            raise CouldNotRunError("--via is empty; give a command, such as 'ssh box'")
    return [Via(command, arguments.via_python, arguments.via_timeout) for command in arguments.via]


def call(vias: Sequence[Via], function: str, *arguments: Any) -> Any:
    """The result of `function`, named as "module:name". It runs here when `vias` is empty."""
    if not vias:
        return parcel.find_function(function)(*arguments)
    if len(vias) > 1:
        raise CouldNotRunError("give --via once; only a sweep can be shared among machines")
    (reply,) = _exchange_all(vias, [parcel.pack(function, [arguments])])
    return labels.apply(parcel.unpack_result(reply.results[0]), vias[0], reply)


def spread(vias: Sequence[Via], function: str, jobs: Sequence[Sequence[Any]]) -> list[Any]:
    """Call `function` with each job's arguments, job i through `vias[i % len(vias)]`. For ranking by time."""
    vias = vias[: len(jobs)]
    emulated = CouldNotRunError(
        "a sweep ranks by time, and the times of AMD's emulator mean nothing. Leave out that --via, and "
        "use it with verify_correctness.py."
    )
    if any(via.names_emulator for via in vias):
        raise emulated
    replies = _exchange_all(vias, [parcel.pack(function, jobs[at :: len(vias)]) for at in range(len(vias))])
    if any(reply.emulated for reply in replies):
        raise emulated
    places = (divmod(job, len(vias)) for job in range(len(jobs)))
    return [
        labels.apply(parcel.unpack_result(replies[at].results[turn]), vias[at], replies[at])
        for turn, at in places
    ]


def _exchange_all(vias: Sequence[Via], parcels: Sequence[bytes]) -> list[Reply]:
    """The first failure, or an interrupt, ends the work on every machine before it is passed on."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(len(vias) or 1) as threads:
        try:
            futures = [threads.submit(exchange, *each, cancelled) for each in zip(vias, parcels, strict=True)]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
            return [future.result() for future in futures]
        finally:
            cancelled.set()


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return float(text)
