#!/usr/bin/env python3
"""Prove that PyTorch computes correctly on each GPU: allocation, matrix products, memory and peer copies."""

from __future__ import annotations

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli, processes
from rocmsetup import cross_checks, options
from rocmsetup.fallback import why_not_the_cpu
from rocmsetup.system import System, ask

PARALLEL_DEVICES = 4


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, "Exit: 0 passed, 1 failed or a GPU is not seen, 2 could not run.")
    options.add_device(parser)
    options.add_timeout(parser, 180, "each device")
    return parser


def main(arguments: argparse.Namespace) -> int:
    torch = cross_checks.ask_torch(sys.executable, arguments.timeout)
    if torch.version is None:
        raise cli.CouldNotRunError(
            f"{sys.executable} cannot import PyTorch ({torch.error}). With an AMD GPU, run check-rocm.sh. "
            f"{cli.SET_UP_HINT}"
        )
    names = [] if arguments.device == "cpu" else [f"cuda:{index}" for index in range(torch.count)]
    problem = None if names else why_not_the_cpu(arguments.device, bool(torch.hip), System())
    with ThreadPoolExecutor(PARALLEL_DEVICES) as pool:
        devices = list(
            pool.map(lambda name: test(name, arguments.timeout), [] if problem else names or ["cpu"])
        )
    passed = not problem and all(device["passed"] for device in devices)

    if arguments.json:
        backend = "cpu" if not names else "rocm" if torch.hip else "cuda"
        result = {"passed": passed, "backend": backend, "pytorch": torch.version, "problem": problem}
        cli.print_json({**result, "devices": devices})
    else:
        print(f"PyTorch {torch.version} ({torch.build})")
        for device in devices:
            for step in device["steps"]:
                print(
                    "ok  " if step["passed"] else "FAIL",
                    device["device"],
                    f"{step['step']}: {step['detail']}",
                )
        scope = "on every GPU that it sees" if names else "on the CPU; no GPU was tested"
        print(
            f"passed {scope}" if passed else f"failed: {problem or 'see references/setup/troubleshooting.md'}"
        )
    return cli.EXIT_OK if passed else cli.EXIT_FAILED


def test(device: str, timeout: int) -> dict[str, Any]:
    """A step is announced before it runs, so a crash or a hang is charged to the right one."""
    answer = ask(
        processes.python_command("rocmsetup.smoke", device, folder=Path(__file__).resolve().parent), timeout
    )
    steps = {record["step"]: record for record in cross_checks.records(answer)}
    if answer.returncode != 0 or not steps:
        last = next(reversed(steps), "start")
        name = "exit" if "passed" in steps.get(last, {}) else last
        steps[name] = {"step": name}
    results = [{"passed": False, "detail": answer.failure, **step} for step in steps.values()]
    return {"device": device, "passed": all(step["passed"] for step in results), "steps": results}


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
