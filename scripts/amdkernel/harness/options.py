"""The arguments that verify_correctness.py, benchmark_kernel.py and run_round.py share."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from amdkernel import remote
from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.hardware import KERNEL_TARGETS, target_name
from amdkernel.text import read_text

HIP_SUFFIXES = (".hip", ".cpp", ".cu", ".cc", ".cxx")
BUILT_IN_BASELINES = ("eager", "compile")
TIMING_METHODS = ("launch", "graph")


@dataclass(frozen=True)
class KernelFiles:
    """A kernel's main file, and what else building or importing it needs."""

    path: Path
    sources: Sequence[Path] = ()
    includes: Sequence[Path] = ()
    macros: Sequence[str] = ()

    @property
    def is_hip(self) -> bool:
        return is_hip(self.path)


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
    sources: Sequence[Path] = ()
    includes: Sequence[Path] = ()
    macros: Sequence[str] = ()
    triton: str = "auto"
    timing: str | None = None

    @property
    def kernel_files(self) -> KernelFiles:
        return KernelFiles(self.kernel, self.sources, self.includes, self.macros)

    @property
    def baseline_files(self) -> KernelFiles | str:
        """A built-in baseline stays a name."""
        if self.baseline in BUILT_IN_BASELINES:
            return self.baseline
        return KernelFiles(Path(self.baseline), (), self.includes, self.macros)

    def with_absolute_paths(self) -> Options:
        is_built_in = self.baseline in BUILT_IN_BASELINES
        return replace(
            self,
            task=self.task.absolute(),
            kernel=self.kernel.absolute(),
            baseline=self.baseline if is_built_in else str(Path(self.baseline).absolute()),
            sources=[path.absolute() for path in self.sources],
            includes=[path.absolute() for path in self.includes],
        )


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    """These are inspect_kernel.py's too."""
    add = partial(
        parser.add_argument_group("a kernel of several files").add_argument, action="append", default=[]
    )
    add(
        "--source", dest="sources", type=Path, metavar="FILE", help="another HIP or C++ file to build with it"
    )
    add(
        "-I",
        dest="includes",
        type=Path,
        metavar="DIR",
        help="an include folder; for Python, a folder to import from",
    )
    add("-D", dest="macros", metavar="NAME[=VALUE]", help="a macro for HIP and C++")


def check_files(kernel: KernelFiles) -> None:
    read_text(kernel.path)
    if not kernel.is_hip and (kernel.sources or kernel.macros):
        raise CouldNotRunError(
            f"--source and -D are for HIP and C++, and {kernel.path} is neither; leave them out"
        )
    for source in kernel.sources:
        read_text(source)
        if not is_hip(source):
            raise CouldNotRunError(
                f"--source takes {', '.join(HIP_SUFFIXES)} files; find {source} with -I instead"
            )
    for folder in kernel.includes:
        if not folder.is_dir():
            raise CouldNotRunError(f"-I {folder} is not a folder; check the path and the working folder")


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
        help="the target to emulate with no GPU; a card, such as MI300X, names its own",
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
    add(
        "--timeout",
        type=positive,
        metavar="SECONDS",
        help="for one call of the kernel or the reference (default: 60; on a GPU 600)",
    )
    add(
        "--triton",
        choices=("auto", "interpreter", "compiled"),
        default=Options.triton,
        help="how Triton runs with no GPU. auto uses the interpreter, and the compiled code where that fails",
    )
    if timing:
        baselines = "the task's own (default), torch.compile, or another kernel file"
        add("--baseline", default=Options.baseline, metavar="eager|compile|FILE", help=baselines)
        add(
            "--timing",
            choices=TIMING_METHODS,
            help="graph replays a captured graph (default: the task's TIMING)",
        )
    else:
        add("--quick", action="store_true", help="listed shapes and one seed only: for use while editing")
    add_file_arguments(parser)
    remote.add_arguments(parser)


def from_arguments(arguments: argparse.Namespace) -> Options:
    """Refuses what it can before PyTorch's slow import."""
    given = vars(arguments)
    options = Options(**{field.name: given[field.name] for field in fields(Options) if field.name in given})
    read_text(options.task)
    _check_kernel_file(options.kernel)
    check_files(options.kernel_files)
    if options.baseline not in BUILT_IN_BASELINES:
        if not Path(options.baseline).exists():
            raise CouldNotRunError(
                f"--baseline takes eager, compile or a file, and {options.baseline} is none"
            )
        _check_kernel_file(Path(options.baseline))
    if not given.get("via") and not find_spec("torch"):
        raise CouldNotRunError(
            f"{sys.executable} has no PyTorch. {SET_UP_HINT} Or run this script with a Python that has it."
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
