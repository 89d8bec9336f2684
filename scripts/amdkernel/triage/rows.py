"""Turn the profilers' rows into dispatches. Column names vary by tool and version; this file knows them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation

from amdkernel.triage.records import Dispatch, Launch, Recording

Row = Mapping[str, str]  # keyed by lower-case column name

_RESOURCE_COLUMNS = {
    "lds_bytes": ("lds_block_size", "lds_per_workgroup", "group_segment_size"),  # at least this
    "all_lds_bytes": ("lds_size",),  # static and dynamic
    "scratch_bytes": ("scratch_size", "scratch_per_workitem", "private_segment_size"),
    "arch_vgprs": ("vgpr_count", "arch_vgpr"),
    "agprs": ("accum_vgpr_count", "accum_vgpr"),
    "sgprs": ("sgpr_count", "sgpr"),
}
_TIME_COLUMNS = ("start_timestamp", "end_timestamp")
_DESCRIPTOR_SUFFIX = re.compile(r"( \(\.kd\)| \[clone \.kd\]|\.kd)$")
_LARGEST_VALUE = 2**64  # counters and timestamps are 64-bit


def add_dispatches(recording: Recording, rows: Iterable[Row], counter_columns: Iterable[str] = ()) -> None:
    """Rows may hold no counter (a trace), one counter each, or one in each of `counter_columns`."""
    columns = list(counter_columns)
    dispatches: dict[tuple[str, ...], Dispatch] = {}
    rounded = nameless = 0
    for position, row in enumerate(rows):
        if is_summary(row["kernel_name"]):
            nameless += 1
            continue
        agent = first(row, "agent_id", "gpu_id", "agent_abs_index")
        process = first(row, "guid", "process_id", "pid")
        identity = (process, agent, row.get("dispatch_id") or str(position), row["kernel_name"])
        if identity not in dispatches:
            dispatches[identity] = Dispatch(_launch(row), agent, _resources(row))
        dispatch = dispatches[identity]
        if interval := _interval(row):
            dispatch.intervals.add(interval)
        elif any(_is_rounded(row.get(column, "")) for column in _TIME_COLUMNS):
            rounded += 1
        _add_counters(dispatch, row, columns)
    recording.dispatches.extend(dispatches.values())
    untimed = sum(not dispatch.intervals for dispatch in dispatches.values())
    if nameless:
        recording.notes.append(summary_note(recording, nameless))
    if rounded:
        recording.notes.append(
            f"{recording.path} has timestamps that give no duration, and they were ignored. "
            "A spreadsheet does this when it saves them as 8.1E+14: use the profiler's own file."
        )
    elif untimed and (untimed < len(dispatches) or not recording.counter_names):
        recording.notes.append(
            f"{recording.path}: {untimed} of {len(dispatches)} dispatches have a missing or impossible "
            "timestamp. They count as calls, and add no time."
        )


def is_summary(name: str) -> bool:
    """A row that someone added in a spreadsheet, which is no kernel."""
    return name.strip().rstrip(":").lower() in ("", "total", "totals", "grand total")


def summary_note(recording: Recording, rows: int) -> str:
    return f"{recording.path}: {rows} rows name no kernel, as a spreadsheet's total does, and were left out."


def as_row(values: Mapping[str, object]) -> Row:
    return {name: "" if value is None else str(value) for name, value in values.items()}


def kernel_name(text: str) -> str:
    """The name without the kernel descriptor's suffix, which only some tools print."""
    return _DESCRIPTOR_SUFFIX.sub("", text.strip())


def first(row: Row, *columns: str) -> str:
    """The first of these cells that is not empty."""
    return next((row[column] for column in columns if row.get(column)), "")


def number(text: str) -> float | None:
    """None for a cell that is empty or marked as having no value; `ValueError` for one that is no count."""
    if text.strip().lower() in ("", "nan", "n/a", "none"):
        return None
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number") from None
    if not 0 <= value <= _LARGEST_VALUE:
        raise ValueError(f"{text[:40]!r} is not a possible count")
    return value


def positive_int(text: str) -> int | None:
    return int(number(text) or 0) or None


def _launch(row: Row) -> Launch:
    return Launch(kernel_name(row["kernel_name"]), _size(row, "grid"), _size(row, "workgroup"))


def _size(row: Row, what: str) -> int | None:
    if row.get(f"{what}_size"):
        return positive_int(row[f"{what}_size"])
    sides = [positive_int(first(row, f"{what}_size_{axis}", f"{what}_{axis}")) for axis in "xyz"]
    return math.prod(side or 1 for side in sides) if sides[0] else None


def _resources(row: Row) -> dict[str, float]:
    values = {name: number(first(row, *columns)) for name, columns in _RESOURCE_COLUMNS.items()}
    return {name: value for name, value in values.items() if value is not None}


def _interval(row: Row) -> tuple[float, float] | None:
    cells = [row.get(column, "") for column in _TIME_COLUMNS]
    start, end = (number(cell) for cell in cells)
    if start is None or end is None or end <= start or any(_is_rounded(cell) for cell in cells):
        return None
    return start, end


def _is_rounded(cell: str) -> bool:
    """Whether scientific notation dropped the nanoseconds."""
    try:
        return "e" in cell.lower() and number(cell) is not None and int(Decimal(cell).as_tuple().exponent) > 0
    except InvalidOperation:
        return True


def _add_counters(dispatch: Dispatch, row: Row, columns: list[str]) -> None:
    cells = {column: row[column] for column in columns}
    if row.get("counter_name"):
        cells[row["counter_name"].lower()] = row.get("counter_value", "")
    start = number(row.get("start_timestamp", ""))
    for name, cell in cells.items():
        value = number(cell)
        if value is not None:
            # Within one pass, repeated rows are the counter's hardware instances, so they add up.
            passes = dispatch.counters.setdefault(name, {})
            passes[start] = passes.get(start, 0) + value
