"""Run the rules over files and folders, and rank what they find."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from amdkernel.text import read_text
from cudaport import buildfiles, features, fp8, hostmath, masks, waves, widths
from cudaport.rules import EFFORT_POINTS, GRADES, RULES, Hit
from cudaport.source import Project, Source

SOURCE_SUFFIXES = (
    ".cu",
    ".cuh",
    ".hip",
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hh",
    ".hpp",
    ".hxx",
    ".inl",
    ".inc",
)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n\0]{1,500})', re.MULTILINE)
TRACE = "trace.jsonl"
IGNORE_MARK = "scan_cuda: ignore"
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "site-packages")
_REPEAT_SHARE = 0.2  # of a fix's effort, once it has been worked out in that file
_LONGEST_QUOTE = 160
_BACKLOG_SHOWN = 30


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    rule: str
    grade: str
    message: str
    mend: str  # the fix, under its name in the JSON output
    reference: str
    code: str


@dataclass(frozen=True)
class Item:
    """One file's work."""

    path: str
    risk: str  # its worst grade
    effort: str  # its largest kind of fix
    points: int  # for ranking only: not hours
    rules: dict[str, int]


@dataclass(frozen=True)
class Scan:
    targets: list[str]
    files: int
    lines: int
    grades: dict[str, int]
    findings: list[Finding]
    backlog: list[Item]
    skipped: list[str]


def scan_paths(
    paths: Sequence[Path], arches: Sequence[str], relative_to: Path | None = None, defines: Sequence[str] = ()
) -> Scan:
    texts, builds, skipped = _read_all(paths)
    unique: dict[tuple[str, int, str], Finding] = {}

    def add(path: Path, line: int, hit: Hit, code: str) -> None:
        name = path.relative_to(relative_to).as_posix() if relative_to else str(path)
        if (name, line, hit.rule) not in unique and IGNORE_MARK not in code:
            unique[name, line, hit.rule] = finding(name, line, hit, code)

    for source, hit in _hits(texts, arches, defines):
        line = source.line_of(hit.offset)
        add(source.path, line, hit, source.line_text(line))
    for path, text in builds.items():
        first_of_each = {one.fix: one for one in reversed(list(buildfiles.cuda_lines(path, text)))}
        for leftover in first_of_each.values():
            add(path, leftover.line, Hit(0, "build-file", leftover.word, leftover.fix), leftover.code)
    findings = [unique[place] for place in sorted(unique)]
    lines = sum(len(text.splitlines()) for text in texts.values())
    return Scan(list(arches), len(texts), lines, grades_of(findings), findings, _backlog(findings), skipped)


def walk(folder: Path, skipped: list[str]) -> Iterator[Path]:
    """Every file but the hidden ones, installed packages, and a port's own output."""
    for parent, folders, names in os.walk(folder, onerror=lambda error: skipped.append(str(error))):
        kept = []
        for path in (Path(parent, name) for name in sorted(folders)):
            if path.is_symlink():
                skipped.append(f"{path} links to a folder; name it to include it")
            elif not path.name.startswith(".") and path.name not in _SKIPPED_FOLDERS and not _is_port(path):
                kept.append(path.name)
        folders[:] = kept
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path):  # noqa: PTH113  (Path's raises where permission is denied)
                yield path
            elif is_source(path):
                skipped.append(f"{path} is a dead link, or no regular file")


def is_source(path: Path) -> bool:
    return path.suffix.lower() in SOURCE_SUFFIXES


def grades_of(findings: Iterable[Finding]) -> dict[str, int]:
    counts = Counter(one.grade for one in findings)
    return {grade: counts[grade] for grade in GRADES}


def tally(grades: dict[str, int]) -> str:
    return ", ".join(f"{count} {grade}" for grade, count in grades.items() if count) or "no hazard"


def as_text(scan: Scan, with_findings: bool = True) -> str:
    lines = []
    for one in scan.findings if with_findings else ():
        lines += [f"{one.path}:{one.line}: {one.grade} [{one.rule}] {one.message}", f"    {one.code}"]
        lines.append(f"    Fix: {one.mend} See {one.reference}")
    if scan.backlog and (scan.files > 1 or not with_findings):
        shown = scan.backlog[:_BACKLOG_SHOWN]
        lines += ["", "Backlog, by risk and then effort:", f"{'risk':<18}{'effort':<10}{'points':>6}  file"]
        for item in shown:
            rules = ", ".join(f"{count} {rule}" for rule, count in item.rules.items())
            lines.append(f"{item.risk:<18}{item.effort:<10}{item.points:>6}  {item.path}: {rules}")
        if len(shown) < len(scan.backlog):
            lines.append(f"{len(scan.backlog) - len(shown)} more files; --json lists them.")
        efforts = Counter(item.effort for item in scan.backlog)
        sizes = ", ".join(f"{efforts[effort]} {effort}" for effort in EFFORT_POINTS)
        lines.append(
            f"Files by their largest fix: {sizes}; {scan.files - len(scan.backlog)} with no finding."
        )
    files = f"{scan.files:,} file{'s' * (scan.files != 1)}"
    scope = f"{files}, {scan.lines:,} lines, for {' and '.join(scan.targets)}"
    return "\n".join([*lines, "", f"Scanned {scope}: {tally(scan.grades)}."]).lstrip()


def _is_port(folder: Path) -> bool:
    return os.access(folder / TRACE, os.F_OK) and (folder / "baseline").is_dir()


def _hits(
    texts: dict[Path, str], arches: Sequence[str], defines: Sequence[str]
) -> Iterator[tuple[Source, Hit]]:
    """The rules run once for each wave size among the targets."""
    targets = [hardware.TARGETS[arch] for arch in arches]
    given = {name: value or "1" for name, _, value in (define.partition("=") for define in defines)}
    reaches = _link_headers(texts)
    headers_first = sorted(texts, key=lambda path: len(reaches[path]))
    for wave_size in sorted({target.wave_size for target in targets}, reverse=True):
        project = Project([target for target in targets if target.wave_size == wave_size], given)
        sources = [Source(path, texts[path], project, reaches[path]) for path in headers_first]
        yield from waves.scan(sources)
        for source in sources:
            for rules in (masks, widths, fp8, hostmath, features):
                yield from ((source, hit) for hit in rules.scan(source))


def _read_all(paths: Sequence[Path]) -> tuple[dict[Path, str], dict[Path, str], list[str]]:
    """The sources, the build files, and what was skipped. A file that was named must be readable."""
    sources: dict[Path, str] = {}
    builds: dict[Path, str] = {}
    skipped: list[str] = []
    seen = set()
    for given in paths:
        for path in walk(given, skipped) if given.is_dir() else [given]:
            is_build = buildfiles.kind_of(path) is not None
            if (path is given or is_build or is_source(path)) and path.resolve() not in seen:
                seen.add(path.resolve())
                try:
                    (builds if is_build else sources)[path] = read_text(path)
                except CouldNotRunError as error:
                    if path is given:
                        raise
                    skipped.append(str(error))
    if not sources and not builds.keys() & set(paths):
        where = ", ".join(map(str, paths))
        raise CouldNotRunError(f"found no source in {where}; looked for {' '.join(SOURCE_SUFFIXES)}")
    return sources, builds, skipped


def _link_headers(texts: dict[Path, str]) -> dict[Path, list[Path]]:
    """With no include path to go by, a header is the scanned file of that name nearest to its includer."""
    named = defaultdict(list)
    for path in texts:
        named[path.name].append(path)
    direct: dict[Path, list[Path]] = {path: [] for path in texts}
    for path, text in texts.items():
        for name in INCLUDE.findall(text):
            tail = [part for part in Path(name).parts if part != ".."]
            fitting = [one for one in named.get(Path(name).name, ()) if list(one.parts[-len(tail) :]) == tail]
            if fitting:
                direct[path].append(min(fitting, key=lambda one: _distance(path, one)))
    reaches = {}
    for path in texts:
        queue, seen = [path], {path}
        for file in queue:
            queue += [header for header in direct[file] if header not in seen]
            seen.update(direct[file])
        reaches[path] = queue[1:]
    return reaches


def _distance(includer: Path, header: Path) -> int:
    return len(Path(os.path.relpath(header, includer.parent)).parts)


def finding(path: str, line: int, hit: Hit, code: str) -> Finding:
    rule, code = RULES[hit.rule], code[:_LONGEST_QUOTE]
    message = f"{' '.join(hit.what.split())}. {rule.reason}"
    return Finding(path, line, hit.rule, rule.grade, message, hit.fix or rule.fix, rule.reference, code)


def _backlog(findings: list[Finding]) -> list[Item]:
    by_file: dict[str, Counter[str]] = defaultdict(Counter)
    for one in findings:
        by_file[one.path][one.rule] += 1
    items = []
    for path, counts in by_file.items():
        risk = min((RULES[rule].grade for rule in counts), key=GRADES.index)
        effort = max((RULES[rule].effort for rule in counts), key=EFFORT_POINTS.__getitem__)
        points = sum(
            EFFORT_POINTS[RULES[rule].effort] * (1 + _REPEAT_SHARE * (n - 1)) for rule, n in counts.items()
        )
        items.append(Item(path, risk, effort, round(points), dict(counts.most_common())))
    return sorted(items, key=lambda item: (GRADES.index(item.risk), -item.points, item.path))
