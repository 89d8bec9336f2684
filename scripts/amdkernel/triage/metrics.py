"""The figures that the decision tree asks about, and the counters behind each.

Counter names are those of rocprofiler-sdk's counter_defs.yaml. The utilisations follow rocprof-compute's
formulas, so they match what a user sees there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

# Inputs that are not counters, by what supplies them.
FROM_TRACE = ("duration_ns", "grid_size", "workgroup_size", "scratch_bytes", "allowed_waves", "most_waves")
FROM_NAME = ("is_collective",)
FROM_GPU = ("compute_units", "xcds", "peak_gb_s")

KIB = 1024
MIB = 1024 * 1024
SIMDS_PER_CU = 4
LANES = 64
CYCLES_PER_TICK = 4  # SQ_WAVE_CYCLES counts in fours
_READS = ("TCC_EA0_RDREQ_sum", "TCC_EA0_RDREQ_32B_sum")


@dataclass(frozen=True)
class Formula:
    inputs: tuple[str, ...]  # counters, earlier metrics, FROM_TRACE or FROM_GPU
    compute: Callable[..., float]
    only_on: str | None = None  # the one target that has these counters
    wrong_on: str | None = None

    def suits(self, target: str | None) -> bool:
        return self.only_on in (None, target) and (target is None or self.wrong_on != target)


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    meaning: str
    formulas: tuple[Formula, ...]  # best first; the rest serve profiles that were collected otherwise


def measure(inputs: Mapping[str, float], target: str | None) -> dict[str, float]:
    """Every metric that these inputs allow. Their names are in lower case."""
    known = dict(inputs)
    for metric in METRICS.values():
        for formula in metric.formulas:
            names = [name.lower() for name in formula.inputs]
            if formula.suits(target) and all(name in known for name in names):
                known[metric.name] = formula.compute(*(known[name] for name in names))
                break
    return {name: known[name] for name in METRICS if name in known}


def missing_inputs(name: str, known: Mapping[str, float], target: str | None) -> set[str]:
    """What has to be collected, or named, before the metric or input `name` is known."""
    if name.lower() in known:
        return set()
    if name not in METRICS or name in FROM_TRACE:
        return {name}
    formula = next(each for each in METRICS[name].formulas if each.suits(target))
    return {lacking for needed in formula.inputs for lacking in missing_inputs(needed, known, target)}


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _percent(part: float, whole: float) -> float:
    return 100 * _ratio(part, whole)


def _read_mib(requests: float, of_32_bytes: float, of_128_bytes: float) -> float:
    # The three can come from different passes, so the remainder can dip below zero.
    of_64_bytes = max(requests - of_32_bytes - of_128_bytes, 0)
    return (32 * of_32_bytes + 64 * of_64_bytes + 128 * of_128_bytes) / MIB


def _write_mib(requests: float, of_64_bytes: float) -> float:
    return (64 * of_64_bytes + 32 * max(requests - of_64_bytes, 0)) / MIB


def _grid_fill(workgroups_per_cu: float) -> float:
    return _percent(workgroups_per_cu, math.ceil(workgroups_per_cu))


def _busy_share(counter: str, units_per_cu: int = 1) -> Formula:
    return Formula(
        (counter, "active_cycles", "compute_units"),
        lambda busy, cycles, compute_units: _percent(busy, cycles * compute_units * units_per_cu),
    )


def _as_given(name: str, scale: float = 1) -> Formula:
    return Formula((name,), lambda value: value * scale)


def _metric(name: str, unit: str, meaning: str, *formulas: Formula) -> tuple[str, Metric]:
    return name, Metric(name, unit, meaning, formulas)


METRICS: dict[str, Metric] = dict(
    [
        _metric("duration_us", " us", "median time of one dispatch", _as_given("duration_ns", 1 / 1000)),
        _metric("collective", "", "1 for a kernel of RCCL, known by its name", _as_given("is_collective")),
        _metric("scratch_bytes", " B", "scratch memory per lane", _as_given("scratch_bytes")),
        _metric(
            "waves_per_simd",
            "",
            "occupancy that registers and LDS allow; given only when the profile settles it",
            _as_given("allowed_waves"),
        ),
        _metric("waves_at_most", "", "an upper bound on that occupancy", _as_given("most_waves")),
        _metric(
            "workgroups_per_cu",
            "",
            "workgroups launched for each CU",
            Formula(
                ("grid_size", "workgroup_size", "compute_units"),
                lambda grid, workgroup, compute_units: math.ceil(grid / workgroup) / compute_units,
            ),
        ),
        _metric(
            "grid_fill",
            "%",
            "CUs with work, averaged over rounds of one workgroup per CU",
            Formula(("workgroups_per_cu",), _grid_fill),
        ),
        _metric(
            "active_cycles",
            "",
            "clock cycles for which the GPU was active",
            Formula(("GRBM_GUI_ACTIVE", "xcds"), _ratio),
        ),
        _metric(
            "mfma_util",
            "%",
            "cycles in which the matrix cores were busy",
            _busy_share("SQ_VALU_MFMA_BUSY_CYCLES", SIMDS_PER_CU),
            _as_given("MfmaUtil"),
        ),
        _metric(
            "valu_util",
            "%",
            "cycles in which the vector units were busy",
            _busy_share("SQ_ACTIVE_INST_VALU"),
            _as_given("VALUBusy"),
        ),
        _metric("lds_util", "%", "cycles in which LDS was busy", _busy_share("SQ_LDS_IDX_ACTIVE")),
        _metric(
            "lds_conflicts",
            "%",
            "LDS cycles lost to bank conflicts",
            Formula(("SQ_LDS_BANK_CONFLICT", "SQ_LDS_IDX_ACTIVE"), _percent),
        ),
        _metric(
            "lds_unaligned",
            "%",
            "LDS cycles lost to unaligned accesses",
            Formula(("SQ_LDS_UNALIGNED_STALL", "SQ_LDS_IDX_ACTIVE"), _percent),
        ),
        _metric(
            "lds_same_address",
            "%",
            "LDS cycles lost to lanes that write one address",
            Formula(("SQ_LDS_ADDR_CONFLICT", "SQ_LDS_IDX_ACTIVE"), _percent),
        ),
        _metric(
            "address_util",
            "%",
            "cycles in which the unit that issues global accesses was busy",
            _busy_share("TA_TA_BUSY_sum"),
        ),
        _metric(
            "scalar_util", "%", "cycles in which the scalar unit was busy", _busy_share("SQ_ACTIVE_INST_SCA")
        ),
        _metric(
            "active_lanes",
            "",
            "lanes, of 64, that take part in the average vector instruction",
            Formula(("SQ_THREAD_CYCLES_VALU", "SQ_ACTIVE_INST_VALU"), _ratio),
        ),
        _metric(
            "resident_waves",
            "",
            "waves on each SIMD, measured and averaged over the kernel",
            Formula(
                ("SQ_WAVE_CYCLES", "active_cycles", "compute_units"),
                lambda ticks, cycles, units: _ratio(CYCLES_PER_TICK * ticks, cycles * units * SIMDS_PER_CU),
            ),
        ),
        _metric(
            "waiting",
            "%",
            "part of a wave's life spent waiting on memory, LDS or a barrier",
            Formula(("SQ_WAIT_ANY", "SQ_WAVE_CYCLES"), _percent),
        ),
        _metric(
            "wave_cycles",
            "",
            "clock cycles that a wave lives",
            Formula(
                ("SQ_WAVE_CYCLES", "SQ_WAVES"), lambda ticks, waves: _ratio(CYCLES_PER_TICK * ticks, waves)
            ),
        ),
        _metric(
            "l2_hits",
            "%",
            "L2 requests that hit",
            Formula(("TCC_HIT_sum", "TCC_MISS_sum"), lambda hits, misses: _percent(hits, hits + misses)),
        ),
        _metric(
            "read_mib",
            " MiB",
            "read from beyond L2 (Infinity Cache or HBM)",
            Formula((*_READS, "TCC_EA0_RDREQ_128B_sum"), _read_mib, only_on="gfx950"),
            # On gfx950 these two can take a 128-byte read for 64 bytes.
            Formula((*_READS, "TCC_BUBBLE_sum"), _read_mib, wrong_on="gfx950"),
            replace(_as_given("FETCH_SIZE", KIB / MIB), wrong_on="gfx950"),
        ),
        _metric(
            "write_mib",
            " MiB",
            "written beyond L2",
            Formula(("TCC_EA0_WRREQ_sum", "TCC_EA0_WRREQ_64B_sum"), _write_mib),
            _as_given("WRITE_SIZE", KIB / MIB),
        ),
        _metric(
            "traffic_mib",
            " MiB",
            "reads plus writes",
            Formula(("read_mib", "write_mib"), lambda read, written: read + written),
        ),
        _metric(
            "bandwidth_gb_s",
            " GB/s",
            "traffic over duration",
            Formula(("traffic_mib", "duration_ns"), lambda traffic, time: _ratio(traffic * MIB, time)),
        ),
        _metric(
            "bandwidth_util",
            "%",
            "that bandwidth against the HBM peak; Infinity Cache hits can take it past 100",
            Formula(("bandwidth_gb_s", "peak_gb_s"), _percent),
        ),
        _metric(
            "valu_per_kib",
            "",
            "vector instructions for each KiB of traffic",
            Formula(("SQ_INSTS_VALU", "traffic_mib"), lambda count, traffic: count / max(traffic * KIB, 1)),
        ),
        _metric(
            "bytes_per_lane",
            " B",
            "traffic for each lane of a memory instruction; 16 for 128-bit accesses that miss the caches",
            Formula(
                ("traffic_mib", "SQ_INSTS_VMEM"), lambda traffic, count: _ratio(traffic * MIB, count * LANES)
            ),
        ),
        _metric(
            "valu_per_mfma",
            "",
            "other vector instructions for each MFMA",
            Formula(("SQ_INSTS_VALU", "SQ_INSTS_MFMA"), lambda vector, mfma: _ratio(vector - mfma, mfma)),
        ),
    ]
)

COUNTERS: frozenset[str] = frozenset(
    name
    for metric in METRICS.values()
    for formula in metric.formulas
    for name in formula.inputs
    if name not in (*METRICS, *FROM_TRACE, *FROM_NAME, *FROM_GPU)
)
