"""Explain a user's log or error message with what the checks found on the machine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rocmsetup.checks import catalogue
from rocmsetup.checks.catalogue import Cause, Match
from rocmsetup.checks.findings import Finding, Machine
from rocmsetup.checks.traits import traits

_SHOWN_CHARACTERS = 240
_MOST_ALTERNATIVES = 4
_MISSING_LIBRARY = re.compile(r"(lib[\w-]+)\.so[\d.]*: cannot open")
_LOOKS_LIKE_AN_ERROR = re.compile(r"error|fail|fault|fatal|abort|cannot|unable", re.IGNORECASE)


@dataclass
class Explanation:
    confirmed: dict[str, str] = field(default_factory=dict)  # a finding's id, and the line that it explains
    findings: list[Finding] = field(default_factory=list)  # for the messages that no finding explains


def explain(log: str, machine: Machine, found: dict[str, str]) -> Explanation:
    """`found` maps the id of each cause that is present to the id of the finding that reports it."""
    explanation = Explanation()
    matches = catalogue.search(log)
    if not matches:
        explanation.findings.append(_unknown(log))
    known = traits(machine, log)
    for match in matches:
        present = [found[cause.id] for cause in match.message.causes if cause.id in found]
        for id in present:
            explanation.confirmed.setdefault(id, _quote(match))
        # With no GPU here, the log is probably another machine's, and its other causes stay open.
        if not present or machine.gpu_state == "absent":
            finding = _likeliest(match, machine, known, found)
            if finding.id not in [earlier.id for earlier in explanation.findings]:
                explanation.findings.append(finding)
    return explanation


def cause_of(error: str, machine: Machine) -> tuple[Cause, str] | None:
    """The likeliest cause of an error that a check itself met, and that cause in words."""
    known = traits(machine, error)
    for match in catalogue.search(error):
        for cause in match.message.causes:
            if not cause.checked and cause.fits(known):
                return cause, cause.summary(match.words)
    return None


def _likeliest(match: Match, machine: Machine, known: set[str], found: dict[str, str]) -> Finding:
    possible = [cause for cause in match.message.causes if cause.fits(known) and cause.id not in found]
    ruled_out = [cause for cause in possible if _was_examined(cause, machine, known)]
    remaining = [cause for cause in possible if cause not in ruled_out]
    evidence = [_quote(match), *_installed_copies(match, machine)]
    if ruled_out:
        evidence.append(f"ruled out on this machine: {', '.join(cause.id for cause in ruled_out)}")
    if not remaining:
        unexplained = catalogue.causes()["message-unexplained"]
        evidence += _alternatives("elsewhere, its cause may be", ruled_out, match)
        return Finding("warning", unexplained.id, unexplained.why, evidence, unexplained.shell_lines)
    if machine.gpu_state == "absent":
        # A cause that the log's own target or variables point to beats a guess about an unseen machine.
        remaining.sort(key=lambda cause: not set(cause.when) - {"several-gpus"})
    first, *others = remaining
    evidence.append("this cause is inferred from the message, and was not observed on the machine")
    evidence += _alternatives("otherwise", others, match)
    severity = "warning" if match.message.vague else "error"
    return Finding(severity, first.id, f"Likely: {first.summary(match.words)}", evidence, first.shell_lines)


def _was_examined(cause: Cause, machine: Machine, known: set[str]) -> bool:
    if machine.gpu_state == "absent" or not cause.checked:
        return False
    if cause.checked != "pytorch" or (machine.torch and machine.torch.version):
        return True
    return bool(machine.torch and machine.torch.missing and "python-log" not in known)


def _installed_copies(match: Match, machine: Machine) -> Iterator[str]:
    """What this ROCm holds of a library that the loader could not find."""
    wanted = _MISSING_LIBRARY.search(match.line)
    if wanted and match.message.name == "rocm-library" and machine.installations:
        folder = machine.installations[0].path / "lib"
        names = [path.name for path in machine.system.children(folder, f"{wanted[1]}.so*")]
        yield f"{folder} holds {' '.join(names) or f'no {wanted[1]}'}"


def _alternatives(lead: str, causes: list[Cause], match: Match) -> Iterator[str]:
    for cause in causes[:_MOST_ALTERNATIVES]:
        yield f"{lead} {cause.id}: {cause.summary(match.words)}"
    if rest := causes[_MOST_ALTERNATIVES:]:
        yield f"or {', '.join(cause.id for cause in rest)}: see references/setup/troubleshooting.md"


def _unknown(log: str) -> Finding:
    cause = catalogue.causes()["message-unknown"]
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    first = next(filter(_LOOKS_LIKE_AN_ERROR.search, lines), lines[-1])
    return Finding("warning", cause.id, cause.why, [f"the log says: {_shorten(first)}"], cause.shell_lines)


def _quote(match: Match) -> str:
    return f"the log says: {_shorten(match.line)}"


def _shorten(line: str) -> str:
    half = _SHOWN_CHARACTERS // 2
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:half]} .. {line[-half:]}"
