"""Say, in a result that came through `--via`, where it ran and whether that was AMD's emulator."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from amdkernel.harness.results import Benchmark, Verification
from amdkernel.remote.link import Reply, Via

_RACES_SHOWN = 3
_Result = TypeVar("_Result")


def apply(result: _Result, via: Via, reply: Reply) -> _Result:
    for record in _records(result):
        if isinstance(record, Verification):
            record.environment.update(via=via.command, host=reply.host)
            if reply.emulated:
                record.mode = "rocjitsu"
                for note in _race_notes(reply.races):
                    record.note(note)
        elif isinstance(record, Benchmark) and reply.emulated:
            record.timing, record.notes = None, []
            record.not_measured = "it was emulated, and the emulator's times say nothing about a GPU."
    return result


def _race_notes(races: list[str]) -> list[str]:
    """One race is reported again for every wave and launch, so the reports are grouped by their code."""
    if not races:
        return ["The emulator reported no race. It looks for them only when given --plugin race."]
    distinct = list({re.sub(r"\d+", "", race): race for race in reversed(races)}.values())[::-1]
    summary = (
        f"RACES: the emulator made {len(races)} race report(s), of {len(distinct)} kind(s). A missing "
        "wait or barrier still gives right numbers there, so explain each before you trust the kernel. "
        "Reports about ds_bpermute can be false."
    )
    return [summary, *distinct[:_RACES_SHOWN]]


def _records(value: Any) -> Iterator[Any]:
    if dataclasses.is_dataclass(value):
        yield value
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _records(item)
