"""Read the CSV files of rocprofv3, rocprof and rocprof-compute. The header says which it is."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.text import decode, read_text
from amdkernel.triage.metrics import COUNTERS
from amdkernel.triage.records import Device, Recording, Total
from amdkernel.triage.rows import (
    Row,
    add_dispatches,
    first,
    is_summary,
    kernel_name,
    number,
    positive_int,
    summary_note,
)
from amdkernel.triage.thread_trace import read_traces

# Statistics of calls and copies have the same columns as those of kernels.
_OTHER_STATISTICS = re.compile(
    r"(api|domain|copy|allocation|memory|marker|rccl|hip|hsa|roctx)_stats", re.IGNORECASE
)
_NO_KERNEL = re.compile(r"(__)?hip[A-Z]\w*|hsa_\w+|Copy\w+To\w+|MEMORY_\w+|KERNEL_DISPATCH|[A-Z]+_API")
_FIRST_ROCPROF_COLUMNS = {
    "index": "dispatch_id",
    "kernelname": "kernel_name",
    "gpu-id": "gpu_id",
    "grd": "grid_size",
    "wgr": "workgroup_size",
    "lds": "lds_per_workgroup",
    "scr": "scratch_size",
    "beginns": "start_timestamp",
    "endns": "end_timestamp",
}
_LONGEST_CELL = 2**24  # a demangled CK kernel name can pass the csv module's default limit


def read_csv(path: Path) -> Recording:
    """The file's contents; empty when it is some other table."""
    text = read_maybe_packed(path)
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    recording = Recording(path)
    try:
        header = [column.strip().lower() for column in next(reader, [])]
        if "kernelname" in header:
            header = [_FIRST_ROCPROF_COLUMNS.get(column, column) for column in header]
        _fill(recording, header, _rows(recording, header, reader))
    except (csv.Error, ValueError) as error:
        raise CouldNotRunError(
            f"{path}, line {reader.line_num}: {error}; use the profiler's own file, or profile again"
        ) from None
    return recording


def read_maybe_packed(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return read_text(path)
    try:
        return decode(gzip.decompress(path.read_bytes()))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CouldNotRunError(f"cannot unpack {path} ({error}); copy it again, or profile again") from None


def _fill(recording: Recording, header: list[str], rows: Iterator[Row]) -> None:
    columns = set(header)
    if "kernel_name" in columns and columns & {"dispatch_id", "start_timestamp"}:
        add_dispatches(recording, rows, columns & {counter.lower() for counter in COUNTERS})
    elif {"name", "calls", "totaldurationns"} <= columns:
        if not _OTHER_STATISTICS.search(recording.path.name):
            _add_totals(recording, list(rows))
    elif {"instruction", "hitcount", "latency"} <= columns:
        read_traces(recording, rows)
    elif "gpu_arch" in columns:
        recording.devices = [system_device(row) for row in rows]
    elif {"agent_type", "cu_count"} <= columns:
        recording.devices = [agent_device(row) for row in rows if row["agent_type"].upper() == "GPU"]


def agent_device(row: Row) -> Device:
    """A row of agent_info.csv. The database stores the same fields."""
    return Device(
        name=row.get("product_name", ""),
        target=row.get("name", ""),
        compute_units=positive_int(row.get("cu_count", "")),
        xcds=positive_int(row.get("num_xcc", "")),
        pci_id=positive_int(row.get("device_id", "")),
    )


def system_device(row: Row) -> Device:
    return Device(
        name=first(row, "gpu_model", "gpu_series"),
        target=row["gpu_arch"],
        compute_units=positive_int(row.get("cu_per_gpu", "")),
        xcds=positive_int(row.get("num_xcd", "")),
        pci_id=positive_int(row.get("gpu_chip_id", "")),
    )


def _add_totals(recording: Recording, rows: list[Row]) -> None:
    totals = [_total(row) for row in rows if not is_summary(row["name"])]
    if not all(_NO_KERNEL.fullmatch(total.name) for total in totals):
        recording.totals = totals
    if len(totals) < len(rows):
        recording.notes.append(summary_note(recording, len(rows) - len(totals)))


def _total(row: Row) -> Total:
    calls = positive_int(row["calls"]) or 1
    return Total(kernel_name(row["name"]), calls, number(row["totaldurationns"]) or 0)


def _rows(recording: Recording, header: list[str], lines: Iterable[list[str]]) -> Iterator[Row]:
    """A short last row is a run that was cut off. Anywhere else, a wrong width would shift every value."""
    short = 0
    for cells in lines:
        if not any(cells):
            continue
        if short or len(cells) > len(header):
            raise ValueError(f"a row has {short or len(cells)} cells, but the header has {len(header)}")
        if len(cells) < len(header):
            short = len(cells)
        else:
            yield dict(zip(header, cells, strict=True))
    if short:
        recording.notes.append(f"{recording.path} ends in the middle of a row, which was ignored.")
