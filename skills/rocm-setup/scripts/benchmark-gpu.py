#!/usr/bin/env python3
"""Measure each GPU's memory bandwidth and GEMM rate with PyTorch, against the hardware table's peaks."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli
from rocmsetup import options, rates, topology, torch_probe
from rocmsetup.fallback import why_not_the_cpu
from rocmsetup.system import System

DTYPES = ("fp32", "fp16", "bf16", "fp8")


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(
        __doc__, "Exit: 0 measured, 1 a rate is low, impossible or wrong, 2 could not run."
    )
    options.add_device(parser)
    parser.add_argument(
        "--gpu", type=int, action="append", metavar="N", help="repeatable (default: each in turn)"
    )
    parser.add_argument("--dtype", choices=DTYPES, action="append", help="repeatable (default: all)")
    parser.add_argument(
        "--size", type=options.positive, metavar="N", help="M, N and K (default: 8192 on a GPU)"
    )
    parser.add_argument("--repeats", type=options.positive, default=30, metavar="N", help="default: 30")
    return parser


def main(arguments: argparse.Namespace) -> int:
    try:
        import torch
    except (ImportError, OSError) as error:
        raise cli.CouldNotRunError(
            f"{sys.executable} cannot import PyTorch ({error}). With an AMD GPU, run check-rocm.sh. "
            f"{cli.SET_UP_HINT}"
        ) from None
    try:
        results = [measure(torch, index, arguments) for index in choose(torch, arguments)]
    except RuntimeError as error:
        advice = "free the GPU or lower --size" if "memory" in str(error) else "run smoke-test.py"
        raise cli.CouldNotRunError(f"{str(error).splitlines()[0]}; {advice}") from None
    if arguments.json:
        cli.print_json({"pytorch": str(torch.__version__), "repeats": arguments.repeats, "devices": results})
    else:
        print(*map(render, results), sep="\n\n")
    faulty = any(rate.is_fault for result in results for rate in result["rates"])
    return cli.EXIT_FAILED if faulty else cli.EXIT_OK


def choose(torch: Any, arguments: argparse.Namespace) -> list[int | None]:
    """GPU numbers, or None for the CPU."""
    count = torch.cuda.device_count() if arguments.device != "cpu" and torch.cuda.is_available() else 0
    if not count and (problem := why_not_the_cpu(arguments.device, bool(torch.version.hip), System())):
        raise cli.CouldNotRunError(problem)
    if wrong := [index for index in arguments.gpu or [] if not 0 <= index < count]:
        raise cli.CouldNotRunError(f"there is no GPU {wrong[0]}: this run sees {count}, numbered from 0")
    return arguments.gpu or list(range(count)) or [None]


def measure(torch: Any, index: int | None, arguments: argparse.Namespace) -> dict[str, Any]:
    from rocmsetup.measuring import Bench

    name, product = "CPU", None
    if index is not None:
        torch.cuda.set_device(index)
        gpu = torch_probe.describe(torch.cuda.get_device_properties(index), torch.version.hip)
        name = gpu["name"]
        product = rates.find_product(name, gpu["arch"], gpu["units"], topology.read_devices(System()))
    bench = Bench("cpu" if index is None else "cuda", product, arguments.repeats)
    dtypes = arguments.dtype or (DTYPES[:1] if index is None else DTYPES)
    measured = [bench.copy(), *(bench.gemm(dtype, arguments.size) for dtype in dtypes)]
    device = "cpu" if index is None else f"cuda:{index}"
    result = {"device": device, "name": name, "product": product and product.name, "rates": measured}
    return {**result, "performance_levels": performance_levels() if index is not None else []}


def performance_levels() -> list[str]:
    """Those of all the machine's cards, since PyTorch's numbers are not the driver's."""
    system = System()
    return sorted({topology.performance_level(system, card) for card in topology.amd_cards(system)} - {""})


def render(result: dict[str, Any]) -> str:
    basis = f"peaks are the {result['product']}'s" if result["product"] else "not in the hardware table"
    lines = [f"{result['device']}: {result['name']} ({basis})"]
    for rate in result["rates"]:
        line = f"  {rate.test:<5} {rate.size:<11}"
        if rate.value is not None:
            line += f" {rate.value:>9.5g} {rate.unit:<6}  spread {rate.spread:>5.1%}"
        if rate.peak:
            line += f"  {rate.share:.0%} of {rate.peak:,.0f}"
        lines.append(f"{line}  {rate.verdict}" + (f": {rate.detail}" if rate.detail else ""))
    if fixed := [level for level in result["performance_levels"] if level != "auto"]:
        lines.append(
            f"  note: a card's clocks are fixed ({', '.join(fixed)}); the peaks assume the boost clock"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
