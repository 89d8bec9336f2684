#!/usr/bin/env python3
"""Check a Triton, Gluon, HIP or CK kernel against a task's reference, run in float64.

It tries the listed shapes with several seeds, unseen odd shapes and extreme values. Inputs that require
gradients have them checked. With no GPU, Triton runs in its interpreter, and HIP, CK and Gluon are compiled
for --arch and emulated on the CPU. A right verdict lists what was not checked.

Exit 0: right. 1: the kernel is wrong, crashes or hangs. 2: no verdict, which is never the kernel's fault.
"""

import argparse
import sys

sys.dont_write_bytecode = True

from amdkernel import cli, remote
from amdkernel.harness import options
from amdkernel.harness.results import EXIT_CODES


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    options.add_arguments(parser, timing=False)
    return parser


def main(arguments: argparse.Namespace) -> int:
    chosen = options.from_arguments(arguments)
    result = remote.call(remote.from_arguments(arguments), "amdkernel.harness.verify:verify", chosen)
    print(cli.to_json(result) if arguments.json else result.text())
    return EXIT_CODES[result.verdict]


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
