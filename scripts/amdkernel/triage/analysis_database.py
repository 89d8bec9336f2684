"""Read the database that `rocprof-compute analyze` writes.

It holds no counters, only each kernel's averaged metrics. They are found by table and name, since their
numbers move between releases, and are turned back into the inputs that `metrics` takes.
"""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict

from amdkernel.triage.metrics import CYCLES_PER_TICK, MIB
from amdkernel.triage.records import Dispatch, Launch, Recording
from amdkernel.triage.rows import as_row, kernel_name
from amdkernel.triage.tables import system_device

MARKER_TABLE = "compute_kernel"
_LAUNCH, _RUNTIME = "Wavefront Launch Stats", "Wavefront Runtime Stats"
_SUMMARY, _MIX, _LDS = "System Speed-of-Light", "Overall Instruction Mix", "LDS Statistics"
_FABRIC = "L2 - Fabric interface detailed metrics"

# For each input, the metrics that add up to it: table, name and factor.
_INPUTS: dict[str, list[tuple[str, str, float]]] = {
    "active_cycles": [(_RUNTIME, "Kernel Time (Cycles)", 1)],
    "sq_waves": [(_LAUNCH, "Total Wavefronts", 1)],
    "sq_wave_cycles": [(_RUNTIME, "Wave Cycles", 1 / CYCLES_PER_TICK)],
    "sq_wait_any": [(_RUNTIME, "Dependency Wait Cycles", 1 / CYCLES_PER_TICK)],
    "mfma_util": [(_SUMMARY, "MFMA Utilization", 1)],
    "valu_util": [(_SUMMARY, "VALU Utilization", 1)],
    "scalar_util": [(_SUMMARY, "SALU Utilization", 1)],
    "active_lanes": [(_SUMMARY, "VALU Active Threads", 1)],
    "l2_hits": [(_SUMMARY, "L2 Cache Hit Rate", 1)],
    "address_util": [("Busy and stall metrics", "Address Processing Unit Busy", 1)],
    "sq_insts_valu": [(_MIX, "VALU", 1)],
    "sq_insts_mfma": [(_MIX, "MFMA", 1)],
    "sq_insts_vmem": [(_MIX, "VMEM", 1)],
    "sq_lds_idx_active": [(_LDS, "Index Accesses", 1)],
    "sq_lds_bank_conflict": [(_LDS, "Bank Conflict", 1)],
    "sq_lds_addr_conflict": [(_LDS, "Addr Conflict", 1)],
    "sq_lds_unaligned_stall": [(_LDS, "Unaligned Stall", 1)],
    "read_mib": [(_FABRIC, f"Read ({size}B)", size / MIB) for size in (32, 64, 128)],
    "write_mib": [(_FABRIC, f"Write and Atomic ({size}B)", size / MIB) for size in (32, 64)],
}
_RESOURCES = {
    "arch_vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS Allocation",
    "scratch_bytes": "Scratch Allocation",
}
_AVERAGES = """
    SELECT kernel_uuid, sub_table_name, metric_name, unit, value FROM compute_kernel_metric_view
    WHERE value_name = 'Avg' AND typeof(value) IN ('real', 'integer')
"""
_DISPATCHES = """
    SELECT kernel_uuid, kernel_name, gpu_id, start_timestamp, end_timestamp
    FROM compute_dispatch JOIN compute_kernel USING (kernel_uuid)
"""

Averages = dict[tuple[str, str], tuple[str, float]]  # by table and name: unit and value


def read_analysis(recording: Recording, connection: sqlite3.Connection) -> None:
    systems = connection.execute("SELECT sys_info_extdata FROM compute_workload").fetchall()
    recording.devices = [system_device(as_row(json.loads(text))) for (text,) in systems if text]
    if len(systems) > 1:
        recording.notes.append(f"{recording.path} holds {len(systems)} workloads, which were merged.")
    averages: dict[int, Averages] = defaultdict(dict)
    for kernel, table, name, unit, value in connection.execute(_AVERAGES):
        averages[kernel][str(table).lower(), str(name).lower()] = (str(unit).lower(), value)
    for kernel, name, gpu, start, end in connection.execute(_DISPATCHES):
        dispatch = _dispatch(kernel_name(name), str(gpu), averages[kernel])
        if start and end and end > start:
            dispatch.intervals.add((start, end))
        recording.dispatches.append(dispatch)


def _dispatch(name: str, agent: str, averages: Averages) -> Dispatch:
    grid, workgroup = (_value(averages, _LAUNCH, f"{what} Size") for what in ("Grid", "Workgroup"))
    launch = Launch(name, round(grid or 0) or None, round(workgroup or 0) or None)
    resources = {key: _value(averages, _LAUNCH, metric) for key, metric in _RESOURCES.items()}
    dispatch = Dispatch(launch, agent, {key: value for key, value in resources.items() if value is not None})
    for key, terms in _INPUTS.items():
        values = [(_value(averages, table, metric), factor) for table, metric, factor in terms]
        if all(value is not None for value, _ in values):
            dispatch.counters[key] = {None: sum((value or 0) * factor for value, factor in values)}
    return dispatch


def _value(averages: Averages, table: str, name: str) -> float | None:
    """For a whole dispatch. `analyze -n` may have divided a count by the waves, the cycles or the time."""
    unit, value = averages.get((table.lower(), name.lower()), ("", None))
    if value is None or unit.endswith(("per cycle", "per second")):
        return None
    if unit.endswith("per wave"):
        _, waves = averages.get((_LAUNCH.lower(), "total wavefronts"), ("", 0))
        return value * waves or None if value else 0
    return value
