#!/usr/bin/env python3
"""Say which GPUs this machine has: backend, product, true target, CUs, memory, partitions and versions."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli
from rocmsetup import options
from rocmsetup.detection import Detection, detect
from rocmsetup.system import System


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, "Exit: 0 a GPU, 1 only the CPU, 2 could not run.")
    options.add_root(parser)
    parser.add_argument("--no-torch", action="store_true", help="do not import PyTorch")
    options.add_timeout(parser, 25, "PyTorch")
    return parser


def main(arguments: argparse.Namespace) -> int:
    found = detect(System(arguments.root), os.environ, arguments.timeout, not arguments.no_torch)
    print(cli.to_json(found) if arguments.json else render(found))
    return cli.EXIT_OK if found.devices else cli.EXIT_FAILED


def render(found: Detection) -> str:
    lines = [f"backend: {found.backend}"]
    for gpu in found.devices:
        parts = [
            gpu.label,
            gpu.compute_units and f"{gpu.compute_units} {'CUs' if found.backend == 'rocm' else 'SMs'}",
            gpu.memory_gib and f"{gpu.memory_gib:g} GiB",
            gpu.compute_partition,
            gpu.memory_partition,
            gpu.pci,
            gpu.integrated and "integrated",
            not gpu.accessible and "no access",
        ]
        name = "hidden" if gpu.index is None else f"GPU {gpu.index}"
        lines.append(f"{name}: {', '.join(str(part) for part in parts if part)}")
    lines += [f"{name}: {version}" for name, version in found.versions.items()]
    return "\n".join([*lines, *(f"note: {note}" for note in found.notes)])


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
