#!/usr/bin/env python3
"""Port CUDA to HIP in a new folder, and keep the evidence. The originals are only read.

DIR/original/ is their copy, DIR/baseline/ is hipify's own output, and DIR/port/ is yours to edit.
Each step appends its decision and evidence to DIR/trace.jsonl.

Exit 0: it compiles, and passes its test if it has one. 1: it does not compile, or is wrong. 2: could not run.
"""

import argparse
import dataclasses
import fnmatch
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent))

from cudaport import hipify, report, steps  # puts amdkernel on the path
from cudaport.judge import DOES_NOT_COMPILE, PROGRAM_SECONDS, UNTESTED, Test
from cudaport.workspace import PORT, Event, Workspace, absolute

# isort: split
from amdkernel import cli, hardware
from amdkernel.harness.options import positive
from amdkernel.harness.results import EXIT_CODES
from amdkernel.report import as_html, as_markdown

_EXIT_CODES = {**EXIT_CODES, DOES_NOT_COMPILE: cli.EXIT_FAILED, UNTESTED: cli.EXIT_OK}
_MOST_LINES = 20


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    verbs = parser.add_subparsers(required=True, metavar="start|check|note|report")

    def verb(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        one = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        one.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object"
        )
        one.set_defaults(action=action)
        if name != "start":
            one.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of start")
        return one

    start = verb("start", _start, "copy, scan and translate the sources, then compile and test the baseline")
    start.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a folder, or a file with its headers"
    )
    start.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    start.add_argument("--hipify", choices=hipify.TOOLS, help="default: the best that is installed")
    check = verb("check", _check, "scan, compile and test DIR/port. Options stay in force until given again")
    check.add_argument("--note", required=True, metavar="TEXT", help="what changed, and why")
    for one in (start, check):
        _add_settings(one)
    note = verb("note", _note, "record a decision, such as to stop")
    note.add_argument("--decision", required=True, metavar="TEXT")
    note.add_argument("--root-cause", default="", metavar="TEXT", help="why it failed, or gained nothing")
    note.add_argument("--fix", default="", metavar="TEXT", help="what a fix would take")
    verb("report", _report, "write DIR/report.html and DIR/report.md")
    return parser


def _add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--arch",
        type=hardware.target_name,
        choices=hardware.KERNEL_TARGETS,
        action="append",
        help=f"a target or a card; tests emulate the first (default: {', '.join(hardware.TUNED_TARGETS)})",
    )
    add("-I", dest="include_dirs", type=Path, action="append", metavar="DIR", help="a folder of headers")
    add("-D", dest="defines", action="append", metavar="NAME[=VALUE]")
    add(
        "--flag", dest="flags", action="append", metavar="FLAG", help="for the compiler, as --flag=-std=c++17"
    )
    add("--only", action="append", metavar="PATTERN", help="compile only these files, such as 'src/*.cu'")
    test = parser.add_mutually_exclusive_group().add_argument
    test("--task", type=Path, metavar="FILE", help="test, and time on a GPU, with the verification loop")
    test(
        "--program", nargs="+", metavar="FILE", help="test by running these files' main() in the CPU emulator"
    )
    test("--programs", metavar="PATTERN", help="the same for each file that matches, as a program of its own")
    test("--command", metavar="TEXT", help="test by running this, with no shell, in a copy of the tree")
    add("--kernel", metavar="FILE", help="with --task: the file that exports run (default: the only .cu)")
    add("--source", action="append", default=[], metavar="FILE", help="with --task: another file to build")
    add("--args", default="", metavar="TEXT", help="with a program: its arguments, as --args='-n 64'")
    add(
        "--timeout",
        type=positive,
        metavar="SECONDS",
        help=f"with a program: its limit (default: {PROGRAM_SECONDS})",
    )


def main(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)


def _start(arguments: argparse.Namespace) -> int:
    project = steps.Project.find(arguments.paths, arguments.include_dirs or [])
    settings = _settings(
        arguments,
        steps.Settings(list(hardware.TUNED_TARGETS), [], [], [], [], None),
        [project.root],
        project.names,
    )
    for reason in project.skipped:
        print(f"warning: not copied: {reason}", file=sys.stderr)
    events = steps.start(project, arguments.out, arguments.hipify, settings, sys.argv[1:])
    return _follow(events, arguments.out, arguments.json)


def _check(arguments: argparse.Namespace) -> int:
    space = Workspace.open(arguments.folder)
    roots = [space.folder / PORT, *(Path(event["evidence"]["root"]) for event in space.events("analyse"))]
    settings = _settings(arguments, steps.current_settings(space), roots, list(space.sources(PORT)))
    return _follow(
        steps.check(space, settings, arguments.note, sys.argv[1:]), arguments.folder, arguments.json
    )


def _note(arguments: argparse.Namespace) -> int:
    evidence = {"root_cause": arguments.root_cause, "fix": arguments.fix}
    event = Workspace.open(arguments.folder).record("note", arguments.decision, evidence)
    print(cli.to_json(event) if arguments.json else "Recorded.")
    return cli.EXIT_OK


def _report(arguments: argparse.Namespace) -> int:
    space = Workspace.open(arguments.folder)
    outcome, blocks = report.build(space)
    written = {
        arguments.folder / "report.html": as_html.render,
        arguments.folder / "report.md": as_markdown.render,
    }
    for path, as_text in written.items():
        path.write_text(
            as_text(f"Port report: {space.folder.resolve().name}", blocks), encoding="utf-8", errors="replace"
        )
    result = {"outcome": outcome, "written": list(written)}
    print(cli.to_json(result) if arguments.json else "\n".join([outcome, *map(str, written)]))
    return cli.EXIT_OK


def _settings(
    given: argparse.Namespace, old: steps.Settings, roots: list[Path], names: list[str]
) -> steps.Settings:
    """A path may be the project's or the port's: both mean the same place in each tree."""

    def inside(path: Path) -> str:
        whole = absolute(path)
        root = next((root for root in roots if whole.is_relative_to(root)), None)
        return whole.relative_to(root).as_posix() if root else str(whole)

    def file(name: str) -> str:
        return name if name in names else inside(Path(name))

    if ((given.kernel or given.source) and not given.task) or (
        (given.args or given.timeout) and not (given.program or given.programs)
    ):
        raise cli.CouldNotRunError(
            "--kernel and --source go with --task; --args and --timeout with --program or --programs"
        )
    seconds = given.timeout or PROGRAM_SECONDS
    test = None
    if given.task:
        kernels = (
            [file(given.kernel)]
            if given.kernel
            else [name for name in names if name.endswith((".cu", ".hip"))]
        )
        if len(kernels) != 1:
            raise cli.CouldNotRunError("name the file that exports `run` with --kernel")
        test = Test("task", [*kernels, *map(file, given.source)], str(given.task.absolute()))
    elif given.program:
        test = Test("program", list(map(file, given.program)), given.args, seconds)
    elif given.programs:
        if not (files := fnmatch.filter(names, given.programs)):
            raise cli.CouldNotRunError(
                f"--programs {given.programs} matches no file; give paths inside the port, such as {names[0]}"
            )
        test = Test("programs", sorted(files), given.args, seconds)
    elif given.command is not None:
        test = Test("command", [], given.command)
    return dataclasses.replace(
        old,
        arches=list(dict.fromkeys(given.arch or old.arches)),
        include_dirs=list(map(inside, given.include_dirs or ())) or old.include_dirs,
        defines=given.defines or old.defines,
        flags=given.flags or old.flags,
        only=given.only or old.only,
        test=test or old.test,
    )


def _follow(events: Iterable[Event], folder: Path, as_json: bool) -> int:
    seen = []
    for event in events:
        seen.append(event)
        if not as_json:
            print(f"{event['step']}: {event['decision']}", *_details(event), sep="\n", flush=True)
    verdict = seen[-1]["evidence"]["verdict"]
    result = {"verdict": verdict, "folder": folder, "events": seen}
    print(cli.to_json(result) if as_json else f"Edit only {folder / PORT}; paths above are relative to it.")
    return _EXIT_CODES[verdict]


def _details(event: Event) -> Iterator[str]:
    evidence, groups = event["evidence"], []
    if event["step"] == "compile":
        compiled = evidence["builds"]
        advice = (
            f"{k['name']}: {text}" for one in compiled for k in one["kernels"] for text in k["warnings"]
        )
        groups = [
            report.error_lines(compiled),
            list(dict.fromkeys([*advice, *(n for one in compiled for n in one["notes"])])),
        ]
    elif event["step"] == "result":
        hazards = [
            f"{one['path']}:{one['line']}: {one['grade']} [{one['rule']}] {one['message']}\n"
            f"    Fix: {one['mend']}"
            for one in evidence["findings"]
        ]
        groups = [[evidence["reason"]], [f"{label}: {text}" for label, text in evidence["facts"]], hazards]
    for lines in groups:
        yield from (f"  {line}" for text in lines[:_MOST_LINES] for line in text.splitlines())
        if len(lines) > _MOST_LINES:
            yield f"  {len(lines) - _MOST_LINES} more are in the trace."


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
