"""Runs skillpack beside `cp -r`, `gh skill`, `skills` and agnix, and prints Markdown tables.

The rivals come from PATH. All runs share one sandbox: no network, an empty environment, a scratch home.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import limits
import packs
from timing import Contender, race, watched_edits

RIVALS = ("gh", "skills", "agnix")
PARTS = ("disk", "tmpfs", "limits")
QUIET = {"DO_NOT_TRACK": "1", "DISABLE_TELEMETRY": "1", "GH_TELEMETRY": "false"}


class Benchmark:
    def __init__(self, skillpack: Path, scratch: Path, runs: int) -> None:
        self.skillpack, self.scratch, self.runs = skillpack, scratch, runs

    def install(self, pack: Path) -> list[str | Path]:
        return [self.skillpack, "install", "claude", ".", "--from", pack]

    def copy(self, pack: Path) -> Contender:
        return Contender(
            "cp -r", ["cp", "-r", pack / "skills" if (pack / "skills").is_dir() else pack, "copy"]
        )

    def installs(self, label: str, pack: Path, rivals: bool = True) -> None:
        gh = [
            "gh",
            "skill",
            "install",
            str(pack),
            "--from-local",
            "--all",
            "--force",
            "--agent",
            "claude-code",
        ]
        skills = ["skills", "add", str(pack), "-s", "*", "-a", "claude-code", "--copy", "-y"]
        ours = Contender("skillpack", self.install(pack))
        others = [Contender("gh skill", gh), Contender("skills", skills)] if rivals else []
        self.compare(f"install {label}", [ours, self.copy(pack), *others])

    def one_from_git(self, label: str, repository: Path, name: str) -> None:
        """`gh skill` fetches only from GitHub, so it gets a shallow clone, which is timed only when cold."""
        url, cache = repository.as_uri(), Path.home() / ".cache/skillpack"
        ours: list[str | Path] = [self.skillpack, "install", "claude", ".", "--from", url, "--skill", name]
        skills = ["skills", "add", url, "-s", name, "-a", "claude-code", "--copy", "-y"]
        gh = ["gh", "skill", "install", "--from-local", "--force", "--agent", "claude-code"]
        clone = shlex.join(["git", "clone", "-q", "--depth=1", url, "clone"])
        cold = [
            Contender("skillpack", ours, prepare=lambda: shutil.rmtree(cache, ignore_errors=True)),
            Contender("skills", skills),
        ]
        if shutil.which("gh"):
            script = f"{clone} && {shlex.join([*gh, 'clone', name])}"
            cold.append(Contender("git clone, gh skill", ["sh", "-c", script]))
        self.compare(f"one skill of {label}, cold", cold)
        cached = [Contender("skillpack", ours), Contender("gh skill, from a clone", [*gh, repository, name])]
        self.compare(f"one skill of {label}, cached", cached)

    def unchanged(self, label: str, pack: Path) -> None:
        project = Path(tempfile.mkdtemp(dir=self.scratch))
        subprocess.run(self.install(pack), cwd=project, check=True, capture_output=True)
        again = Contender("skillpack install", self.install(pack), project)
        check = Contender("skillpack check", [self.skillpack, "check"], project)
        status = Contender("skillpack status", [self.skillpack, "status"], project)
        self.compare(f"{label}, unchanged", [again, check, status, self.copy(pack)])

    def lints(self, label: str, pack: Path) -> None:
        ours = Contender("skillpack", [self.skillpack, "lint", "--format", "json"], pack, (0, 1))
        self.compare(
            f"lint {label}", [ours, Contender("agnix", ["agnix", "--format", "json", "."], pack, (0, 1))]
        )

    def alone(self, label: str, packs_by_name: dict[str, Path]) -> None:
        self.compare(
            f"install {label}", [Contender(name, self.install(pack)) for name, pack in packs_by_name.items()]
        )
        lint: list[str | Path] = [self.skillpack, "lint", "--format=json"]
        self.compare(
            f"lint {label}", [Contender(name, lint, pack, (0, 1)) for name, pack in packs_by_name.items()]
        )

    def watch(self, label: str, pack: Path) -> None:
        project, page = Path(tempfile.mkdtemp(dir=self.scratch)), "skills/s00000/SKILL.md"
        command: list[str | Path] = [self.skillpack, "install", "claude", project, "--from", pack, "--watch"]
        delays = watched_edits(command, pack / page, project / ".claude" / page, self.runs)
        show(f"watched edit, {label}", [Contender("skillpack", command, seconds=delays)])

    def compare(self, job: str, contenders: list[Contender]) -> None:
        present = [contender for contender in contenders if shutil.which(contender.command[0])]
        race(present, self.runs, self.scratch)
        show(job, present)


def show(job: str, contenders: list[Contender]) -> None:
    for index, one in enumerate(contenders):
        spread = f"{min(one.seconds) * 1e3:.1f} to {max(one.seconds) * 1e3:.1f}"
        ratio = f"{one.median / contenders[0].median:.2f}"
        peak = f"{one.peak_kib * 1024 / 1e6:.0f}" if one.peak_kib else ""
        cpu = f"{statistics.median(one.cpu_seconds) * 1e3:.1f}" if one.cpu_seconds else ""
        cells = ["" if index else job, one.name, f"{one.median * 1e3:.1f}", spread, ratio, cpu, peak]
        print(f"| {' | '.join(cells)} |", flush=True)


def measure(benchmark: Benchmark, folders: list[Path], is_disk: bool) -> None:
    """The jobs that write run on both file systems, and the others on the disk alone."""
    print("| Job | Tool | Median, ms | Range, ms | Times the first | CPU, ms | Peak, MB |")
    print("|---|---|---:|---:|---:|---:|---:|")
    ten, thousand, many = (
        packs.write_skills(benchmark.scratch / f"p{count}", count) for count in (10, 1000, 10_000)
    )
    benchmark.installs("1,000 skills", thousand, rivals=is_disk)
    benchmark.unchanged("1,000 skills", thousand)
    benchmark.alone("at scale", {"1,000 skills": thousand, "10,000 skills": many})
    if not is_disk:
        return
    benchmark.installs("10 skills", ten)
    benchmark.lints("1,000 skills", thousand)
    for folder in folders:
        benchmark.lints(folder.name, folder)
        benchmark.installs(folder.name, folder)
    repository = packs.write_repository(benchmark.scratch / "catalogue.git", 340)
    benchmark.one_from_git("340 in git", repository, "s00170")
    benchmark.alone("4 MiB of links", {"skillpack": packs.write_links(benchmark.scratch / "links")})
    benchmark.watch("10 skills", ten)
    benchmark.watch("1,000 skills", thousand)


def measure_parts(arguments: argparse.Namespace) -> int:
    skillpack, folders = arguments.skillpack.resolve(), [folder.resolve() for folder in arguments.folders]
    is_within_limits = True
    for part in arguments.only or PARTS:
        print(f"\n## {part}\n")
        with tempfile.TemporaryDirectory(dir=arguments.inside if part == "disk" else "/dev/shm") as scratch:
            if part == "limits":
                is_within_limits = limits.measure(skillpack, Path(scratch))
            else:
                measure(Benchmark(skillpack, Path(scratch), arguments.runs), folders, part == "disk")
    return int(not is_within_limits)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="real packs to measure too")
    parser.add_argument("--runs", type=int, default=7, help="timed runs of each command")
    parser.add_argument("--only", choices=PARTS, action="append", help="measure only this part")
    parser.add_argument("--skillpack", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        return measure_parts(arguments)
    missing = [rival for rival in RIVALS if "disk" in (arguments.only or PARTS) and not shutil.which(rival)]
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = [
            "unshare",
            "-n" if os.geteuid() == 0 else "-rn",
            sys.executable,
            "-B",
            *sys.argv,
            "--inside",
            scratch,
        ]
        code = subprocess.run(sandbox, env={"PATH": os.environ["PATH"], "HOME": scratch, **QUIET}).returncode
    if missing:
        print(
            f"NOT COMPARED, because not on PATH: {', '.join(missing)}. See docs/performance.md.",
            file=sys.stderr,
        )
    return code or int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
