#!/usr/bin/env python3
"""Find ROCm in any prefix, and print the shell and CMake settings for building a HIP project against it."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli
from rocmsetup import installations, options, topology
from rocmsetup.installations import Installation
from rocmsetup.system import System


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, "The output is for eval. Exit: 0 printed, 2 no ROCm that can be used.")
    parser.add_argument("--prefix", type=Path, metavar="DIR", help="use the ROCm in DIR, and do not search")
    parser.add_argument("--arch", type=target, action="append", help="repeatable (default: this machine's)")
    parser.add_argument("--cmake", action="store_true", help="print only CMake's flags, quoted for a shell")
    options.add_root(parser)
    return parser


def target(text: str) -> str:
    if not re.fullmatch(r"gfx[0-9a-z-]+(:(xnack|sramecc)[+-])*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not one target such as gfx942")
    return text


def main(arguments: argparse.Namespace) -> int:
    system = System(arguments.root)
    rocm, *others = find(system, arguments.prefix)
    devices = [device for device in topology.read_devices(system) if device.arch != "unknown"]
    discrete = [device for device in devices if not device.integrated] or devices
    arches = list(dict.fromkeys(arguments.arch or (device.arch for device in discrete)))
    variables = installations.build_variables(rocm)
    flags = installations.cmake_flags(rocm, arches)
    warnings = [f"there is also {other.label}; choose with --prefix" for other in others]
    if rocm.path.name == "_rocm_sdk_core":
        warnings.append("these wheels are only the runtime: install rocm[devel], then run rocm-sdk init")
    elif not (rocm.compiler and rocm.device_libraries) and rocm.kind != "distribution":
        warnings.append(f"{rocm.path} lacks {'device libraries' if rocm.compiler else 'a compiler'}")
    if not arches:
        warnings.append("no AMD GPU was found, so name the target with --arch")

    if arguments.json:
        result = {"rocm": rocm, "others": others, "environment": variables, "cmake": flags}
        cli.print_json({**result, "warnings": warnings})
        return cli.EXIT_OK
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if arguments.cmake:
        print(shlex.join(flags))
    else:
        print(*installations.export_lines(variables), f"# cmake -S . -B build {shlex.join(flags)}", sep="\n")
    return cli.EXIT_OK


def find(system: System, prefix: Path | None) -> list[Installation]:
    if prefix is None:
        if found := installations.find_installations(system, os.environ, sys.executable):
            return found
        raise cli.CouldNotRunError(
            "found no ROCm; name its folder with --prefix, or see references/setup/installing.md. "
            "Only to compile and verify kernels, run setup-toolchain.py, which needs no GPU and no root"
        )
    for folder in (prefix, prefix / "install", prefix / "core"):
        if rocm := installations.read_installation(system, folder.absolute(), "--prefix"):
            return [rocm]
    raise cli.CouldNotRunError(f"{prefix} holds no ROCm; name the folder that has bin/hipcc or include/hip")


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
