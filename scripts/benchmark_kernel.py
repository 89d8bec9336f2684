#!/usr/bin/env python3
"""Verify a kernel, then time it against eager PyTorch, torch.compile or another kernel.

Caches are cold, every run gets new values, the two sides take turns, and timed outputs are checked too. The
task's benchmark shapes are timed in its first dtype, or in --dtype. The speed-up is that of their weighted
total, and a shape that is slower than the baseline is named. A wrong kernel gets no time.

Exit 0: right and timed. 1: wrong. 2: could not run or could not be timed, as with no GPU.
"""

import argparse
import sys

sys.dont_write_bytecode = True

from amdkernel import cli, remote
from amdkernel.harness import options
from amdkernel.harness.results import EXIT_CODES


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    options.add_arguments(parser, timing=True)
    return parser


def main(arguments: argparse.Namespace) -> int:
    chosen = options.from_arguments(arguments)
    result = remote.call(remote.from_arguments(arguments), "amdkernel.harness.benchmark:benchmark", chosen)
    if arguments.json:
        cli.print_json({"verdict": result.verdict, **vars(result)})
    else:
        print(result.verification.text(), result.text(), sep="\n\n")
    return EXIT_CODES[result.verdict]


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
