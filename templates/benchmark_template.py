#!/usr/bin/env python3
"""Compare several kernels for one task over several shapes, and print a table.

    python3 benchmark_template.py --task task.py --kernel a.py --kernel b.hip --shape 4096,512 --shape 8,512

Each cell is a run of benchmark_kernel.py, so it is verified and timed with cold caches. Do not replace that
with triton.testing.do_bench, which times wrong kernels and misses work on other streams. In a copy of this
file, set SKILL_DIR in the environment so that the script is found.

Exit 0: every kernel is right. 1: one is wrong. 2: one could not run.
"""

import argparse
import ast
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).absolute().parent
SCRIPT = Path(os.environ.get("SKILL_DIR", HERE.parent), "scripts", "benchmark_kernel.py")
# The user's task, with another benchmark shape.
TASK_AT_SHAPE = """\
from amdkernel.modules import load_module
globals().update((name, value) for name, value in vars(load_module({task!r})).items() if name[:2] != "__")
BENCH_SHAPES = [({shape!r}, 1)]
"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--task", type=Path, default=HERE / "task_template.py")
    parser.add_argument("--kernel", type=Path, action="append", help="default: the Triton template")
    parser.add_argument("--shape", type=ast.literal_eval, action="append", help="default: the task's own")
    parser.add_argument("--baseline", default="eager", metavar="eager|compile|FILE")
    parser.add_argument("--dtype", default="", help="default: the task's first")
    parser.add_argument("--json", action="store_true")
    return parser


def main(arguments: argparse.Namespace) -> int:
    if not SCRIPT.is_file():
        print(f"error: {SCRIPT} does not exist; export SKILL_DIR as the skill's folder", file=sys.stderr)
        return 2
    rows = [
        {"kernel": str(kernel), "shape": shape, **measure(kernel, shape, arguments)}
        for shape in arguments.shape or [None]
        for kernel in arguments.kernel or [HERE / "triton_kernel_template.py"]
    ]
    print(json.dumps({"rows": rows}, indent=2) if arguments.json else "\n".join(map(describe, rows)))
    verdicts = {row["verification"]["verdict"] for row in rows}
    return 1 if "wrong" in verdicts else 2 if "could-not-run" in verdicts else 0


def measure(kernel: Path, shape: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        task = arguments.task.absolute()
        if shape:
            source = TASK_AT_SHAPE.format(task=str(task), shape=shape)
            task = Path(folder, task.name)
            task.write_text(source, encoding="utf-8")
        options = {"task": task, "kernel": kernel, "baseline": arguments.baseline, "dtype": arguments.dtype}
        command = [
            sys.executable,
            str(SCRIPT),
            "--json",
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    result = json.loads(done.stdout or '{"error": "benchmark_kernel.py printed nothing"}')
    return {"verification": {"verdict": "could-not-run", "reason": result.get("error")}, **result}


def describe(row: dict[str, Any]) -> str:
    label = f"{Path(row['kernel']).name:<28} {row['shape'] or 'BENCH_SHAPE'!s:<20}"
    verification, timing = row["verification"], row.get("timing")
    if not timing:
        why = verification["reason"] or f"not measured: {row['not_measured']}"
        return f"{label} {verification['verdict']}; {why.splitlines()[0]}"
    speedup = "{value:.3f}x ({low:.3f} to {high:.3f})".format(**timing["speedup"])
    return (
        f"{label} {timing['kernel']['median_ms']:9.4f} ms {timing['throughput']['gb_s']:7.0f} GB/s  {speedup}"
    )


if __name__ == "__main__":
    sys.exit(main(build_parser().parse_args()))
