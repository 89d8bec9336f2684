"""Made-up profiles, with the columns of the profilers' own files. No figure here was measured."""

import csv
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

MIB = 2**20
CUS, XCDS, CYCLES_PER_US = 304, 8, 2100
EPOCH_NS = 7_000_000_000_000_000

LAUNCH_COLUMNS = "Grid_Size,Workgroup_Size,LDS_Per_Workgroup,Scratch_Per_Workitem,Arch_VGPR,Accum_VGPR,SGPR"
RESOURCE_COLUMNS = "LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count"
TIME_COLUMNS = "Start_Timestamp,End_Timestamp"


@dataclass(frozen=True)
class Story:
    """A kernel on MI300X, told in shares. `counters` works back to what the hardware would count."""

    name: str = "void gemm<256, 128>(float const*, float*)"
    us: float = 1000
    workgroups: int = 608
    threads: int = 256
    vgprs: int = 64
    agprs: int = 0
    lds: int = 0
    scratch: int = 0
    mfma: float = 0.30
    valu: float = 0.10
    lds_busy: float = 0.10
    conflicts: float = 0
    unaligned: float = 0
    same_address: float = 0
    address: float = 0.10
    scalar: float = 0.05
    lanes: float = 64
    waiting: float = 0.20
    l2_hits: float = 0.80
    mib: float = 512
    bytes_per_lane: float = 16
    valu_per_mfma: float = 1
    valu_per_kib: float = 10

    @property
    def grid(self):
        return self.workgroups * self.threads

    def counters(self):
        cycles = self.us * CYCLES_PER_US
        waves = self.grid // 64
        mfma_cycles = self.mfma * cycles * CUS * 4
        mfmas = mfma_cycles / 16
        requests = self.mib * MIB / 2 / 128  # half is read, in 128 bytes, and half written, in 64
        return {
            "GRBM_GUI_ACTIVE": cycles * XCDS,
            "SQ_WAVES": waves,
            "SQ_WAVE_CYCLES": waves * cycles / 8,
            "SQ_WAIT_ANY": waves * cycles / 8 * self.waiting,
            "SQ_VALU_MFMA_BUSY_CYCLES": mfma_cycles,
            "SQ_ACTIVE_INST_VALU": self.valu * cycles * CUS,
            "SQ_INSTS_MFMA": mfmas,
            "SQ_INSTS_VALU": mfmas * (1 + self.valu_per_mfma) or self.valu_per_kib * self.mib * 1024,
            "SQ_INSTS_VMEM": self.mib * MIB / self.bytes_per_lane / 64,
            "SQ_LDS_IDX_ACTIVE": self.lds_busy * cycles * CUS,
            "SQ_LDS_BANK_CONFLICT": self.lds_busy * cycles * CUS * self.conflicts,
            "SQ_LDS_UNALIGNED_STALL": self.lds_busy * cycles * CUS * self.unaligned,
            "SQ_LDS_ADDR_CONFLICT": self.lds_busy * cycles * CUS * self.same_address,
            "SQ_ACTIVE_INST_SCA": self.scalar * cycles * CUS,
            "SQ_THREAD_CYCLES_VALU": self.valu * cycles * CUS * self.lanes,
            "TA_TA_BUSY_sum": self.address * cycles * CUS,
            "TCC_HIT_sum": 1e6 * self.l2_hits,
            "TCC_MISS_sum": 1e6 * (1 - self.l2_hits),
            "TCC_EA0_RDREQ_sum": requests,
            "TCC_EA0_RDREQ_32B_sum": 0,
            "TCC_BUBBLE_sum": requests,
            "TCC_EA0_WRREQ_sum": 2 * requests,
            "TCC_EA0_WRREQ_64B_sum": 2 * requests,
        }


GEMM = Story()
STREAM = Story(name="scale(float*, int)", mfma=0, lds_busy=0, waiting=0.7, workgroups=4096)
COPY = replace(STREAM, name="copy(double*, double const*, int)", us=7, mib=16, bytes_per_lane=8, valu=0.01)


def dispatches(stories, gap_ns=1000, repeats=3):
    """(id, story, start, end) for each launch."""
    now = EPOCH_NS
    for number, story in enumerate(list(stories) * repeats, start=1):
        end = now + round(story.us * 1000)
        yield number, story, now, end
        now = end + gap_ns


def write_table(path, header, rows, quoting=csv.QUOTE_NONNUMERIC):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting, lineterminator="\n").writerows([header.split(","), *rows])
    return path


def agent_info(folder, target="gfx942", product="AMD Instinct MI300X", cus=CUS, xcds=XCDS):
    header = "Node_Id,Agent_Type,Cu_Count,Num_Xcc,Device_Id,Name,Product_Name"
    rows = [[0, "CPU", 64, 1, 0, "A CPU", "A CPU"], [2, "GPU", cus, xcds, 0, target, product]]
    return write_table(folder / "77_agent_info.csv", header, rows)


def kernel_trace(folder, *stories, **timing):
    sizes = ",".join(f"{what}_Size_{axis}" for what in ("Workgroup", "Grid") for axis in "XYZ")
    header = f"Kind,Agent_Id,Dispatch_Id,Kernel_Name,{TIME_COLUMNS},{RESOURCE_COLUMNS},{sizes}"
    rows = [
        ["KERNEL_DISPATCH", "Agent 2", number, each.name, start, end, *_resources(each), *_sides(each)]
        for number, each, start, end in dispatches(stories, **timing)
    ]
    return write_table(folder / "77_kernel_trace.csv", header, rows)


def counter_collection(folder, story, counters=None):
    header = (
        f"Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,Workgroup_Size,{RESOURCE_COLUMNS},"
        f"Counter_Name,Counter_Value,{TIME_COLUMNS}"
    )
    rows = [
        [
            number,
            "Agent 2",
            77,
            story.grid,
            story.name,
            story.threads,
            *_resources(story),
            *counter,
            start,
            end,
        ]
        for number, _, start, end in dispatches([story])
        for counter in (counters or story.counters()).items()
    ]
    return write_table(folder / "77_counter_collection.csv", header, rows)


def rocprofv3(folder, story, counters=None):
    agent_info(folder)
    return counter_collection(folder, story, counters).parent


def sysinfo(folder):
    header = "workload_name,sbios,gpu_model,gpu_arch,cu_per_gpu,num_xcd"
    row = ["demo", "Some Firmware, Inc.", "MI300X_A1", "gfx942", CUS, XCDS]
    return write_table(folder / "sysinfo.csv", header, [row], csv.QUOTE_MINIMAL)


def column_per_counter(folder, story, stamp=str):
    """rocprof-compute's older pmc_perf.csv."""
    counters = story.counters()
    header = f"Dispatch_ID,GPU_ID,{LAUNCH_COLUMNS},Kernel_Name,TCC_HIT[0],{','.join(counters)},{TIME_COLUMNS}"
    rows = [
        [number, 2, *_launch(story), f"{story.name} (.kd)", 5, *counters.values(), stamp(start), stamp(end)]
        for number, _, start, end in dispatches([story])
    ]
    write_table(folder / "pmc_perf.csv", header, rows, csv.QUOTE_MINIMAL)
    return sysinfo(folder).parent


def row_per_counter(folder, story, file_name="pmc_perf.csv", counters=None):
    """rocprof-compute's newer form. Each counter comes from a pass of its own, with its own timestamps."""
    header = f"GPU_ID,Dispatch_ID,{LAUNCH_COLUMNS},Kernel_Name,{TIME_COLUMNS},Counter_Name,Counter_Value"
    rows = [
        [2, number, *_launch(story), story.name, start + later * 10**9, end + later * 10**9, *counter]
        for later, counter in enumerate((counters or story.counters()).items())
        for number, _, start, end in dispatches([story])
    ]
    write_table(folder / file_name, header, rows, csv.QUOTE_MINIMAL)
    return sysinfo(folder).parent


def database(folder, story, counter_view="counters_collection"):
    """The views that are read from rocprofv3's SQLite file, as tables. `counter_view` picks the schema."""
    older = counter_view == "counters_collection"
    agent = "agent_abs_index" if older else "agent_absolute_index"
    shared = f"guid, {agent}, dispatch_id, start, end"
    sides = "workgroup_x, workgroup_y, workgroup_z, grid_x, grid_y, grid_z"
    instances = 1 if older else 2  # the older view sums a counter's instances, and the later lists them
    kernels, counted = [], []
    for number, _, start, end in dispatches([story]):
        identity = ("a-guid", 2, number, start, end)
        kernels.append((*identity, story.name, *_sides(story), *_resources(story)))
        for name, value in story.counters().items():
            counted += [(*identity, story.name, name, value / instances)] * instances
    resources = "lds_size, scratch_size, vgpr_count, accum_vgpr_count, sgpr_count"
    counter = "kernel_name, counter_name, value" if older else "name, pmc_name, pmc_value"
    gpu = ("GPU", "gfx942", "AMD Instinct MI300X", json.dumps({"cu_count": CUS, "num_xcc": XCDS}))
    tables = {
        f"kernels({shared}, name, {sides}, {resources})": kernels,
        f"{counter_view}({shared}, {counter})": counted,
        "rocpd_info_agent(type, name, product_name, extdata)": [gpu],
    }
    return _write_database(folder / "77_results.db", tables)


def results_json(folder, story, target="gfx942", product="AMD Instinct MI300X"):
    """rocprofv3's JSON, with a kernel trace and each counter in two instances."""
    counters = story.counters()
    traced, counted = [], []
    for number, _, start, end in dispatches([story]):
        info = {"agent_id": {"handle": 9}, "kernel_id": 5, "dispatch_id": number}
        info |= {"group_segment_size": story.lds, "private_segment_size": story.scratch}
        sides = _sides(story)
        info |= {"workgroup_size": dict(zip("xyz", sides[:3], strict=True))}
        info |= {"grid_size": dict(zip("xyz", sides[3:], strict=True))}
        traced.append({"start_timestamp": start, "end_timestamp": end, "dispatch_info": info})
        records = [{"counter_id": {"handle": at}, "value": n / 2} for at, n in enumerate(counters.values())]
        counted.append({"dispatch_data": traced[-1], "records": records * 2})
    symbol = {"kernel_id": 5, "kernel_name": "_Z1k.kd", "formatted_kernel_name": story.name}
    symbol |= {"arch_vgpr_count": story.vgprs, "accum_vgpr_count": story.agprs, "sgpr_count": 32}
    gpu = {"type": 2, "name": target, "product_name": product, "cu_count": CUS, "num_xcc": XCDS}
    process = {
        "agents": [{"type": 1, "name": "A CPU"}, gpu],
        "counters": [{"id": {"handle": at}, "name": name} for at, name in enumerate(counters)],
        "kernel_symbols": [symbol],
        "callback_records": {"counter_collection": counted},
        "buffer_records": {"kernel_dispatch": traced},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "77_results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [process]}))
    return folder


def analysis_database(folder, story, per="kernel"):
    """What `rocprof-compute analyze -n per_kernel` or `per_wave` writes: metrics, and no counters."""
    counted = story.counters()
    share = 1 if per == "kernel" else 1 / counted["SQ_WAVES"]
    lds = {"Index Accesses": "IDX_ACTIVE", "Bank Conflict": "BANK_CONFLICT"}
    reads = {"Read (32B)": 0, "Read (64B)": 0, "Read (128B)": counted["TCC_BUBBLE_sum"]}
    writes = {"Write and Atomic (32B)": 0, "Write and Atomic (64B)": counted["TCC_EA0_WRREQ_sum"]}
    counts = {
        "Wavefront Runtime Stats": {
            "Wave Cycles": 4 * counted["SQ_WAVE_CYCLES"],
            "Dependency Wait Cycles": 4 * counted["SQ_WAIT_ANY"],
        },
        "Overall Instruction Mix": {name: counted[f"SQ_INSTS_{name}"] for name in ("VALU", "MFMA", "VMEM")},
        "LDS Statistics": {name: counted[f"SQ_LDS_{counter}"] for name, counter in lds.items()},
        "L2 - Fabric interface detailed metrics": reads | writes,
    }
    launch = {"Grid Size": story.grid, "Workgroup Size": story.threads, "Total Wavefronts": story.grid // 64}
    others = {
        "Wavefront Launch Stats": launch | {"Scratch Allocation": story.scratch},
        "Wavefront Runtime Stats": {"Kernel Time (Cycles)": story.us * CYCLES_PER_US},
        "System Speed-of-Light": {"MFMA Utilization": 100 * story.mfma, "VALU Utilization": 100 * story.valu},
    }
    metrics = [
        (1, table, name, unit, "Avg", value * factor)
        for group, unit, factor in ((counts, f"Things per {per}", share), (others, "Things", 1))
        for table, values in group.items()
        for name, value in values.items()
    ]
    columns = "kernel_uuid, sub_table_name, metric_name, unit, value_name, value"
    system = {"gpu_model": "MI300X_A1", "gpu_arch": "gfx942", "cu_per_gpu": CUS, "num_xcd": XCDS}
    times = [(1, 0, start, end) for _, _, start, end in dispatches([story])]
    return _write_database(
        folder / "analysis.db",
        {
            "compute_workload(sys_info_extdata)": [(json.dumps(system),)],
            "compute_kernel(kernel_uuid, kernel_name)": [(1, story.name)],
            "compute_dispatch(kernel_uuid, gpu_id, start_timestamp, end_timestamp)": times,
            f"compute_kernel_metric_view({columns})": metrics,
        },
    )


def _write_database(path, tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, rows in tables.items():
            connection.execute(f"CREATE TABLE {table}")
            marks = ", ".join("?" * len(rows[0]))
            connection.executemany(f"INSERT INTO {table.partition('(')[0]} VALUES ({marks})", rows)
    return path.parent


def _resources(story):
    return story.lds, story.scratch, story.vgprs, story.agprs, 32


def _launch(story):
    return story.grid, story.threads, *_resources(story)


def _sides(story):
    return story.threads, 1, 1, story.threads, story.workgroups, 1
