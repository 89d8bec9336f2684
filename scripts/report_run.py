#!/usr/bin/env python3
"""Write report.md and a self-contained report.html for each operation that run_round.py has recorded.

They show the rounds against the baseline, each kernel's diff and each decision, failed rounds included.

Exit 0: written. 2: could not run.
"""

import argparse
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from amdkernel import cli
from amdkernel.report import as_html, as_markdown
from amdkernel.report.run import blocks, find_runs
from amdkernel.rounds import lessons


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    where = "the output folder, or one operation's folder in it (default: agent_output)"
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("agent_output"), metavar="DIR", help=where
    )
    parser.add_argument("--lessons", action="store_true", help="only print the lessons of earlier tasks")
    return parser


def main(arguments: argparse.Namespace) -> int:
    if arguments.lessons:
        known = lessons.read(arguments.folder)
        text = "\n".join(f"- {lesson}" for lesson in known) or f"No lessons in {arguments.folder} yet."
        print(cli.to_json({"lessons": known}) if arguments.json else text)
        return cli.EXIT_OK
    written = []
    for run in find_runs(arguments.folder):
        for name, render in (("report.md", as_markdown.render), ("report.html", as_html.render)):
            written.append(run.folder / name)
            written[-1].write_text(
                render(f"Kernel report: {run.op}", blocks(run)), encoding="utf-8", errors="replace"
            )
    print(cli.to_json({"written": written}) if arguments.json else "\n".join(map(str, written)))
    return cli.EXIT_OK


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
