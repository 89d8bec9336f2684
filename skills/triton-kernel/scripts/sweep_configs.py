#!/usr/bin/env python3
"""Try a grid of launch configurations for a Triton kernel whose `run` takes `config=`.

With no GPU, each is compiled for --arch and those that spill or do not fit are dropped; nothing is timed.
On a GPU, each is launched, compared with the kernel's own configuration, and timed with cold caches.
With several --via, each machine takes a share of the grid, and also tries the kernel's own configuration.
"""

from __future__ import annotations

import argparse
import ast
import itertools
import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
_HERE = Path(__file__).resolve().parent
# Installed, the shared scripts are beside this one; in the repository they are at its root.
sys.path[:0] = [str(_HERE), str(_HERE if (_HERE / "amdkernel").is_dir() else _HERE.parents[2] / "scripts")]

from sweep_records import Problem, Sweep

from amdkernel import cli, hardware, remote
from amdkernel.text import read_text

MOST_CONFIGS = 512
EPILOG = """\
The best of many noisy times is flattered, and agreeing with the kernel's own output is no verdict.
Write the winner into the kernel, and let run_round.py judge it.

Exit 0: some configuration is usable. Exit 1: none is. Exit 2: could not sweep."""


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, EPILOG)
    add = parser.add_argument
    add("--task", type=Path, required=True, metavar="FILE", help="its BENCH_SHAPE is used")
    add("--kernel", type=Path, required=True, metavar="FILE", help="has run(*inputs, config=None)")
    add("--set", type=_axis, action="append", required=True, metavar="NAME=A,B", help="one axis of the grid")
    targets = hardware.KERNEL_TARGETS
    add(
        "--arch",
        type=hardware.target_name,
        choices=targets,
        default=targets[0],
        help="to compile for with no GPU",
    )
    add("--dtype", metavar="NAME", help="one of the task's DTYPES (default: the first)")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 8), metavar="N", help="compiled at a time")
    remote.add_arguments(parser, several=True)
    return parser


def main(arguments: argparse.Namespace) -> int:
    configs = grid(arguments.set)
    for path in (arguments.task, arguments.kernel):
        read_text(path)
    if arguments.jobs < 1:
        raise cli.CouldNotRunError(f"--jobs must be 1 or more, not {arguments.jobs}")
    problem = Problem(arguments.task.absolute(), arguments.kernel.absolute(), arguments.arch, arguments.dtype)
    if vias := remote.from_arguments(arguments)[: len(configs)]:
        shares = [(problem, configs[at :: len(vias)], arguments.jobs) for at in range(len(vias))]
        result = merge(vias, remote.spread(vias, "config_trials:sweep", shares))
    elif find_spec("torch") and find_spec("triton"):
        result = remote.call([], "config_trials:sweep", problem, configs, arguments.jobs)
    else:
        raise cli.CouldNotRunError(f"{sys.executable} needs PyTorch and Triton. {cli.SET_UP_HINT}")
    print(cli.to_json(result) if arguments.json else render(result))
    return cli.EXIT_FAILED if all(trial.dropped for trial in result.trials) else cli.EXIT_OK


def grid(axes: list[tuple[str, list[Any]]]) -> list[dict[str, Any]]:
    values = dict(axes)
    if len(values) < len(axes):
        raise cli.CouldNotRunError("a name is in two --set options; list its values in one")
    points = list(itertools.islice(itertools.product(*values.values()), MOST_CONFIGS + 1))
    if len(points) > MOST_CONFIGS:
        raise cli.CouldNotRunError(f"the grid has over {MOST_CONFIGS} points; sweep fewer axes at a time")
    return [dict(zip(values, point, strict=True)) for point in points]


def merge(vias: list[remote.Via], shares: list[Sweep]) -> Sweep:
    """Machines differ, so a time is only ever compared with one from the same machine."""
    machines, trials = [], []
    for number, (via, share) in enumerate(zip(vias, shares, strict=True), 1):
        machines.append(Sweep(f"Machine {number}, {via.command}: {share.where}", [], share.baseline_ms))
        trials += [replace(trial, machine=number) for trial in share.trials]
    return Sweep("\n".join(machine.where for machine in machines), trials, machines=machines)


def render(result: Sweep) -> str:
    lines = [result.where]
    for trial in sorted(result.trials, key=lambda trial: (bool(trial.dropped), -(trial.speedup or 0))):
        name = " ".join(f"{key}={value}" for key, value in trial.config.items()) or "(the kernel's own)"
        name += f" [machine {trial.machine}]" if trial.machine else ""
        if trial.dropped:
            lines.append(f"dropped    {name}: {trial.dropped}")
        elif trial.ms:
            lines.append(f"{trial.ms:.4f} ms  {name}  {trial.speedup:.3f}x")
        else:
            lines.append(f"usable     {name}: {'; '.join(trial.resources)}")
    for number, machine in enumerate([result, *result.machines]):
        if machine.baseline_ms:
            place = f" [machine {number}]" if number else ""
            lines.append(f"{machine.baseline_ms:.4f} ms  (the task's baseline, eager){place}")
    return "\n".join(lines)


def _axis(text: str) -> tuple[str, list[Any]]:
    name, _, listed = text.partition("=")
    if not name.isidentifier() or not all(listed.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and its values, such as BLOCK_M=64,128")
    return name, [_value(word) for word in dict.fromkeys(listed.split(","))]


def _value(word: str) -> Any:
    try:
        return ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return word


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
