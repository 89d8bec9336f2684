#!/usr/bin/env python3
"""Print the docker or podman command, or the Compose file, that gives a container this host's AMD GPUs."""

from __future__ import annotations

import argparse
import re
import shlex
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli
from rocmsetup import containers, options
from rocmsetup.system import System


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__, "It starts nothing. Exit: 0 printed, 2 this host has no GPU to give.")
    parser.add_argument("--engine", choices=("docker", "podman"), default="docker")
    parser.add_argument("--image", type=image, default="docker.io/rocm/pytorch:latest", help="%(default)s")
    parser.add_argument(
        "--gpus", type=indices, metavar="N,N", help="only these, in the host's unmasked order"
    )
    parser.add_argument("--volume", action="append", default=[], metavar="HOST:INSIDE", help="repeatable")
    parser.add_argument("--debug", action="store_true", help="allow ptrace and lift the seccomp filter")
    parser.add_argument("--compose", action="store_true", help="print a Compose file")
    options.add_root(parser)
    parser.add_argument("command", nargs="*", help="what to run inside, after --")
    return parser


def image(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/@-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an image's name")
    return text


def indices(text: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,4}(,[0-9]{1,4})*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,1; leave it out for all GPUs")
    return [int(index) for index in text.split(",")]


def main(arguments: argparse.Namespace) -> int:
    system = System(arguments.root)
    settings = containers.plan(system, arguments.engine, arguments.image, arguments.gpus, arguments.debug)
    settings.volumes += arguments.volume
    command = containers.run_command(settings, arguments.command)
    compose = containers.compose_file(settings, arguments.command)
    if arguments.json:
        cli.print_json({**vars(settings), "command": command, "compose": compose})
        return cli.EXIT_OK
    for note in settings.notes:
        print(f"note: {note}", file=sys.stderr)
    print(compose if arguments.compose else shlex.join(command))
    return cli.EXIT_OK


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
