#!/usr/bin/env python3
"""Look up AMD's own time for a GEMM or an MoE layer, in the tuning tables of AITER. No GPU is needed."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

sys.dont_write_bytecode = True

from amdkernel import cli, hardware, tuned_times
from amdkernel.tuned_times import TunedTime

EPILOG = """\
Run `skillpack vendor fetch aiter` first. Give the sizes that one GPU sees, after tensor parallelism. When the
tables have the layer but not that many rows, the nearest count on each side is shown instead.

Exit 0: the shape is in the tables. Exit 1: it is not. Exit 2: could not look."""


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, EPILOG)
    parser.add_argument(
        "--gpu", required=True, type=_product, metavar="CARD", help="such as MI300X or MI355X"
    )
    operator = parser.add_mutually_exclusive_group(required=True)
    for name, sizes, meaning in (
        ("--gemm", "M,N,K", "A [M, K] times W [N, K]"),
        ("--moe", "TOKENS,HIDDEN,INNER,EXPERTS,TOP_K", "both products of a layer"),
    ):
        operator.add_argument(name, type=_sizes(sizes), metavar=sizes, help=meaning)
    parser.add_argument(
        "--format",
        default="",
        type=str.lower,
        help="only formats that start so: bf16, fp8, fp8-block, mxfp4..",
    )
    parser.add_argument("--aiter", type=Path, metavar="DIR", help=f"default: {tuned_times.CHECKOUT}")
    return parser


def main(arguments: argparse.Namespace) -> int:
    gpu, shape = arguments.gpu, arguments.gemm or arguments.moe
    checkout = tuned_times.find_checkout(arguments.aiter)
    layer = tuned_times.times_of_layer(checkout, "gemm" if arguments.gemm else "moe", shape, gpu)
    times = tuned_times.closest(
        [time for time in layer if time.format.startswith(arguments.format)], shape[0]
    )
    exact, nearest = ([time for time in times if (time.shape == shape) == same] for same in (True, False))
    commit = tuned_times.commit_of(checkout)
    source = whose(gpu, commit)
    if arguments.json:
        found = {"gpu": gpu.name, "shape": shape, "times": exact, "nearest": nearest}
        cli.print_json({**found, "measured_here": False, "source": source, "commit": commit})
    else:
        if exact:
            print(f"The time to beat on {gpu.name}:", *map(describe, exact), sep="\n")
        else:
            formats = ", ".join(sorted({time.format for time in layer}))
            print(
                f"AITER has no time for this shape on {gpu.name}. Time the library yourself, as --baseline."
            )
            print(f"It has this layer in: {formats}." if layer else "It has no other count of rows for it.")
        if nearest:
            print("Not this shape, but the nearest counts of rows:", *map(describe, nearest), sep="\n")
        if times:
            print(source)
    return cli.EXIT_OK if exact else cli.EXIT_FAILED


def whose(gpu: hardware.Product, commit: str | None) -> str:
    alike = (
        each.name
        for each in hardware.PRODUCTS.values()
        if (each.target, each.compute_units) == (gpu.target, gpu.compute_units)
    )
    return (
        f"These are the measurements of AMD's AITER project{f' (commit {commit[:12]})' if commit else ''}, "
        f"not yours. The tables record {gpu.target.name} with {gpu.compute_units} CUs "
        f"({' or '.join(alike)}), but not the card, its software or the state of its caches. Use them to set "
        "a goal; claim a speed-up only against a baseline timed on the same card as your kernel."
    )


def describe(time: TunedTime) -> str:
    kind = f"{time.format} ({time.variant})" if time.variant else time.format
    shape = ",".join(map(str, time.shape))
    return (
        f"  {time.microseconds:9.1f} us {time.tflops:7.1f} TFLOPS  {shape}  {kind}  {time.table}:{time.line}"
    )


def _product(text: str) -> hardware.Product:
    if product := hardware.find_product(text):
        return product
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a card that this pack knows: {', '.join(hardware.PRODUCTS)}"
    )


def _sizes(names: str) -> Callable[[str], tuple[int, ...]]:
    def parse(text: str) -> tuple[int, ...]:
        words = re.split(r"\s*[,x]\s*", text.strip().lower())
        if len(words) != len(names.split(",")) or not all(word.isdecimal() and int(word) for word in words):
            raise argparse.ArgumentTypeError(f"{text!r} is not {names}, in whole numbers above 0")
        return tuple(map(int, words))

    return parse


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
