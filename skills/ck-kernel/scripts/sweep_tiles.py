#!/usr/bin/env python3
"""Shortlist CK Tile configurations for a bf16 GEMM, C[M, N] = A[M, K] @ W[N, K]^T. No GPU is needed.

It prunes what cannot work, orders the rest by a rough model, and compiles from the top until enough build
with no spills. Each of those is written as a kernel file, beside a task for run_round.py. With --via, the
shortlist is then shared among those machines, which verify and time it. Without it, nothing is timed.
"""

from __future__ import annotations

import argparse
import re
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True
_HERE = Path(__file__).resolve().parent
# Installed, the shared folders are in the skill; in the repository they are at its root.
_PACK = _HERE.parent if (_HERE / "amdkernel").is_dir() else _HERE.parents[2]
sys.path[:0] = [str(_HERE), str(_PACK / "scripts")]

import tile_space
from tile_space import Config, Shape

from amdkernel import cli, hardware, remote
from amdkernel.harness.options import Options
from amdkernel.harness.results import WRONG, Benchmark, Speedup
from amdkernel.text import read_text
from amdkernel.toolchain import ARCHES
from amdkernel.toolchain.build import Build, Kernel
from amdkernel.toolchain.hip import compile_hip

RECIPE = _PACK / "templates" / "recipes" / "ck" / "gemm"
GPUS = {name: gpu for name, gpu in hardware.PRODUCTS.items() if gpu.target.name in ARCHES}
ATTEMPTS_PER_KEPT = 3
EPILOG = """\
The shortlist is always compiled here. --via needs PyTorch for ROCm and CK's headers on the far side.

Exit 0: there is a shortlist. 1: nothing passed. 2: could not run, or --via timed nothing."""
MAX_ELEMENTS = 1 << 30  # the recipe's limit for one matrix


@dataclass
class Candidate:
    name: str
    tiles: int
    busy_share: float
    lds_bytes: int
    vgprs: int | None = None
    moves_in_loop: int | None = None  # between VGPRs and AGPRs: the stage before a spill
    rejected: str | None = None
    kernel: Path | None = None
    speedup: Speedup | None = None  # over the GEMM library, on the machine that timed it
    outcome: str | None = None  # of --via, in words


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, EPILOG)
    parser.add_argument("--shape", required=True, type=_shape, metavar="M,N,K")
    parser.add_argument("--gpu", required=True, type=str.upper, choices=GPUS)
    parser.add_argument("--top", type=_count, default=6, help="how many to keep (default: 6)")
    parser.add_argument("--jobs", type=_count, default=2, help="compilers at once, 1 GB each (default: 2)")
    parser.add_argument("--out", type=Path, help="a new folder (default: ck_sweep/GPU-MxNxK)")
    parser.add_argument("--plan", action="store_true", help="prune and order only: no compiler, no files")
    remote.add_arguments(parser, several=True)
    return parser


def main(arguments: argparse.Namespace) -> int:
    shape, gpu = arguments.shape, GPUS[arguments.gpu]
    reasons = {config: tile_space.why_pruned(config, gpu.target) for config in tile_space.all_configs()}
    ordered = tile_space.in_trial_order([config for config, why in reasons.items() if not why], shape, gpu)
    out = arguments.out or Path("ck_sweep") / f"{gpu.name}-{shape.m}x{shape.n}x{shape.k}"
    vias = remote.from_arguments(arguments)
    if arguments.plan and vias:
        raise cli.CouldNotRunError("--plan builds nothing that --via could time; leave one of them out")
    if arguments.plan:
        candidates = [_describe(config, shape, gpu) for config in ordered[: arguments.top]]
    elif out.exists() and any(out.iterdir()):
        raise cli.CouldNotRunError(f"{out} already holds files; name another folder with --out")
    else:
        candidates = list(_compile_until_enough(ordered, arguments, out))
    if vias:
        measure([candidate for candidate in candidates if candidate.kernel], vias, gpu)
    measured = any(candidate.speedup for candidate in candidates)
    candidates.sort(key=lambda each: -each.speedup.value if each.speedup else 0)
    kept = [candidate.kernel for candidate in candidates if candidate.kernel and not candidate.rejected]
    commands = [_round_command(kernel, gpu) for kernel in kept]
    pruned = Counter(filter(None, reasons.values()))
    if arguments.json:
        report = {"gpu": gpu.name, "shape": shape, "configurations": len(reasons), "pruned": dict(pruned)}
        cli.print_json({**report, "candidates": candidates, "measured": measured, "commands": commands})
    else:
        _print_text(len(reasons), pruned, candidates, commands)
    if vias and kept and not measured:
        return cli.EXIT_COULD_NOT_RUN
    return cli.EXIT_OK if kept or arguments.plan else cli.EXIT_FAILED


def measure(candidates: list[Candidate], vias: list[remote.Via], gpu: hardware.Product) -> None:
    """Each is timed beside the library on its own machine, so the speed-ups of different machines compare."""
    kernels = [candidate.kernel for candidate in candidates if candidate.kernel]
    jobs = [(Options(kernel.with_name("task.py"), kernel, "cuda", gpu.target.name),) for kernel in kernels]
    try:
        results: list[Benchmark] = remote.spread(vias, "amdkernel.harness.benchmark:benchmark", jobs)
    except cli.CouldNotRunError as error:  # the shortlist took minutes, so it is still printed
        for candidate in candidates:
            candidate.outcome = f"not timed: {error}"
        return
    for candidate, result in zip(candidates, results, strict=True):
        if result.timing:
            candidate.speedup = result.timing.speedup
            candidate.outcome = f"{candidate.speedup} of the library's speed, {result.verification.where()}"
        elif result.verdict == WRONG:
            candidate.rejected = candidate.outcome = f"wrong: {result.verification.reason}"
        else:
            candidate.outcome = f"not timed: {result.verification.reason or result.not_measured}"


def kernel_source(config: Config, shape: Shape) -> str:
    """The recipe with this configuration in place of its own."""
    values = {
        "kTileM": config.tile_m,
        "kTileN": config.tile_n,
        "kTileK": config.tile_k,
        "kWavesM": config.waves_m,
        "kWavesN": config.waves_n,
        "kMfma": config.mfma,
        "kPipeline": tile_space.PIPELINES.index(config.pipeline),
        "kPad": str(config.needs_padding(shape)).lower(),
        "kTunedK": shape.k,
    }
    return _assign(RECIPE / "kernel.hip", values, r"\w+")


def task_source(shape: Shape) -> str:
    """The recipe's task for this shape alone, since a candidate without padding takes few others."""
    values = {"SHAPES": [tuple(shape)], "BENCH_SHAPE": tuple(shape), "FIXED_DIMS": (0, 1, 2)}
    return _assign(RECIPE / "task.py", values, ".*")


def gemm_kernel(build: Build) -> Kernel:
    """CK's headers bring kernels of their own."""
    return next(kernel for kernel in build.kernels if "GemmKernel" in kernel.name)


def why_rejected(build: Build) -> str | None:
    if not build.ok:
        error = re.search(r"error: (?:static assertion failed due to requirement '.*': )?(.*)", build.log)
        return f"does not compile: {error[1][:200] if error else build.log[-200:]}"
    kernel = gemm_kernel(build)
    if kernel.scratch_bytes:
        return f"spills {kernel.scratch_bytes} bytes a lane"
    if set(kernel.widths("load", hot=True)) != {128}:
        return "has loads narrower than 128 bits"
    return None


def _compile_until_enough(
    ordered: list[Config], arguments: argparse.Namespace, out: Path
) -> Iterator[Candidate]:
    queue, wanted = ordered[: ATTEMPTS_PER_KEPT * arguments.top], arguments.top
    with ThreadPoolExecutor(arguments.jobs) as pool:
        while queue and wanted:
            batch, queue = queue[:wanted], queue[wanted:]
            for candidate in pool.map(
                lambda each: _try(each, arguments.shape, GPUS[arguments.gpu], out), batch
            ):
                print(f"{candidate.name}: {candidate.rejected or 'kept'}", file=sys.stderr)
                wanted -= not candidate.rejected
                yield candidate


def _try(config: Config, shape: Shape, gpu: hardware.Product, out: Path) -> Candidate:
    source = kernel_source(config, shape)
    with tempfile.TemporaryDirectory(prefix="ck-sweep-") as folder:
        (trial := Path(folder) / "kernel.hip").write_text(source, encoding="utf-8")
        build = compile_hip(trial, gpu.target.name)
    if build.missing_library_header:
        raise cli.CouldNotRunError(
            f"found no {build.missing_library_header}. Run `skillpack vendor fetch composable_kernel`, then "
            "set CK_PATH to .skillpack/vendor/composable_kernel; or use --plan"
        )
    candidate = _describe(config, shape, gpu)
    candidate.rejected = why_rejected(build)
    if build.ok:
        kernel = gemm_kernel(build)
        candidate.vgprs, candidate.lds_bytes = kernel.vgprs, kernel.lds_bytes
        candidate.moves_in_loop = kernel.count("v_accvgpr.*", in_loops=True).total()
    if not candidate.rejected:
        out.mkdir(parents=True, exist_ok=True)
        (out / "task.py").write_text(task_source(shape), encoding="utf-8")
        candidate.kernel = out / f"{config.name}.hip"
        candidate.kernel.write_text(source, encoding="utf-8")
    return candidate


def _describe(config: Config, shape: Shape, gpu: hardware.Product) -> Candidate:
    share = round(tile_space.busy_share(config, shape, gpu), 3)
    return Candidate(config.name, config.tiles(shape), share, config.lds_bytes)


def _assign(path: Path, values: Mapping[str, object], old_value: str) -> str:
    text = read_text(path)
    for name, value in values.items():
        text, count = re.subn(rf"\b{name} = {old_value}", f"{name} = {value}", text, count=1)
        if not count:
            raise cli.CouldNotRunError(f"{path} no longer sets {name}; install the skill again")
    return text


def _round_command(kernel: Path, gpu: hardware.Product) -> str:
    script = _PACK / "scripts" / "run_round.py"
    files = ["--task", str(kernel.with_name("task.py")), "--kernel", str(kernel)]
    labels = ["--op", "gemm", "--backend", "ck", "--arch", gpu.target.name, "--note", kernel.stem]
    return shlex.join(["python3", str(script), *files, *labels, "--goal", "1.0"])  # to match hipBLASLt


def _print_text(total: int, pruned: Counter[str], candidates: list[Candidate], commands: list[str]) -> None:
    print(f"{total} configurations, {total - pruned.total()} left after pruning:")
    for reason, count in pruned.items():
        print(f"{count:7}  {reason}")
    print(f"\n{'tile-waves-mfma-pipeline':30} {'tiles':>6} {'busy':>5} {'LDS':>7} {'VGPRs':>6} {'moves':>6}")
    for each in candidates:
        verdict = each.outcome or each.rejected or ("kept" if each.kernel else "not compiled")
        compiled = f"{each.vgprs:6} {each.moves_in_loop:6}" if each.vgprs else f"{'-':>6} {'-':>6}"
        print(
            f"{each.name:30} {each.tiles:6} {each.busy_share:5.0%} {each.lds_bytes:7} {compiled}  {verdict}"
        )
    if any(each.speedup for each in candidates):
        print(
            "\nThe best of several noisy times is flattered. Let a round judge it:", commands[0], sep="\n  "
        )
        return
    print("\nNot run and not timed: the order comes from a model, and only an AMD GPU can name the fastest.")
    if commands:
        print("On one, verify and time each:", *commands, sep="\n  ")


def _shape(text: str) -> Shape:
    sizes = re.split(r"\s*[,x]\s*", text.strip().lower())
    if len(sizes) != len(Shape._fields):
        raise argparse.ArgumentTypeError("give M, N and K, such as 4096,4096,8192")
    m, n, k = map(_count, sizes)
    if n % tile_space.LOAD_ELEMENTS or k % tile_space.LOAD_ELEMENTS:
        raise argparse.ArgumentTypeError("N and K must be multiples of 8 for 128-bit accesses; pad them")
    if max(m * k, n * k, m * n) >= MAX_ELEMENTS:
        raise argparse.ArgumentTypeError("each matrix must be under 2 GiB; split the GEMM")
    return Shape(m, n, k)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
