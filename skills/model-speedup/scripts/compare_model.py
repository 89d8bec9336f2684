#!/usr/bin/env python3
"""Run a model with and without new kernels: prove that they ran, compare the outputs, and time whole steps.

The model file defines make_model(device) and make_inputs(device), as examples/llama/model.py does. The patch
defines apply(model), as swap_template.py does. The result is saved as OUT/model-comparison.json, which
report_run.py shows. With no GPU, Triton kernels run in the interpreter and nothing is timed.

Exit 0: the kernels ran and the outputs match. 1: they did not, or --goal was missed. 2: could not run.
"""

import argparse
import sys
from datetime import datetime, timezone
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli, remote
from amdkernel.harness.options import positive
from amdkernel.harness.results import RIGHT
from amdkernel.model import arguments as shared
from amdkernel.model import record
from amdkernel.text import read_text


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    add = parser.add_argument
    shared.add_model(parser, required=True)
    add("--patch", type=Path, required=True, metavar="FILE", help="swaps the new kernels in, reversibly")
    add(
        "--expect",
        action="append",
        default=[],
        metavar="TEXT",
        help="part of the name of an operator or kernel that must run; it adds to the patch's EXPECT list",
    )
    add("--compile", action="store_true", help="also time torch.compile, with and without the patch")
    add(
        "--tolerance",
        type=positive,
        metavar="ERROR",
        help="the relative error allowed (default: twice the original's own rounding error)",
    )
    add(
        "--goal", type=positive, metavar="1.10", help="exit 1 unless the whole interval reaches this speed-up"
    )
    add("--out", type=Path, default=Path("agent_output"), metavar="DIR", help="default: agent_output")
    return parser


def main(arguments: argparse.Namespace) -> int:
    read_text(arguments.patch)
    vias = shared.check_model(arguments)
    options = (arguments.device, tuple(arguments.expect), arguments.tolerance, arguments.compile)
    request = record.Request(arguments.model, arguments.patch, *options)
    result: record.Comparison = remote.call(vias, "amdkernel.model.compare:compare", request)
    result.time = datetime.now(timezone.utc).isoformat(timespec="seconds")
    code = cli.EXIT_OK if result.verdict == RIGHT else cli.EXIT_FAILED
    if arguments.goal and result.verdict == RIGHT:
        is_met = bool(result.races) and result.races[0].speedup.low >= arguments.goal
        outcome = "is met" if is_met else "is MISSED" if result.races else "cannot be judged without a time"
        result.notes.append(f"The goal of {arguments.goal:g}x {outcome}.")
        code = code if is_met else cli.EXIT_FAILED if result.races else cli.EXIT_COULD_NOT_RUN
    path = record.save(arguments.out, result)
    print(cli.to_json(result) if arguments.json else f"{result.text()}\nSaved in {path}")
    return code


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
