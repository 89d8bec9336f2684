"""Runs skillpack beside `cp -r`, `gh skill`, `skills` and agnix, and prints Markdown tables.

The rivals come from PATH. All runs share one sandbox: no network, an empty environment, a scratch home.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import limits
import packs
from jobs import Jobs, print_header
from timing import Contender

RIVALS = ("gh", "skills", "agnix")
FILE_SYSTEMS = ("disk", "tmpfs")
PARTS = (*FILE_SYSTEMS, "others", "limits")
QUIET = {"DO_NOT_TRACK": "1", "DISABLE_TELEMETRY": "1", "GH_TELEMETRY": "false"}


def ratio(timed: dict[str, Contender], first: str, second: str) -> str:
    if first not in timed or second not in timed:
        return "not compared"
    return f"{timed[first].median / timed[second].median:.2f}"


def main_jobs(jobs: Jobs, folders: list[Path]) -> dict[str, str]:
    """Returns the headline figures, by their rows in the summary."""
    thousand = packs.write_skills(jobs.scratch / "thousand", 1000)
    figures = {}
    timed = jobs.install("1,000 skills", thousand)
    figures["Install 1,000 skills: times the time of `cp -r`"] = ratio(timed, "skillpack", "cp -r")
    timed = jobs.unchanged("1,000 skills", thousand)
    figures["The same again, unchanged: times the time of `cp -r`"] = ratio(timed, "skillpack", "cp -r")
    figures["`status` of those: times the time of `check`"] = ratio(
        timed, "skillpack status", "skillpack check"
    )

    copies = {one.name: shutil.copytree(one, jobs.scratch / one.name, symlinks=True) for one in folders}
    for label, pack in {"1,000 skills": thousand, **copies}.items():
        figures[f"Lint {label}: times as fast as agnix"] = ratio(jobs.lint(label, pack), "agnix", "skillpack")

    timed = jobs.one_from_git(
        "340 in git", packs.write_repository(jobs.scratch / "catalogue.git", 340), "s00170"
    )
    for state, gh in [("cold", "gh skill, with git clone"), ("cached", "gh skill, from a clone")]:
        label, ours = f"One skill of 340 in git, {state}: times as fast as", f"skillpack, {state}"
        figures[f"{label} `skills`"] = ratio(timed, "skills", ours)
        figures[f"{label} `gh skill`"] = ratio(timed, gh, ours)

    sizes = {"1,000 skills": thousand, "10,000 skills": packs.write_skills(jobs.scratch / "many", 10_000)}
    for verb, job in [("Install", jobs.install_alone), ("Lint", jobs.lint_alone)]:
        timed = job("at scale", sizes)
        figures[f"{verb} 10,000 skills: times the time of 1,000"] = ratio(
            timed, "10,000 skills", "1,000 skills"
        )
        figures[f"{verb} 10,000 skills: peak memory, MB"] = f"{timed['10,000 skills'].peak_megabytes:.0f}"
    return figures


def other_jobs(jobs: Jobs, folders: list[Path]) -> None:
    ten = packs.write_skills(jobs.scratch / "ten", 10)
    for label, pack in {"10 skills": ten, **{folder.name: folder for folder in folders}}.items():
        jobs.install(label, pack)
    links = {"skillpack": packs.write_links(jobs.scratch / "links")}
    jobs.install_alone("4 MiB of links", links)
    jobs.lint_alone("4 MiB of links", links)
    jobs.watch("10 skills", ten)
    jobs.watch("1,000 skills", packs.write_skills(jobs.scratch / "thousand", 1000))


def measure(arguments: argparse.Namespace) -> int:
    skillpack, folders = arguments.skillpack.resolve(), [folder.resolve() for folder in arguments.folders]
    is_within_limits, figures, start = True, {}, time.monotonic()
    for part in arguments.only or PARTS:
        print(f"\n## {part}\n")
        parent = "/dev/shm" if part in ("tmpfs", "limits") else arguments.inside
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            # Caches and clones go on the file system that is being measured.
            os.environ.update(HOME=scratch, TMPDIR=scratch)
            tempfile.tempdir = scratch
            jobs = Jobs(skillpack, Path(scratch), arguments.runs)
            if part == "limits":
                is_within_limits = limits.measure(skillpack, Path(scratch))
                continue
            print_header()
            if part == "others":
                other_jobs(jobs, folders)
            else:
                figures[part] = main_jobs(jobs, folders)
    if figures:
        print(f"\n## summary\n\n| Job | {' | '.join(figures)} |\n|---|{'---:|' * len(figures)}")
        for label in next(iter(figures.values())):
            print(f"| {label} | {' | '.join(column[label] for column in figures.values())} |")
    print(f"\nThe run took {time.monotonic() - start:.0f} s.")
    return int(not is_within_limits)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="real packs to measure too")
    parser.add_argument("--runs", type=int, default=7, help="timed runs of each command")
    parser.add_argument(
        "--only", choices=PARTS, action="append", help="measure only this part; may be repeated"
    )
    parser.add_argument("--skillpack", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        return measure(arguments)
    missing = [rival for rival in RIVALS if arguments.only != ["limits"] and not shutil.which(rival)]
    with tempfile.TemporaryDirectory() as scratch:
        unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
        command = [*unshare, sys.executable, "-B", *sys.argv, "--inside", scratch]
        code = subprocess.run(command, env={"PATH": os.environ["PATH"], "HOME": scratch, **QUIET}).returncode
    if missing:
        print(
            f"NOT COMPARED, because not on PATH: {', '.join(missing)}. See docs/performance.md.",
            file=sys.stderr,
        )
    return code or int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
