#!/usr/bin/env python3
"""Find what hipify leaves wrong in CUDA or half-ported HIP, and rank the work. It needs no GPU or compiler.

Each finding is graded wrong-results, will-not-compile or slower. Name headers, or their folder, along with
the files that use them. A comment that holds "scan_cuda: ignore" silences its line.

Exit 0: no hazard. 1: hazards. 2: could not run.
"""

import argparse
import gc
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent))

from cudaport import scan  # puts amdkernel on the path

# isort: split
from amdkernel import cli, hardware


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a source file, or a folder to search")
    add(
        "--arch",
        type=hardware.target_name,
        choices=hardware.KERNEL_TARGETS,
        action="append",
        help=f"a target or a card; may be repeated (default: {', '.join(hardware.TUNED_TARGETS)})",
    )
    add(
        "-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="a macro of the build"
    )
    add("--backlog", action="store_true", help="print only the ranked files, not each finding")
    return parser


def main(arguments: argparse.Namespace) -> int:
    gc.disable()  # a scan keeps nearly all that it makes, so collections only cost time
    arches = sorted(set(arguments.arch or hardware.TUNED_TARGETS))
    result = scan.scan_paths(arguments.paths, arches, defines=arguments.defines)
    for reason in result.skipped:
        print(f"warning: skipped: {reason}", file=sys.stderr)
    print(cli.to_json(result) if arguments.json else scan.as_text(result, not arguments.backlog))
    return cli.EXIT_FAILED if result.findings else cli.EXIT_OK


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
