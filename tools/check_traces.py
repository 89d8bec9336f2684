"""Compare the trace reader's totals with TraceLens's expected tables.

FOLDER is tests/traces in a checkout of AMD-AGI/TraceLens. Times must agree within 0.1%, or a microsecond.
Exit 0: every timeline and every operator's time and count agree. 1: some differ. 2: could not run.
"""

import argparse
import csv
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from amdkernel import cli
from amdkernel.traces import ranking

TIMELINE = {
    "total_time": "total_ms",
    "busy_time": "busy_ms",
    "idle_time": "idle_ms",
    "computation_time": "compute_ms",
    "exposed_comm_time": "exposed_communication_ms",
    "exposed_memcpy_time": "exposed_copy_ms",
}


def main(arguments: argparse.Namespace) -> int:
    found = list(traces_with_tables(arguments.folder))
    if not found:
        raise cli.CouldNotRunError(f"{arguments.folder} holds no trace with expected tables")
    outcomes = {}
    for trace, tables in found:
        profile = ranking.load(trace)
        wrong = outcomes[str(trace.relative_to(arguments.folder))] = [
            *timeline_differences(profile, tables / "gpu_timeline.csv"),
            *operator_differences(profile, tables / "ops_summary.csv"),
        ]
        if not arguments.json:
            print(
                f"{'DIFFERS' if wrong else 'agrees '} {trace.relative_to(arguments.folder)}",
                *wrong,
                sep="\n  ",
            )
    agreeing = sum(not wrong for wrong in outcomes.values())
    print(cli.to_json(outcomes) if arguments.json else f"{agreeing} of {len(found)} traces agree.")
    return cli.EXIT_OK if agreeing == len(found) else cli.EXIT_FAILED


def traces_with_tables(folder: Path) -> Iterator[tuple[Path, Path]]:
    for trace in sorted(folder.rglob("*.json.gz")):
        own = trace.parent.glob(f"{trace.name.removesuffix('.json.gz')}*_perf_report_csvs")
        if tables := next(own, None) or next(trace.parent.glob("perf_csvs"), None):
            yield trace, tables


def timeline_differences(profile: ranking.Profile, table: Path) -> Iterator[str]:
    for row in rows(table):
        # A table that is split by recomputation has no totals to compare with.
        if row["type"] in TIMELINE and "is_recompute" not in row:
            ours, theirs = getattr(profile.timeline, TIMELINE[row["type"]]), float(row["time ms"])
            if not agree(ours, theirs):
                yield f"{row['type']}: {ours:.4f} ms, expected {theirs:.4f}"


def operator_differences(profile: ranking.Profile, table: Path) -> Iterator[str]:
    times, counts = defaultdict[str, float](float), Counter[str]()
    for row in rows(table):
        times[row["name"]] += float(row["total_direct_kernel_time_ms"])
        counts[row["name"]] += int(row["Count"])
    ours = {each.name: each for each in map(profile.rank, profile.by_operator())}
    for name, theirs in times.items():
        time, calls = (ours[name].time_ms, ours[name].calls) if name in ours else (0, 0)
        if not agree(time, theirs) or calls != counts[name]:
            yield f"{name[:90]}: {time:.4f} ms in {calls} calls, expected {theirs:.4f} in {counts[name]}"


def rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines())) if table.exists() else []


def agree(ours: float, theirs: float) -> bool:
    return math.isclose(ours, theirs, rel_tol=1e-3, abs_tol=1e-3)


if __name__ == "__main__":
    parser = cli.new_parser(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    cli.run_script(parser, main)
