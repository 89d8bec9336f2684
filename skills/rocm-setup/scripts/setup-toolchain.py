#!/usr/bin/env python3
"""Set up everything that compiles and verifies AMD kernels on a machine with no GPU. It needs no root.

It installs Python, CPU PyTorch, Triton, clang and HIP's headers in one folder (about 1 GB to download and
3 GB on disk), and then verifies a HIP kernel to prove that they work. It changes nothing outside that folder
but pip's cache, and resumes after an interruption.

With a COMMAND, it runs that command in the toolchain instead, setting it up first if need be:

  python3 setup-toolchain.py -- python verify_correctness.py --task task.py --kernel kernel.hip
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli, processes
from rocmsetup.toolchain import OVERRIDES, SetupError, Toolchain, default_pins, headers, say, user_cache
from rocmsetup.toolchain.install import set_up

CK_HINT = (
    "For Composable Kernel, run `skillpack vendor fetch composable_kernel`, "
    "and set CK_PATH to .skillpack/vendor/composable_kernel."
)


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, "Exit: 0 ready, 2 not ready. With a COMMAND, that command's exit code.")
    where = "the folder to install in (default: ~/.cache/skillpack-toolchain)"
    parser.add_argument("--dir", type=Path, metavar="DIR", help=where)
    parser.add_argument("command", nargs="*", metavar="COMMAND", help="what to run, after --")
    return parser


def main(arguments: argparse.Namespace) -> int:
    cache = arguments.dir.resolve() if arguments.dir else user_cache("skillpack-toolchain")
    toolchain = Toolchain(cache, default_pins())
    try:
        set_up(toolchain)
    except SetupError as error:
        raise cli.CouldNotRunError(str(error)) from None
    activate = write_activation_script(toolchain)
    if arguments.command:
        become(arguments.command, toolchain)

    verdict = first_verdict(toolchain)
    if arguments.json:
        places = {"python": toolchain.python, "rocm_path": toolchain.rocm, "activate": activate}
        cli.print_json({**places, "headers": headers.origin(toolchain), "verdict": verdict})
    else:
        print(f"Ready. The HIP template was compiled, run on the CPU and judged {verdict}.")
        print(f"HIP's headers: {headers.origin(toolchain)}.")
        print(f"To use the toolchain in this shell:  . {shlex.quote(str(activate))}")
        print(f"For one command:  python3 {shlex.quote(sys.argv[0])}{_dir_option(arguments)} -- COMMAND")
        print(CK_HINT)
    return cli.EXIT_OK


def write_activation_script(toolchain: Toolchain) -> Path:
    path = toolchain.home / "activate"
    if not path.exists():
        lines = [
            f"unset {' '.join(OVERRIDES)}",
            f'export PATH={shlex.quote(toolchain.search_path)}:"$PATH"',
            f"export ROCM_PATH={shlex.quote(str(toolchain.rocm))} PYTHONNOUSERSITE=1",
        ]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def become(command: list[str], toolchain: Toolchain) -> None:
    try:
        os.execvpe(command[0], command, toolchain.environment())
    except OSError as error:
        raise cli.CouldNotRunError(f"cannot run {command[0]}: {error.strerror}") from None


def first_verdict(toolchain: Toolchain) -> str:
    """The HIP template is known to be right, so any other verdict means that the toolchain is broken."""
    scripts = processes.SHARED_SCRIPTS
    templates = scripts.parent / "templates"
    command: list[str | Path] = [
        toolchain.python,
        scripts / "verify_correctness.py",
        "--json",
        "--quick",
        "--device",
        "cpu",
    ]
    command += ["--task", templates / "task_template.py", "--kernel", templates / "hip_kernel_template.cpp"]
    say("verifying the HIP template")
    done = processes.run_tool(command, toolchain.environment())
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise cli.CouldNotRunError(
            f"the toolchain is installed, but it cannot verify the HIP template:\n{said}\n"
            f"Delete {toolchain.home} to install it afresh."
        )
    result: dict[str, Any] = json.loads(done.stdout)
    return str(result["verdict"])


def _dir_option(arguments: argparse.Namespace) -> str:
    return f" --dir {shlex.quote(str(arguments.dir))}" if arguments.dir else ""


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
