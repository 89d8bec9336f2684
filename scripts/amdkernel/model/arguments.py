"""The arguments that the model tools share, and what can be refused before PyTorch's slow import."""

from __future__ import annotations

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from amdkernel import cli, remote
from amdkernel.text import read_text
from amdkernel.traces import stream


def add_model(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add("--model", type=Path, required=required, metavar="FILE", help="has make_model and make_inputs")
    add(
        "--device",
        choices=("cpu", "cuda"),
        help="cuda is any GPU, AMD's too (default: a GPU if there is one)",
    )
    remote.add_arguments(parser)


def check_model(arguments: argparse.Namespace) -> list[remote.Via]:
    read_text(arguments.model)
    if not arguments.via:
        require_pytorch()
    return remote.from_arguments(arguments)


def require_pytorch() -> None:
    if not find_spec("torch"):
        raise cli.CouldNotRunError(f"{sys.executable} has no PyTorch. {cli.SET_UP_HINT}")


def check_replaceable_trace(path: Path) -> None:
    if path.exists() and not stream.is_trace(path):
        raise cli.CouldNotRunError(f"{path} exists and is not a trace; give --out the name of a new file")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
