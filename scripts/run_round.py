#!/usr/bin/env python3
"""Record one attempt at a kernel in OUT/OP/BACKEND/round-N/, and say what to do next.

It verifies the kernel, times it over the task's benchmark shapes, compiles it for the AMD target, saves every
file that it uses, and compares it with the best round so far.
With no GPU the kernel is checked on the CPU and compiled, and its timing is "not measured".

Exit 0: right, whether or not the goal is met. 1: wrong. 2: could not run.
"""

import argparse
import re
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from amdkernel import cli, remote
from amdkernel.harness import options
from amdkernel.harness.results import EXIT_CODES
from amdkernel.rounds import lessons, record, summary
from amdkernel.rounds.run import Request, run_round


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    options.add_arguments(parser, timing=True)
    add = parser.add_argument
    add("--op", required=True, type=_name, metavar="NAME", help="the operation, such as rmsnorm")
    add("--backend", required=True, type=_name, metavar="NAME", help="such as triton, hip or ck")
    add("--goal", type=_goal, metavar="1.10", help="the speed-up wanted (default: the last round's, or 1.10)")
    add("--out", type=Path, default=Path("agent_output"), metavar="DIR", help="default: agent_output")
    add("--note", default="", metavar="TEXT", help="what this round changes, and why")
    add("--lesson", action="append", default=[], metavar="TEXT", help="something for later tasks to know")
    return parser


def main(arguments: argparse.Namespace) -> int:
    chosen = options.from_arguments(arguments)
    _check_output_folder(arguments.out)
    known = lessons.read(arguments.out)
    request = Request(
        arguments.out, arguments.op, arguments.backend, arguments.goal, arguments.note, arguments.lesson
    )
    rounds = run_round(chosen, request, remote.from_arguments(arguments))
    shown = known if len(rounds) == 1 else []
    folder = record.folder_of(request.parent, rounds[-1].number)
    if arguments.json:
        cli.print_json({**vars(rounds[-1]), "folder": folder, "lessons": shown})
    else:
        print(summary.as_text(rounds), f"Saved in {folder}", sep="\n")
        if shown:
            print("\nLessons from earlier tasks:", *(f"- {lesson}" for lesson in shown), sep="\n")
    return EXIT_CODES[rounds[-1].verdict]


def _check_output_folder(out: Path) -> None:
    nearest = next(path for path in (out.resolve(), *out.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise cli.CouldNotRunError(f"{nearest} is a file; give --out a folder")
    skill = Path(__file__).absolute().parents[1]
    if (skill / "SKILL.md").exists() and out.resolve().is_relative_to(skill.resolve()):
        raise cli.CouldNotRunError(f"{out} is inside the installed skill; run this from the project's root")


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text):
        raise argparse.ArgumentTypeError(f"{text!r} cannot name a folder; use letters, digits, _ . + and -")
    return text


def _goal(text: str) -> float:
    """1.1, 1.1x and 10% are the same goal."""
    return 1 + options.positive(text[:-1]) / 100 if text.endswith("%") else options.positive(text.rstrip("x"))


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
