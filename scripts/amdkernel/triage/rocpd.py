"""Read rocprofv3's SQLite output through its views, since its tables' names end in a per-run id."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.triage.analysis_database import MARKER_TABLE, read_analysis
from amdkernel.triage.records import Device, Recording
from amdkernel.triage.rows import Row, add_dispatches
from amdkernel.triage.tables import agent_device

_MAGIC = b"SQLite format 3\0"
_AS_IN_CSV = {
    "start": "start_timestamp",
    "end": "end_timestamp",
    "value": "counter_value",
    "pmc_name": "counter_name",
    "pmc_value": "counter_value",
    "agent_absolute_index": "agent_abs_index",
}


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_database(path: Path) -> Recording:
    """The file's contents; empty when it is some other database. It is opened read-only."""
    recording = Recording(path)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            if _has(connection, MARKER_TABLE):
                read_analysis(recording, connection)
                return recording
            add_dispatches(recording, _dispatch_rows(connection))
            agents = _select(connection, "rocpd_info_agent")
            recording.devices = [_device(agent) for agent in agents if agent.get("type") == "GPU"]
    except (sqlite3.Error, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CouldNotRunError(
            f"cannot read {path} as a rocprofv3 database or rocprof-compute's ({error}); "
            "profile again with --output-format csv"
        ) from None
    return recording


def _dispatch_rows(connection: sqlite3.Connection) -> Iterator[Row]:
    # Later schemas replace the first view of counters with the second.
    counters = "counters_collection" if _has(connection, "counters_collection") else "kernel_pmc_events"
    for view in ("kernels", counters):
        for row in _select(connection, view):
            # Every view has agent_abs_index, so that is what joins a dispatch to its counters.
            yield {**row, "kernel_name": row.get("kernel_name") or row["name"], "agent_id": ""}


def _device(agent: Row) -> Device:
    details = json.loads(agent.get("extdata") or "{}")
    if not isinstance(details, dict):
        details = {}
    return agent_device({**{key: str(value) for key, value in details.items()}, **agent})


def _has(connection: sqlite3.Connection, view: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (view,)).fetchone())


def _select(connection: sqlite3.Connection, view: str) -> Iterator[Row]:
    if not _has(connection, view):
        return
    cursor = connection.execute(f"SELECT * FROM {view}")
    names = [column[0].lower() for column in cursor.description]
    header = [_AS_IN_CSV.get(name, name) for name in names]
    for cells in cursor:
        yield {name: "" if cell is None else str(cell) for name, cell in zip(header, cells, strict=True)}
