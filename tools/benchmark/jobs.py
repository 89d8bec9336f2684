"""The jobs that are timed, each with its contenders."""

from __future__ import annotations

import shlex
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from timing import Contender, race, watched_edits

Command = list[str | Path]
GH: Command = ["gh", "skill", "install", "--from-local", "--force", "--agent", "claude-code"]
SKILLS_FLAGS = ("--agent", "claude-code", "--copy", "--yes")


class Jobs:
    """Each job prints its rows, and returns the contenders that are installed, by name."""

    def __init__(self, skillpack: Path, scratch: Path, runs: int) -> None:
        self.skillpack, self.scratch, self.runs = skillpack, scratch, runs

    def install(self, label: str, pack: Path) -> dict[str, Contender]:
        return self._compare(
            f"install {label}",
            Contender("skillpack", self._install_command(pack)),
            _copy(pack),
            Contender("gh skill", [*GH, pack, "--all"]),
            Contender("skills", ["skills", "add", pack, "--skill", "*", *SKILLS_FLAGS]),
        )

    def unchanged(self, label: str, pack: Path) -> dict[str, Contender]:
        project = Path(tempfile.mkdtemp(dir=self.scratch))
        subprocess.run(self._install_command(pack), cwd=project, check=True, capture_output=True)
        return self._compare(
            f"{label}, unchanged",
            Contender("skillpack", self._install_command(pack), project),
            Contender("skillpack check", [self.skillpack, "check"], project),
            Contender("skillpack status", [self.skillpack, "status"], project),
            _copy(pack),
        )

    def lint(self, label: str, pack: Path) -> dict[str, Contender]:
        agnix = Contender("agnix", ["agnix", "--format", "json", "."], pack, (0, 1))
        return self._compare(f"lint {label}", self._lint("skillpack", pack), agnix)

    def one_from_git(self, label: str, repository: Path, name: str) -> dict[str, Contender]:
        """`skills` keeps no cache. `gh skill` fetches only from GitHub, so here git does that part for it."""
        url, cache = repository.as_uri(), Path.home() / ".cache/skillpack"
        ours = [*self._install_command(url), "--skill", name]
        clone = shlex.join(["git", "clone", "-q", "--depth=1", url, "clone"])
        script = f"{clone} && {shlex.join(map(str, [*GH, 'clone', name]))}"
        return self._compare(
            f"one skill of {label}",
            Contender("skillpack, cold", ours, prepare=lambda: shutil.rmtree(cache, ignore_errors=True)),
            Contender("skillpack, cached", ours),
            Contender("skills", ["skills", "add", url, "--skill", name, *SKILLS_FLAGS]),
            Contender("gh skill, with git clone", ["sh", "-c", script], needs="gh"),
            Contender("gh skill, from a clone", [*GH, repository, name]),
        )

    def install_alone(self, label: str, packs: dict[str, Path]) -> dict[str, Contender]:
        contenders = (Contender(name, self._install_command(pack)) for name, pack in packs.items())
        return self._compare(f"install {label}", *contenders)

    def lint_alone(self, label: str, packs: dict[str, Path]) -> dict[str, Contender]:
        return self._compare(f"lint {label}", *(self._lint(name, pack) for name, pack in packs.items()))

    def watch(self, label: str, pack: Path) -> None:
        project, page = Path(tempfile.mkdtemp(dir=self.scratch)), "skills/s00000/SKILL.md"
        command: Command = [self.skillpack, "install", "claude", project, "--from", pack, "--watch"]
        delays = watched_edits(command, pack / page, project / ".claude" / page, self.runs)
        _print_rows(f"watched edit, {label}", [Contender("skillpack", command, seconds=delays)])

    def _install_command(self, source: Path | str) -> Command:
        return [self.skillpack, "install", "claude", ".", "--from", source]

    def _lint(self, name: str, pack: Path) -> Contender:
        return Contender(name, [self.skillpack, "lint", "--format", "json"], pack, (0, 1))

    def _compare(self, job: str, *contenders: Contender) -> dict[str, Contender]:
        present = [one for one in contenders if shutil.which(one.needs or one.command[0])]
        race(present, self.runs, self.scratch)
        _print_rows(job, present)
        return {one.name: one for one in present}


def print_header() -> None:
    print("| Job | Tool | Median, ms | Range, ms | Times the first | CPU, ms | Peak, MB |")
    print("|---|---|---:|---:|---:|---:|---:|")


def _print_rows(job: str, contenders: list[Contender]) -> None:
    for index, one in enumerate(contenders):
        spread = f"{min(one.seconds) * 1e3:.1f} to {max(one.seconds) * 1e3:.1f}"
        ratio = f"{one.median / contenders[0].median:.2f}"
        peak = f"{one.peak_megabytes:.0f}" if one.peak_kib else ""
        cpu = f"{statistics.median(one.cpu_seconds) * 1e3:.1f}" if one.cpu_seconds else ""
        cells = ["" if index else job, one.name, f"{one.median * 1e3:.1f}", spread, ratio, cpu, peak]
        print(f"| {' | '.join(cells)} |", flush=True)


def _copy(pack: Path) -> Contender:
    return Contender("cp -r", ["cp", "-r", pack / "skills" if (pack / "skills").is_dir() else pack, "copy"])
