"""The packs that the benchmark generates."""

from __future__ import annotations

import subprocess
from pathlib import Path

STEP = "{0}. Open the report, compare its totals with the ledger, and write down what differs and why.\n"


def write_skills(root: Path, count: int) -> Path:
    """Each skill is a page, a reference and a script: about 6 KB in three folders."""
    for number in range(count):
        name = f"s{number:05}"
        skill = root / "skills" / name
        (skill / "references").mkdir(parents=True)
        (skill / "scripts").mkdir()
        steps = "".join(STEP.format(step + 1) for step in range(32))
        (skill / "SKILL.md").write_text(
            f"---\nname: {name}\ndescription: Reconciles ledger {number}. Use when its totals differ.\n---\n"
            f"# {name}\n\nRead [the notes](references/notes.md), then run `scripts/run.sh`.\n\n{steps}"
        )
        (skill / "references/notes.md").write_text(f"# Notes on {name}\n\n{steps}")
        (skill / "scripts/run.sh").write_text(f"#!/bin/sh\necho {name}\n")
        (skill / "scripts/run.sh").chmod(0o755)
    return root


def write_links(root: Path) -> Path:
    """One SKILL.md of just under 4 MiB, made of links to a shared file. An install rewrites every one."""
    (root / "skills/links").mkdir(parents=True)
    (root / "references").mkdir()
    (root / "references/a.md").write_text("# A\n")
    link = "[a](../../references/a.md#a)\n"
    head = "---\nname: links\ndescription: Holds links.\n---\n"
    (root / "skills/links/SKILL.md").write_text(head + link * (((4 << 20) - len(head)) // len(link)))
    return root


def write_repository(root: Path, count: int) -> Path:
    """A git repository whose README and skills link to each other. A skill is 13 files and 100 KB."""
    write_skills(root, count)
    skills = sorted((root / "skills").iterdir())
    (root / "README.md").write_text(
        "".join(f"- [{skill.name}](skills/{skill.name}/SKILL.md)\n" for skill in skills)
    )
    for skill in skills:
        with (skill / "SKILL.md").open("a") as page:
            page.write("\nSee [the catalogue](../../README.md), and `references/` for more.\n")
        for number in range(10):
            lines = (STEP.format(f"{skill.name}.{number}.{line * line}") for line in range(90))
            (skill / f"references/topic{number}.md").write_text("".join(lines))
    commit(root)
    return root


def commit(root: Path) -> None:
    git = ["git", "-C", str(root), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for arguments in (
        "init -q -b main",
        "add -A",
        "commit -q -m Skills",
        "gc -q",
        "config uploadpack.allowFilter true",
    ):
        subprocess.run([*git, *arguments.split()], check=True)
