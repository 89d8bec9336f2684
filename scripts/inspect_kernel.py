#!/usr/bin/env python3
"""Compile a kernel for an AMD GPU, and report registers, LDS, spills, occupancy, MFMA and load widths."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from amdkernel import cli, hardware
from amdkernel.harness import options
from amdkernel.inspection import inspect_file
from amdkernel.inspection.render import render

EPILOG = """\
Needs no GPU. HIP and CK need ROCm's compiler and headers (ROCM_PATH, HIPCXX, CK_PATH). Triton needs PyTorch
and Triton; the file is imported, and its run(*inputs) is called with each launch compiled instead of run.
Loads and stores are counted inside loops, or everywhere when no loop has any.

Exit 0: it builds and fits. Exit 1: it does not build, or cannot be launched. Exit 2: could not inspect."""


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, EPILOG)
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="Triton or Gluon (.py), HIP or CK (.hip, .cpp), or a .s"
    )
    parser.add_argument(
        "--arch",
        required=True,
        type=hardware.target_name,
        choices=hardware.KERNEL_TARGETS,
        help="or a product, as MI300X",
    )
    parser.add_argument("--kernel", default="", metavar="TEXT", help="only kernels whose name contains this")
    parser.add_argument("--asm", type=Path, metavar="OUT.s", help="write the kernels' assembly to this file")
    triton = parser.add_argument_group("Triton")
    triton.add_argument(
        "--task", type=Path, metavar="FILE", help="makes the inputs; default: task.py beside it"
    )
    triton.add_argument("--shape", type=_shape, metavar="M,N,..", help="default: the task's benchmark shapes")
    triton.add_argument("--dtype", help="bf16, fp16, fp32 or fp8; default: the task's first")
    hip = parser.add_argument_group("HIP and CK")
    hip.add_argument("--workgroup-size", type=_count, metavar="N", help="default: __launch_bounds__")
    hip.add_argument(
        "--dynamic-lds", type=_count, default=0, metavar="BYTES", help="LDS that the launch adds"
    )
    hip.add_argument("--flag", action="append", default=[], help="a compiler flag, as --flag=-ffast-math")
    options.add_file_arguments(parser)
    return parser


def main(arguments: argparse.Namespace) -> int:
    flags = [f"-D{macro}" for macro in arguments.macros]
    report = inspect_file(
        arguments.file,
        arguments.arch,
        flags=flags + arguments.flag,
        task=arguments.task,
        shape=arguments.shape,
        dtype=arguments.dtype,
        workgroup_size=arguments.workgroup_size,
        dynamic_lds=arguments.dynamic_lds,
        only=arguments.kernel,
        assembly_to=arguments.asm,
        sources=arguments.sources,
        includes=arguments.includes,
    )
    print(cli.to_json(report) if arguments.json else render(report))
    return cli.EXIT_OK if report.ok else cli.EXIT_FAILED


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*(?:[,x] ?[1-9]\d*)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of sizes, such as 4096,4096")
    return tuple(map(int, re.findall(r"\d+", text)))


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
