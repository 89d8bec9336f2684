#!/usr/bin/env python3
"""Write DIR/NAME/task.py for each top operator of a PyTorch trace, or for named modules of a live model.

  extract_task.py TRACE --top 3 --out tasks
  extract_task.py --model model.py --module LlamaRMSNorm --out tasks

A task has the model's real shapes and strides, weighted by their calls, and its baseline is what the model
runs today. A trace gives single operators. To fuse a chain of them, extract the module that holds it.
It needs PyTorch, and a GPU only if the live model does. It never replaces a task that differs.

Exit 0: at least one task was written. 2: none could be.
"""

import argparse
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).resolve().parent), str(Path(__file__).resolve().parent / "../../../scripts")]

from amdkernel import cli, remote
from amdkernel.model import arguments as shared
from amdkernel.model.record import ExtractedTask
from amdkernel.text import read_text
from amdkernel.traces import chains, ranking, report


def build_parser() -> argparse.ArgumentParser:
    parser = cli.new_parser(__doc__)
    add = parser.add_argument
    add("trace", nargs="?", type=Path, metavar="TRACE", help="recorded with record_shapes=True")
    add("--top", type=shared.count, default=3, metavar="N", help="how many operators (default: 3)")
    add("--out", type=Path, default=Path("tasks"), metavar="DIR", help="default: tasks")
    add("--operator", default="", metavar="TEXT", help="only operators whose name contains this")
    add("--gpu", metavar="NAME", help="the product, such as MI300X, if the trace does not say")
    add("--capture", type=Path, action="append", default=[], metavar="PATH", help="as for triage_profile.py")
    add(
        "--module",
        action="append",
        default=[],
        metavar="NAME",
        help="a class (LlamaMLP), a path (model.layers.*.mlp) or a function (module:name); repeatable",
    )
    shared.add_model(parser, required=False)
    return parser


def main(arguments: argparse.Namespace) -> int:
    is_live = bool(arguments.model and arguments.module)
    if bool(arguments.trace) == is_live or (arguments.trace and (arguments.model or arguments.module)):
        raise cli.CouldNotRunError("give either a TRACE, or --model FILE with --module NAME")
    found: list[chains.Chain] = []
    notes: list[str] = []
    if is_live:
        settings = (arguments.model, arguments.device, arguments.module)
        tasks = remote.call(shared.check_model(arguments), "amdkernel.model.from_module:extract", *settings)
    elif arguments.via:
        raise cli.CouldNotRunError("a trace is read here, with no GPU, so leave out --via")
    else:
        profile = ranking.load(arguments.trace, arguments.capture, arguments.gpu)
        shared.require_pytorch()
        from amdkernel.model.from_trace import extract

        tasks, notes = extract(profile, arguments.top, arguments.operator), profile.notes
        found = chains.find(profile.calls, profile.timeline.total_ms)
    paths = write(tasks, arguments.out, notes)
    if arguments.json:
        listed = [{**vars(task), "path": paths.get(task.name)} for task in tasks]
        described = [{key: value for key, value in task.items() if key != "text"} for task in listed]
        cli.print_json({"tasks": described, "chains": found, "notes": notes})
        return cli.EXIT_OK
    for task in tasks:
        state = f"{'Ready' if task.is_ready else 'NEEDS WORK'}: {paths[task.name]}, " if task.text else ""
        print(f"{task.source}\n  {state}{task.summary}", *(f"  {note}" for note in task.notes), sep="\n")
    advice = ["To get a task for a chain, name its module with --model FILE --module CLASS."] * bool(found)
    print(*report.chain_lines(found), *advice, *(f"Note: {note}" for note in notes), sep="\n")
    return cli.EXIT_OK


def write(tasks: list[ExtractedTask], out: Path, notes: list[str]) -> dict[str, Path]:
    paths = {task.name: out / task.name / "task.py" for task in tasks if task.text}
    if not paths:
        raise cli.CouldNotRunError("\n".join([*(f"{task.source}: {task.summary}" for task in tasks), *notes]))
    written = [task for task in tasks if task.text]
    for task in written:
        if paths[task.name].exists() and read_text(paths[task.name]) != task.text:
            raise cli.CouldNotRunError(
                f"{paths[task.name]} exists and differs; remove it, or give another --out"
            )
    for task in written:
        paths[task.name].parent.mkdir(parents=True, exist_ok=True)
        paths[task.name].write_text(task.text, encoding="utf-8")
    return paths


if __name__ == "__main__":
    cli.run_script(build_parser(), main)
