"""Check more of the recipes than the tests have time for, with no GPU.

Under each supported Triton version, every launch of recipecheck/launches.py must compile for the recipe's
targets with no spills, fit in LDS, load 128 bits and use the native MFMA, and the recipe must pass
verify_correctness.py. A version is installed beside the toolchain of tools/dev on first use.
The CK recipes get the same checks on both targets, for each way in which their K loop can end.

Exit 0: all pass. 1: one does not. 2: could not check.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(REPO / "scripts"), str(REPO / "skills" / "rocm-setup" / "scripts")]

from amdkernel import cli, processes
from recipecheck import ck
from recipecheck.launches import CK_RECIPES, FOLDER, RECIPES, TARGETS, Recipe
from rocmsetup.toolchain import user_cache

VERSIONS = ("3.6.0", "3.7.1", "3.8.0", "3.9.0")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tools/check-recipes", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--triton", action="append", metavar="X.Y.Z", help=f"default: {', '.join(VERSIONS)}")
    add("--recipe", action="append", choices=[*RECIPES, *CK_RECIPES], help="default: all")
    add("--compile-only", action="store_true", help="leave out the numerics")
    add("--installed", action="store_true", help="check the Triton that this Python imports, and no other")
    return parser


def main(arguments: argparse.Namespace) -> int:
    chosen, numerics = arguments.recipe or [*RECIPES, *CK_RECIPES], not arguments.compile_only
    names = [name for name in chosen if name in RECIPES]
    statuses = {check_ck(name, arch, numerics) for name in chosen if name in CK_RECIPES for arch in TARGETS}
    if arguments.installed:
        statuses |= {check_triton(RECIPES[name], numerics) for name in names}
    elif names:
        command = [sys.executable, __file__, "--installed", *(f"--recipe={name}" for name in names)]
        command += ["--compile-only"] * arguments.compile_only
        for version in arguments.triton or VERSIONS:
            statuses.add(subprocess.run(command, env=with_triton(version)).returncode)
    return max(statuses) if statuses <= {cli.EXIT_OK, cli.EXIT_FAILED} else cli.EXIT_COULD_NOT_RUN


def with_triton(version: str) -> dict[str, str]:
    """An environment in which Python imports that version."""
    if version == metadata.version("triton"):
        return dict(os.environ)
    folder = user_cache("skillpack-dev") / f"triton-{version}"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch) / "site"
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(staged)]
            if (done := processes.run_tool([*pip, f"triton=={version}"])).returncode:
                raise cli.CouldNotRunError(f"cannot install Triton {version}: {done.failure}")
            staged.rename(folder)
    return {**os.environ, "PYTHONPATH": str(folder)}


def check_triton(recipe: Recipe, numerics: bool) -> int:
    found = list(compile_faults(recipe))
    found += numeric_faults(FOLDER / recipe.folder / "kernel.py", recipe.targets[0]) if numerics else []
    return report(f"Triton {metadata.version('triton')}, {recipe.name}", found)


def check_ck(name: str, arch: str, numerics: bool) -> int:
    found = list(ck.faults(ck.build_every_ending(name, arch)))
    found += numeric_faults(FOLDER / name / "kernel.hip", arch) if numerics else []
    return report(f"{name}, {arch}", found)


def report(subject: str, found: list[str]) -> int:
    print(f"{subject}: {'FAILED' if found else 'ok'}", *found, sep="\n  ", flush=True)
    return cli.EXIT_FAILED if found else cli.EXIT_OK


def compile_faults(recipe: Recipe) -> Iterator[str]:
    from amdkernel.toolchain.triton_capture import LaunchError
    from recipecheck.compiled import faults

    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")  # said of every kernel
    for arch in recipe.targets:
        try:
            for fault in faults(recipe, arch, recipe.each_tile + recipe.variants):
                yield f"{arch}: {fault}"
        except LaunchError as error:
            yield f"{arch}: {error}: {error.__cause__}"


def numeric_faults(kernel: Path, arch: str) -> Iterator[str]:
    command = [sys.executable, str(REPO / "scripts" / "verify_correctness.py"), "--json", "--seeds=1"]
    command += [
        f"--task={kernel.with_name('task.py')}",
        f"--kernel={kernel}",
        f"--arch={arch}",
        "--dtype=bf16",
    ]
    done = processes.run_tool(command)
    if done.returncode:
        result = json.loads(done.stdout or "{}")
        yield f"not verified: {result.get('reason') or done.failure}"


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
