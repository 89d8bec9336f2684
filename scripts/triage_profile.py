#!/usr/bin/env python3
"""Say where the time goes in a PyTorch trace, or in a rocprofv3 or rocprof-compute profile."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from amdkernel import cli
from amdkernel.traces import ranking
from amdkernel.traces import report as trace_report
from amdkernel.triage.analysis import DEFAULT_APP, DEFAULT_TOP, triage
from amdkernel.triage.report import render

EPILOG = """\
A PyTorch profiler trace, plain or gzipped, may come from vLLM or SGLang. It is ranked by operator, with
shapes, the GPU's idle time, the most that the model could gain from each operator, and chains worth fusing.

A ROCm profile is ranked by kernel, with each one's bottleneck. That covers rocprofv3's kernel trace, kernel
statistics and counters, and rocprof-compute's workload folder. When counters are missing, it prints the
commands that collect them.

No GPU is needed. Exit 0: the profile was read. Exit 2: it could not be."""


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, EPILOG)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="files or folders from one program"
    )
    parser.add_argument(
        "--gpu", metavar="NAME", help="the product, such as MI300X, if the profile does not say"
    )
    parser.add_argument("--kernel", default="", metavar="TEXT", help="only names that contain this")
    parser.add_argument(
        "--top", type=int, default=DEFAULT_TOP, metavar="N", help="how many to show (default %(default)s)"
    )
    parser.add_argument(
        "--app", default=DEFAULT_APP, metavar="COMMAND", help="your program, for the printed commands"
    )
    parser.add_argument(
        "--capture",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a PyTorch trace of the capture of the graphs that were replayed, which has their operators and "
        f"shapes (default: {ranking.CAPTURE_FOLDER}/ beside the trace)",
    )
    return parser


def main(arguments: argparse.Namespace) -> int:
    if arguments.top < 1:
        raise cli.CouldNotRunError("--top must be at least 1")
    if any(map(is_pytorch_trace, arguments.paths)):
        if len(arguments.paths) > 1:
            raise cli.CouldNotRunError("give a PyTorch trace by itself, and a graph's capture with --capture")
        profile = ranking.load(arguments.paths[0], arguments.capture, arguments.gpu)
        summary = profile.summary(arguments.top, arguments.kernel)
        print(cli.to_json(summary) if arguments.json else trace_report.render(summary))
        return cli.EXIT_OK
    result = triage(
        arguments.paths, gpu_name=arguments.gpu, only=arguments.kernel, top=arguments.top, app=arguments.app
    )
    print(cli.to_json(result) if arguments.json else render(result))
    return cli.EXIT_OK


def is_pytorch_trace(path: Path) -> bool:
    """A folder that also holds tables is a ROCm profile: rocprof writes a timeline in the same format."""
    has_tables = path.is_dir() and any(
        file.name.lower().endswith((".csv", ".csv.gz", ".db")) for file in path.iterdir()
    )
    return not has_tables and bool(ranking.find_traces(path))


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
