#!/usr/bin/env python3
"""Record a PyTorch trace of a model, with shapes, for triage_profile.py and extract_task.py.

The model file defines make_model(device) and make_inputs(device), as examples/llama/model.py does. The model
is warmed up first. On a GPU, the trace also holds the rates of a large copy and GEMM, as its roofline.

Exit 0: written. 2: could not run.
"""

import argparse
import gzip
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli, remote
from amdkernel.model import arguments as shared


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    add = parser.add_argument
    shared.add_model(parser, required=True)
    add("--out", type=Path, default=Path("trace.json.gz"), metavar="FILE", help="default: %(default)s")
    add("--steps", type=shared.count, default=1, metavar="N", help="how many to record (default: 1)")
    add(
        "--no-stack",
        action="store_true",
        help="leave out module names, which slow the host and add idle time",
    )
    return parser


def main(arguments: argparse.Namespace) -> int:
    vias = shared.check_model(arguments)
    shared.check_replaceable_trace(arguments.out)
    settings = (arguments.model, arguments.device, arguments.steps, not arguments.no_stack)
    trace = remote.call(vias, "amdkernel.model.live:record_trace", *settings)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_bytes(trace if arguments.out.suffix == ".gz" else gzip.decompress(trace))
    print(cli.to_json({"trace": arguments.out}) if arguments.json else f"Wrote {arguments.out}")
    return cli.EXIT_OK


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
