"""Read rocprofv3's JSON output, and the code.json that it writes for a thread trace."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from amdkernel.cli import CouldNotRunError
from amdkernel.text import decode
from amdkernel.triage.records import Recording
from amdkernel.triage.rows import Row, add_dispatches, as_row
from amdkernel.triage.tables import agent_device, read_maybe_packed
from amdkernel.triage.thread_trace import read_traces

_RESULTS_KEY = "rocprofiler-sdk-tool"
_START = re.compile(rf'\s*\{{\s*"({_RESULTS_KEY}|code)"\s*:')
_GPU_AGENT = 2
_CODE_HEADER = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
_AS_IN_CSV = {"isa": "instruction", "hit": "hitcount"}


def is_json_profile(path: Path) -> bool:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return path.name.lower() == "code.json" or bool(_START.match(decode(file.read(256))))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def read_json(path: Path) -> Recording:
    recording = Recording(path)
    try:
        document = json.loads(read_maybe_packed(path))
        if _RESULTS_KEY in document:
            results = document[_RESULTS_KEY]
            for process in results if isinstance(results, list) else [results]:
                _add_process(recording, process)
        else:
            names = [name.strip().lower() for name in document.get("header", _CODE_HEADER).split(",")]
            header = [_AS_IN_CSV.get(name, name) for name in names]
            rows = (as_row(dict(zip(header, cells, strict=False))) for cells in document["code"] or [])
            read_traces(recording, rows)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise CouldNotRunError(
            f"cannot read {path} as rocprofv3's JSON ({reason}); copy it again, or profile again"
        ) from None
    return recording


def _add_process(recording: Recording, process: dict[str, Any]) -> None:
    recording.devices += [
        agent_device(as_row(agent)) for agent in process.get("agents", []) if agent["type"] == _GPU_AGENT
    ]
    add_dispatches(recording, _dispatch_rows(process))
    if process.get("strings", {}).get("att_filenames") and not recording.dispatches:
        recording.notes.append(
            f"{recording.path} belongs to a thread trace, whose data is in that run's ui_output_* folders."
        )


def _dispatch_rows(process: dict[str, Any]) -> Iterator[Row]:
    symbols = {symbol["kernel_id"]: symbol for symbol in process.get("kernel_symbols", [])}
    names = {counter["id"]["handle"]: counter["name"] for counter in process.get("counters", [])}

    def describe(record: dict[str, Any]) -> Row:
        info = record["dispatch_info"]
        symbol = symbols[info["kernel_id"]]
        values = {
            "kernel_name": symbol.get("formatted_kernel_name") or symbol["kernel_name"],
            "dispatch_id": info["dispatch_id"],
            "agent_id": info["agent_id"]["handle"],
            "start_timestamp": record.get("start_timestamp") or None,
            "end_timestamp": record.get("end_timestamp") or None,
            "lds_size": info.get("group_segment_size"),
            "scratch_size": info.get("private_segment_size"),
            "vgpr_count": symbol.get("arch_vgpr_count"),
            "accum_vgpr_count": symbol.get("accum_vgpr_count"),
            "sgpr_count": symbol.get("sgpr_count"),
        }
        for what in ("grid_size", "workgroup_size"):
            values |= {f"{what}_{axis}": info[what][axis] for axis in "xyz"}
        return as_row(values)

    yield from map(describe, process.get("buffer_records", {}).get("kernel_dispatch", []))
    for collection in process.get("callback_records", {}).get("counter_collection", []):
        row = describe(collection["dispatch_data"])
        for record in collection["records"]:
            # Early releases nest the value.
            value = record.get("record_counter", {}).get("counter_value", record.get("value"))
            yield {
                **row,
                **as_row({"counter_name": names[record["counter_id"]["handle"]], "counter_value": value}),
            }
