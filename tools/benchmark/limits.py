"""Runs skillpack on the largest and most awkward inputs, under a memory cap.

An input inside the limits must succeed, and one past them must be refused with the limit's name.
"""

from __future__ import annotations

import re
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import packs
from timing import Contender, run_once

MEMORY_CAP = 200 * 10**6
LINK = "[a](../../references/a.md)\n"


@dataclass
class Case:
    label: str
    write: Callable[[Path], object]
    """Fills the pack's folder. It may return the path of an archive to use in its place."""
    is_refused: bool = False
    flags: tuple[str, ...] = ()
    lints: bool = True


def write(path: Path, text: str = "", times: int = 1) -> None:
    """In parts, because a child's peak memory cannot read lower than this process's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(text for _ in range(times))


def skills(root: Path, count: int, body: str = "Body.") -> None:
    for number in range(count):
        head = f"---\nname: s{number}\ndescription: Does job {number}.\n---\n"
        write(root / f"skills/s{number}/SKILL.md", f"{head}{body}\n")


def unrelated_data(root: Path) -> None:
    skills(root, 10)
    for name, size in [("model.bin", 100 << 20), *((f"data/{number}", 64 << 20) for number in range(33))]:
        write(root / name)
        with (root / name).open("wb") as file:
            file.truncate(size)
    write(root / ("deep/" * 34) / "file")


def many_files(root: Path, folder: str, count: int) -> None:
    skills(root, 10)
    for number in range(count):
        if number % 1000 == 0:
            (root / f"{folder}/{number // 1000}").mkdir(parents=True)
        (root / f"{folder}/{number // 1000}/{number}").touch()


def shared_folder(root: Path, count: int) -> None:
    skills(root, count, "Read `references/`.")
    for number in range(count):
        write(root / f"references/{number}.md", f"Page {number}.\n")


def expanding_zip(root: Path) -> Path:
    skills(root, 1000, "Use `assets/large`.")
    archive = root / "pack.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as output:
        for page in root.glob("skills/*/SKILL.md"):
            output.write(page, page.relative_to(root))
        with output.open("assets/large", "w") as large:
            large.writelines(bytes(1 << 20) for _ in range(63))
    return archive


def rewritten_page(root: Path, is_shared: bool) -> None:
    skills(root, 600, "Read `references/large.md`.")
    write(root / "references/a.md", "A\n")
    link = "[the first skill](../skills/s0/SKILL.md)\n" if is_shared else f"[a](../{LINK[4:]}"
    for folder in [root] if is_shared else (root / "skills").iterdir():
        write(folder / "references/large.md", link + packs.STEP * 1100, 10)


def pages_naming_their_folder(root: Path, count: int) -> None:
    skills(root, 1, "Read `references/`.")
    for number in range(count):
        write(root / f"skills/s0/references/{number}.md", "More is in `references/`.\n")


def one_page(root: Path, text: str) -> None:
    skills(root, 1, "Read [it](page.md).")
    write(root / "references/a.md", "A\n")
    write(root / "skills/s0/page.md", text * (16_000 // len(text)), 1000)


def long_gitignore(root: Path) -> None:
    skills(root, 10)
    write(root / ".gitignore", "".join(f"**/out{number}/*.t[m]p\n" for number in range(45_000)))


CASES = [
    Case("beside the skills: 100 MB, 2 GiB, 34 folders deep", unrelated_data),
    Case("beside the skills: 250,000 files", partial(many_files, folder="data", count=250_000)),
    Case("a skill of 99,000 files", partial(many_files, folder="skills/s0", count=99_000)),
    Case("a skill of 250,000 files", partial(many_files, folder="skills/s0", count=250_000), True),
    Case("1,000 skills name 1,000 files", partial(shared_folder, count=1000), True, lints=False),
    Case("the same as a bundle", partial(shared_folder, count=1000), flags=("--layout=bundle",)),
    Case("3,000 name 3,000, as a bundle", partial(shared_folder, count=3000), True, ("--layout=bundle",)),
    Case("a zip that expands to 66 GB of copies", expanding_zip, True, lints=False),
    Case("600 skills share a rewritten 1 MB page", partial(rewritten_page, is_shared=True)),
    Case("600 skills each have such a page", partial(rewritten_page, is_shared=False)),
    Case("300 pages name their folder", partial(pages_naming_their_folder, count=300)),
    Case("3,000 pages name their folder", partial(pages_naming_their_folder, count=3000)),
    Case("30,000 pages name their folder", partial(pages_naming_their_folder, count=30_000)),
    Case("a 16 MB page of `[`", partial(one_page, text="[")),
    Case("a 16 MB page with 400,000 links", partial(one_page, text=f"See this too: {LINK}")),
    Case("a 16 MB page of 2,600,000 code spans", partial(one_page, text="`a/b` "), True),
    Case("a 900 KB `.gitignore`", long_gitignore),
]


def measure(skillpack: Path, scratch: Path) -> bool:
    """Prints a row for each case and command, and returns whether all ended as they should."""
    print(f"Each command runs once, with its data segment capped at {MEMORY_CAP // 10**6} MB.\n")
    print("| Input | Command | Result | Time, ms | CPU, ms | Peak, MB |\n|---|---|---|---:|---:|---:|")
    results = []
    for case in CASES:
        folder = scratch / "case"
        archive = case.write(folder / "pack")
        source = archive if isinstance(archive, Path) else folder / "pack"
        install = Contender("install", [skillpack, "install", "claude", "p", "--from", source, *case.flags])
        lint = Contender("lint", [skillpack, "lint", source, "--format=json"])
        for command in [install, lint] if case.lints else [install]:
            results.append(run(case.label if command is install else "", command, folder, case.is_refused))
        shutil.rmtree(folder)
    write(scratch / "project/skillpack.lock", "version = 1\nx = [" + "{}," * 5_400_000 + "]\n")
    results.append(run("a 16 MB lock", Contender("sync", [skillpack, "sync", "project"]), scratch, True))
    return all(results)


def run(label: str, command: Contender, folder: Path, is_refused: bool) -> bool:
    command.memory_cap = MEMORY_CAP
    run_once(command, folder)
    limit = re.search(r"limit of ([^;\n]+)", command.output) if command.code == 2 else None
    is_right = bool(limit) if is_refused else command.code == 0
    result = f"refused: {limit[1]}" if limit else "done" if command.code == 0 else f"exit {command.code}"
    figures = [command.seconds[0] * 1e3, command.cpu_seconds[0] * 1e3, command.peak_megabytes]
    cells = [
        label,
        command.name,
        result if is_right else f"**FAILED**, {result}",
        *(f"{n:.0f}" for n in figures),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_right
