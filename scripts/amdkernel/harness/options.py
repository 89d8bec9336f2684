"""The arguments that verify_correctness.py, benchmark_kernel.py and run_round.py share."""

from __future__ import annotations

import argparse
import math
import sys
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.hardware import KERNEL_TARGETS, target_name
from amdkernel.text import read_text

HIP_SUFFIXES = (".hip", ".cpp", ".cu", ".cc", ".cxx")
BUILT_IN_BASELINES = ("eager", "compile")


@dataclass(frozen=True)
class Options:
    task: Path
    kernel: Path
    device: str | None = None
    arch: str = KERNEL_TARGETS[0]
    dtype: str | None = None
    seeds: int = 2
    seed: int | None = None
    timeout: float | None = None
    quick: bool = False
    baseline: str = "eager"


def add_arguments(parser: argparse.ArgumentParser, timing: bool) -> None:
    add = parser.add_argument
    add("--task", type=Path, required=True, metavar="FILE", help="a task file or a KernelBench problem")
    add("--kernel", type=Path, required=True, metavar="FILE", help="a Python, HIP or CK file with `run`")
    add(
        "--device",
        choices=("cpu", "cuda"),
        help="cuda is any GPU, AMD's too (default: a GPU if there is one)",
    )
    add(
        "--arch",
        type=target_name,
        choices=KERNEL_TARGETS,
        default=Options.arch,
        help="the target to stand in for with no GPU",
    )
    add("--dtype", metavar="NAME", help="only this one of the task's DTYPES, such as bf16")
    add(
        "--seeds",
        type=_count,
        default=Options.seeds,
        metavar="N",
        help="sets of values per shape (default: 2)",
    )
    add(
        "--seed",
        type=int,
        metavar="N",
        help="repeat an earlier run's cases (default: from the kernel's text)",
    )
    add("--timeout", type=positive, metavar="SECONDS", help="for one call (default: 60; on a GPU 600)")
    if timing:
        baselines = "eager PyTorch (default), torch.compile, or another kernel file"
        add("--baseline", default=Options.baseline, metavar="eager|compile|FILE", help=baselines)
    else:
        add("--quick", action="store_true", help="listed shapes and one seed only: for use while editing")


def from_arguments(arguments: argparse.Namespace) -> Options:
    """Refuses what it can before PyTorch's slow import."""
    given = vars(arguments)
    options = Options(**{field.name: given[field.name] for field in fields(Options) if field.name in given})
    read_text(options.task)
    _check_kernel_file(options.kernel)
    if options.baseline not in BUILT_IN_BASELINES:
        if not Path(options.baseline).exists():
            raise CouldNotRunError(
                f"--baseline takes eager, compile or a file, and {options.baseline} is none"
            )
        _check_kernel_file(Path(options.baseline))
    if not find_spec("torch"):
        raise CouldNotRunError(
            f"{sys.executable} has no PyTorch. Install it (a CPU build will do with no GPU), "
            "or run this script with the Python that has it."
        )
    return options


def is_hip(kernel: Path) -> bool:
    return kernel.suffix.lower() in HIP_SUFFIXES


def positive(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def _check_kernel_file(path: Path) -> None:
    read_text(path)
    if path.suffix.lower() != ".py" and not is_hip(path):
        raise CouldNotRunError(f"{path} is no kernel file: want .py, or one of {', '.join(HIP_SUFFIXES)}")
