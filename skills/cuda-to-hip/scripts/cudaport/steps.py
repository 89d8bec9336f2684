"""The steps of a port. Each appends its decision and evidence to the trace before the next begins."""

from __future__ import annotations

import dataclasses
import difflib
import fnmatch
import itertools
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.results import COULD_NOT_RUN, RIGHT, WRONG
from amdkernel.text import decode
from amdkernel.toolchain.compiler import find_compiler
from cudaport import buildfiles, builds, hipify, judge, scan
from cudaport.judge import DOES_NOT_COMPILE, UNTESTED, Test, Verdict
from cudaport.rules import WRONG as WRONG_RESULTS
from cudaport.rules import Hit
from cudaport.workspace import BASELINE, ORIGINAL, PORT, Event, Workspace, absolute, copy_files, gather

_KERNEL_SUFFIXES = (".cu", ".hip")
_HOST_SUFFIXES = (".cpp", ".cc", ".cxx")
_BINARY = re.compile(r"[\0-\x08]")
_SKILL = Path(__file__).absolute().parents[2]


@dataclass(frozen=True)
class Settings:
    """Given to `start`, and kept until a `check` gives others."""

    arches: list[str]
    include_dirs: list[str]  # relative to the tree, or absolute when outside it
    defines: list[str]
    flags: list[str]
    only: list[str]
    test: Test | None

    def folders(self, tree: Path) -> list[Path]:
        return [tree / folder for folder in self.include_dirs]

    def compiler_flags(self, tree: Path) -> list[str]:
        return [
            *(f"-I{folder}" for folder in self.folders(tree)),
            *(f"-D{d}" for d in self.defines),
            *self.flags,
        ]


@dataclass(frozen=True)
class Project:
    """What `start` will copy."""

    root: Path
    names: list[str]
    skipped: list[str]

    @classmethod
    def find(cls, paths: Sequence[Path], include_dirs: Sequence[Path]) -> Project:
        return cls(*gather(paths, include_dirs))


def start(
    project: Project, out: Path, wanted: str | None, settings: Settings, argv: list[str]
) -> Iterator[Event]:
    """Nothing is written until the tools are found and hipify has succeeded."""
    _check_output_folder(out)
    texts = {
        name: decode((project.root / name).read_bytes())
        for name in project.names
        if scan.is_source(Path(name))
    }
    names = [name for name, text in texts.items() if not _BINARY.search(text)]
    if settings.test:
        judge.validate(settings.test, set(names))
    uses_pytorch = any(re.search(r'#\s*include\s*[<"](?:torch|ATen|c10)/', text) for text in texts.values())
    tool, compiler = hipify.find_hipify(wanted, uses_pytorch), find_compiler()
    translated = tool.translate(project.root, names, settings.compiler_flags(project.root))
    changed = [name for name in names if translated[name] != texts[name]]
    _units(translated, settings.only)
    build_files = _translate_builds(project, settings.arches)

    space = Workspace(absolute(out))
    for tree in (ORIGINAL, BASELINE, PORT):
        copy_files(project.root, project.names, space.folder / tree)
        for name, text in {**{name: translated[name] for name in changed}, **build_files}.items():
            if tree != ORIGINAL:
                (space.folder / tree / name).write_text(text, encoding="utf-8")
    found = _scan(space.folder / ORIGINAL, settings)
    evidence = {"root": project.root, "not_copied": project.skipped, "scan": found}
    binary = ", ".join(name for name in texts if name not in names)
    passed_over = f" Copied as they are, and not compiled, since they are binary: {binary}." if binary else ""
    yield space.record(
        "analyse", f"Scanned the originals: {scan.tally(found.grades)}.{passed_over}", evidence
    )
    versions = {
        "hipify": f"{tool.name} {tool.version}",
        "compiler": compiler.version,
        "Python": platform.python_version(),
    }
    decision = (
        f"{versions['hipify']} changed {len(changed)} of {len(names)} files. That output is the baseline."
    )
    if build_files:
        decision += f" Translated, and not run: {', '.join(build_files)}."
    run = {"build_files": list(build_files), "argv": argv, "cwd": Path.cwd(), "settings": settings}
    yield space.record(
        "translate",
        decision,
        {"versions": versions, "changed": changed, "digest": space.digest(BASELINE), **run},
    )
    yield from _check_tree(space, BASELINE, settings, "hipify's own output", [])


def _translate_builds(project: Project, arches: list[str]) -> dict[str, str]:
    """The new text of each build file that changes."""
    names = (name for name in project.names if buildfiles.kind_of(Path(name)))
    texts = {name: decode((project.root / name).read_bytes()) for name in names}
    new = {name: buildfiles.translate(Path(name), text, arches) for name, text in texts.items()}
    return {name: text for name, text in new.items() if text != texts[name] and not _BINARY.search(text)}


def check(space: Workspace, settings: Settings, note: str, argv: list[str]) -> Iterator[Event]:
    """Check port/. The baseline is checked again first if it has not been with these settings."""
    space.require_untouched_baseline()
    if settings.test:
        judge.validate(settings.test, set(space.sources(PORT)))
    _units(space.sources(PORT), settings.only)
    baseline = last_result(space, BASELINE)
    has_files = not settings.test or set(settings.test.files) <= set(space.sources(BASELINE))
    if has_files and (not baseline or read_settings(baseline["settings"]) != settings):
        yield from _check_tree(space, BASELINE, settings, "hipify's own output", [])
    yield from _check_tree(space, PORT, settings, note, argv)


def last_result(space: Workspace, tree: str) -> dict[str, Any] | None:
    results = [event["evidence"] for event in space.events("result")]
    return next((result for result in reversed(results) if result["tree"] == tree), None)


def current_settings(space: Workspace) -> Settings:
    results = [event["evidence"] for event in space.events("result")]
    return read_settings((results[-1] if results else space.translation())["settings"])


def read_settings(saved: dict[str, Any]) -> Settings:
    return Settings(**{**saved, "test": saved["test"] and Test(**saved["test"])})


def diff(before: dict[str, str], after: dict[str, str]) -> list[str]:
    lines: list[str] = []
    for name in sorted({*before, *after}):
        old, new = (tree.get(name, "").splitlines() for tree in (before, after))
        lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
    return lines


def _check_tree(
    space: Workspace, tree: str, settings: Settings, note: str, argv: list[str]
) -> Iterator[Event]:
    root, sources, digest = space.folder / tree, space.sources(tree), space.digest(tree)
    found = _scan(root, settings)
    units = _units(sources, settings.only)
    compiled = builds.compile_all(root, units, settings.arches, settings.compiler_flags(root), found.findings)
    found = _with_host_arithmetic(found, compiled, sources)
    built = [one.arch for one in compiled if one.status == builds.BUILDS]
    counts = (f"{built.count(arch)} of {len(units)} for {arch}" for arch in settings.arches)
    yield space.record(
        "compile", f"Files of {tree}/ that compile: {', '.join(counts)}.", {"tree": tree, "builds": compiled}
    )

    verdict = _judge(space, tree, settings, compiled, note)
    if space.digest(tree) != digest:
        raise CouldNotRunError(f"a source in {root} changed while it was being checked; check it again")
    evidence = {
        "tree": tree,
        "digest": digest,
        "note": note,
        "argv": argv,
        "settings": settings,
        **vars(verdict),
        "findings": sorted(found.findings, key=lambda finding: finding.path not in units),
        "builds": [{**vars(one), "log": None} for one in compiled],
        "diff": diff(space.sources(BASELINE), sources),
    }
    yield space.record("result", _decide(verdict, found), evidence)


def _judge(
    space: Workspace, tree: str, settings: Settings, compiled: list[builds.Compiled], note: str
) -> Verdict:
    root, test = space.folder / tree, settings.test
    build = judge.Build(settings.arches[0], settings.folders(root), settings.defines)
    by_file = itertools.groupby(compiled, key=lambda one: one.file)
    unbuilt = {file: known for file, own in by_file if (known := _before_running(list(own)))}
    if test and test.kind == "programs":
        verdict = judge.run_programs(test, root, build, unbuilt)
        others = [one for file, one in unbuilt.items() if file not in test.files]
        is_last_word = verdict.verdict != RIGHT or not others
        return (
            verdict
            if is_last_word
            else dataclasses.replace(verdict, verdict=others[0].verdict, reason=others[0].reason)
        )
    if unbuilt:
        return min(
            unbuilt.values(), key=lambda one: (DOES_NOT_COMPILE, WRONG, COULD_NOT_RUN).index(one.verdict)
        )
    if not test:
        return Verdict(UNTESTED, "")
    if test.kind == "program":
        return judge.run_program(test, root, build)
    if test.kind == "command":
        with tempfile.TemporaryDirectory(prefix="port-") as folder:  # a build leaves files behind
            return judge.run_command(test, Path(shutil.copytree(root, Path(folder, tree), symlinks=True)))
    baseline = last_result(space, BASELINE) if tree == PORT else None
    is_usable = baseline and baseline["verdict"] == RIGHT and read_settings(baseline["settings"]).test == test
    return judge.run_task(
        test, root, build, note, space.folder / BASELINE / test.files[0] if is_usable else None
    )


def _before_running(own: list[builds.Compiled]) -> Verdict | None:
    """The verdict that compiling one file, for all the targets, already gives."""
    one = own[0]
    if any(other.status == builds.FAILS for other in own):
        return Verdict(DOES_NOT_COMPILE, "")
    if lost := [change for change in one.host_arithmetic if change.is_certain]:
        lines = (f"{change.path}:{change.line}: {change.what}" for change in lost)
        return Verdict(WRONG, "\n".join(["The port changes host arithmetic.", *lines]), "by the compiler")
    return Verdict(COULD_NOT_RUN, one.notes[0]) if one.status == builds.UNKNOWN else None


def _with_host_arithmetic(
    found: scan.Scan, compiled: list[builds.Compiled], sources: dict[str, str]
) -> scan.Scan:
    """The compiler knows the types of arguments, which the scanner does not."""
    findings = {(one.path, one.line, one.rule): one for one in found.findings}
    for change in (change for one in compiled for change in one.host_arithmetic):
        code = "".join(sources.get(change.path, "").split("\n")[change.line - 1 : change.line]).strip()
        if scan.IGNORE_MARK not in code:
            hit = Hit(0, "host-arithmetic", change.what)
            findings.setdefault(
                (change.path, change.line, hit.rule), scan.finding(change.path, change.line, hit, code)
            )
    return dataclasses.replace(
        found, findings=list(findings.values()), grades=scan.grades_of(findings.values())
    )


def _decide(verdict: Verdict, found: scan.Scan) -> str:
    silent = found.grades[WRONG_RESULTS]
    warning = (
        f" Findings graded {WRONG_RESULTS} remain ({silent}): fix each, or say why it is safe."
        if silent
        else ""
    )
    if left := dict.fromkeys(one.path for one in found.findings if one.rule == "build-file"):
        warning += f" The build still needs CUDA: {', '.join(left)}."
    return {
        DOES_NOT_COMPILE: "It does not compile. Fix the errors in port/, and check again.",
        UNTESTED: "It compiles, which does not make it right. Give it a test: see check --help.",
        COULD_NOT_RUN: "No verdict. Supply what is missing, or report the port as unchecked.",
        WRONG: f"It compiles and is wrong, checked {verdict.where}. Fix port/, and check again.",
        RIGHT: f"It is right, checked {verdict.where}.",
    }[verdict.verdict] + warning


def _scan(root: Path, settings: Settings) -> scan.Scan:
    return scan.scan_paths([root], settings.arches, root, settings.defines)


def _units(sources: dict[str, str], only: list[str]) -> list[str]:
    """What a build would give the HIP compiler. A file that another includes is compiled through that one."""
    sources = {name: text for name, text in sources.items() if not _BINARY.search(text)}
    if only:
        units = [name for name in sources if any(fnmatch.fnmatch(name, pattern) for pattern in only)]
    else:
        included = {
            Path(name).name
            for text in sources.values()
            for name in re.findall(r'(?m)^\s*#\s*include\s*"(.+?)"', text)
        }
        units = [
            name
            for name, text in sources.items()
            if Path(name).name not in included
            and (
                name.lower().endswith(_KERNEL_SUFFIXES)
                or (name.endswith(_HOST_SUFFIXES) and re.search(r"\bhip[/A-Z]|\bcuda[_A-Z]", text))
            )
        ]
    if not units:
        some = ", ".join(sorted(sources)[:10])
        raise CouldNotRunError(f"found no file to compile; give --only a pattern that matches one of {some}")
    return sorted(units)


def _check_output_folder(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CouldNotRunError(f"{out} is in use. Give --out a new folder, or carry on with `check {out}`")
    if out.resolve().is_relative_to(_SKILL.resolve()):
        raise CouldNotRunError(f"{out} is inside the installed skill; run this from the project's root")
