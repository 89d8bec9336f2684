"""Race the Triton recipes against their rivals on a GPU, in bf16, at the shapes of served models.

Each result is first checked against the rival's, or else against the task's reference. A speed-up is the
rival's time over the recipe's. Exit 0: all targets met. 1: a miss or a wrong result. 2: could not measure.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO / "scripts"))

import torch
import triton

from amdkernel import cli
from amdkernel.modules import load_module
from recipebench.clock import Clock, Recording, copies_of
from recipebench.races import RACES, Race
from recipebench.rivals import Rival
from recipebench.shapes import Shape

RECIPES = REPO / "templates" / "recipes" / "triton"
LARGEST_ERROR = 0.02  # relative to the result's norm; bf16 rounding gives about 0.004


@dataclass(frozen=True)
class Timing:
    shape: Shape
    rival: str
    rival_us: float
    recipe_us: float
    error: float

    @property
    def speedup(self) -> float:
        return self.rival_us / self.recipe_us


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    parser.prog = "tools/bench-recipes"
    names = sorted({race.recipe for race in RACES})
    parser.add_argument("--recipe", action="append", choices=names, help="default: all")
    parser.add_argument("--half", choices=("tune", "report"), default="report", help="default: report")
    return parser


def main(arguments: argparse.Namespace) -> int:
    if not torch.cuda.is_available():
        raise cli.CouldNotRunError(
            "PyTorch sees no GPU. Run this on a machine with one, with its own Python."
        )
    machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}"
    clock, rows = Clock(), []
    for race in RACES:
        if not arguments.recipe or race.recipe in arguments.recipe:
            rows.append(summarise(race, *run_race(race, race.shapes(arguments.half), clock)))
            print(table_row(rows[-1]), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    result = {"machine": machine, "half": arguments.half, "rows": rows}
    print(cli.to_json(result) if arguments.json else f"The {arguments.half} half, on {machine}.")
    outcomes = {row["outcome"] for row in rows}
    if outcomes & {"MISSED", "WRONG"}:
        return cli.EXIT_FAILED
    return cli.EXIT_COULD_NOT_RUN if "incomplete" in outcomes else cli.EXIT_OK


def run_race(race: Race, shapes: Sequence[Shape], clock: Clock) -> tuple[list[Timing], list[str]]:
    """The timings, and a line for each shape at which PyTorch has no rival to offer."""
    task, kernel = (load_module(RECIPES / race.recipe / name) for name in ("task.py", "kernel.py"))
    timings, unraced = [], []
    for shape in shapes:
        torch.manual_seed(0)
        inputs = task.make_inputs(shape, torch.bfloat16, "cuda")
        try:
            timings.append(time_shape(shape, task, kernel, inputs, race.prepare(task, inputs), clock))
        except cli.CouldNotRunError as error:
            unraced.append(f"{shape}: {error}")
            print(f"{race.recipe} {unraced[-1]}", file=sys.stderr)
        torch.cuda.empty_cache()  # each graph has a pool of its own
    return timings, unraced


def time_shape(
    shape: Shape,
    task: ModuleType,
    kernel: ModuleType,
    inputs: Sequence[Any],
    rivals: list[Rival],
    clock: Clock,
) -> Timing:
    running = record_rivals(rivals, clock)
    own = clock.record(kernel.run, copies_of(inputs))
    recipe_us, *others = clock.microseconds([own, *(recording for _, recording in running)], repeats=11)
    best = others.index(min(others))
    rival, recording = running[best]
    expected = recording.outputs[-1] if rival.same_result else task.reference(*inputs)
    error = relative_error(own.outputs[-1], expected)
    return Timing(shape, rival.name, others[best] * rival.share, recipe_us, error)


def record_rivals(rivals: list[Rival], clock: Clock) -> list[tuple[Rival, Recording]]:
    running, refusals = [], []
    for rival in rivals:
        try:
            running.append((rival, clock.record(rival.function, copies_of(rival.inputs))))
        except (RuntimeError, ValueError) as error:
            refusals.append(f"{rival.name} does not run: {error}")
    if not running:
        raise cli.CouldNotRunError("; ".join(refusals))
    return running


def relative_error(got: Any, expected: Any) -> float:
    if isinstance(got, tuple):
        return max(map(relative_error, got, expected))
    error = (got.float() - expected.float()).norm() / expected.float().norm()
    return float(error.nan_to_num(torch.inf))


def summarise(race: Race, timings: list[Timing], unraced: list[str]) -> dict[str, Any]:
    mean = statistics.geometric_mean(timing.speedup for timing in timings) if timings else None
    worst = min(timings, key=lambda timing: timing.speedup, default=None)
    if any(timing.error > LARGEST_ERROR for timing in timings):
        outcome = "WRONG"
    elif race.target and mean and worst and (mean < race.target[0] or worst.speedup < race.target[1]):
        outcome = "MISSED"
    else:
        outcome = "incomplete" if unraced else "met" if race.target else "no target"
    return {
        "recipe": race.recipe,
        "rival": race.rival,
        "target": race.target,
        "outcome": outcome,
        "geometric_mean": mean,
        "worst": worst,
        "timings": timings,
        "unraced": unraced,
    }


def table_row(row: dict[str, Any]) -> str:
    cells = [f"`{row['recipe']}`", row["rival"], f"{len(row['timings'])} shapes"]
    if worst := row["worst"]:
        cells += [f"mean {row['geometric_mean']:.3f}", f"worst {worst.speedup:.3f} at {worst.shape}"]
    target = "{:.2f} and {:.2f}: ".format(*row["target"]) if row["target"] else ""
    return f"| {' | '.join(cells)} | {target}{row['outcome']} |"


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
