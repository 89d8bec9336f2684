"""What a port's report says, as blocks for amdkernel's renderers."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

from amdkernel.harness.results import RIGHT, WRONG
from amdkernel.report.blocks import Block, Code, Columns, Heading, Pairs, Table, Text
from cudaport import rules, steps
from cudaport.judge import DOES_NOT_COMPILE, WORDS
from cudaport.workspace import BASELINE, ORIGINAL, PORT, Event, Workspace

Result = dict[str, Any]

_TITLES = ("Original", "Baseline (hipify)", "Final")
_FILES_SHOWN = 40


def build(space: Workspace) -> tuple[str, list[Block]]:
    """The outcome in a sentence, and the report."""
    space.require_untouched_baseline()
    events = space.events()
    results = [event["evidence"] for event in events if event["step"] == "result"]
    baseline = steps.last_result(space, BASELINE)
    digest = space.digest(PORT)
    final = next((result for result in reversed(results) if result["digest"] == digest), None)
    headline = " ".join([_outcome(baseline, final), *(_caveats(final) if final else ())])
    analysis = next((event["evidence"] for event in events if event["step"] == "analyse"), None)
    found = analysis["scan"]["findings"] if analysis else []
    blocks: list[Block] = [Text(headline, final["verdict"] if final else WRONG), *_conclusions(events)]
    blocks += [Heading("Results"), _comparison(baseline, final, len(found)), *_resources(baseline, final)]
    blocks += [*_programs(final), Heading("Code"), *_code(space)]
    blocks += _findings("Hazards in the original", found)
    blocks += _findings("Hazards that remain", final["findings"]) if final else []
    blocks += [Heading("Steps"), *(block for event in events for block in _step(event))]
    return headline, [*blocks, Heading("To reproduce"), *_reproduction(space, results)]


def error_lines(compiled: list[dict[str, Any]]) -> list[str]:
    """Each error once, with the targets that gave it."""
    targets: dict[tuple[str, str], list[str]] = {}
    for one in compiled:
        for error in one["errors"]:
            place = f"{error['path']}:{error['line']}" if error["line"] else error["path"]
            text = f"[{error['rule']}] {error['message']}\n    Fix: {error['mend']} See {error['reference']}"
            targets.setdefault((place, text), []).append(one["arch"])
    return [
        f"{place} ({', '.join(dict.fromkeys(arches))}): {text}" for (place, text), arches in targets.items()
    ]


def _outcome(baseline: Result | None, final: Result | None) -> str:
    if not final:
        return "Unchecked: port/ has changed since its last check."
    verdict = final["verdict"]
    if verdict == DOES_NOT_COMPILE:
        return "Failed: the port does not compile."
    if verdict == WRONG:
        return f"Failed: the port compiles, and is wrong {final['where']}."
    if verdict != RIGHT:
        return f"Unverified: {_first_line(final['reason']) or 'the port compiles, and was not tested.'}"
    checked = f"checked {final['where']}"
    if not final["diff"]:
        return f"Ported with no change and no gain: hipify's output is right, {checked}."
    before = f" The baseline: {WORDS[baseline['verdict']]}." if baseline else ""
    return f"Ported: right, {checked}.{before} {_gain(final)}"


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _caveats(final: Result) -> Iterator[str]:
    if only := final["settings"]["only"]:
        yield f"Only {', '.join(only)} {'was' if len(only) == 1 else 'were'} compiled."
    if programs := dict(final["facts"]).get("Programs"):
        yield f"Programs: {programs}."
    if any(finding["rule"] == "build-file" for finding in final["findings"]):
        yield "The build files still need CUDA."
    if silent := sum(finding["grade"] == rules.WRONG for finding in final["findings"]):
        yield f"Findings graded {rules.WRONG} remain: {silent}."


def _gain(final: Result) -> str:
    timing = final["round"] and final["round"]["timing"]
    if not timing:
        return "Speed was not measured."
    if not final["round"]["against_baseline"]:
        return "No gain over it can be claimed, so the port was timed against eager PyTorch."
    speedup, device = timing["speedup"], final["round"]["setting"]["device"]
    if speedup["low"] <= 1 <= speedup["high"]:
        return f"No measurable gain over it on {device}."
    return f"{'A gain' if speedup['value'] > 1 else 'A loss'}: {speedup['value']:.2f}x its speed on {device}."


def _conclusions(events: list[Event]) -> Iterator[Block]:
    for event in events:
        if event["step"] == "note" and event["evidence"]["root_cause"] + event["evidence"]["fix"]:
            yield _note(event)


def _note(event: Event) -> Pairs:
    evidence = event["evidence"]
    return Pairs(
        [
            ("Decision", event["decision"]),
            ("Root cause", evidence["root_cause"]),
            ("A fix takes", evidence["fix"]),
        ]
    )


def _comparison(baseline: Result | None, final: Result | None, original_hazards: int) -> Table:
    sides = [_facts(result) if result else {"Correctness": "unchecked"} for result in (baseline, final)]
    original = {"Correctness": "not run", "Hazards": str(original_hazards)}
    labels = dict.fromkeys(label for side in sorted(sides, key=len, reverse=True) for label in side)
    return Table(
        ["", *_TITLES], [[label, *(side.get(label, "-") for side in (original, *sides))] for label in labels]
    )


def _facts(result: Result) -> dict[str, str]:
    facts = {
        "Correctness": f"{WORDS[result['verdict']]} {result['where']}",
        "Hazards": str(len(result["findings"])),
    }
    for arch in result["settings"]["arches"]:
        statuses = [one["status"] for one in result["builds"] if one["arch"] == arch]
        facts[f"Compiles for {arch}"] = f"{statuses.count('builds')} of {len(statuses)} files"
    return facts | {label: text for label, text in result["facts"] if text and label != "Tuning"}


def _resources(baseline: Result | None, final: Result | None) -> Iterator[Block]:
    keys = ("vgprs", "sgprs", "lds_bytes", "scratch_bytes", "waves_per_simd", "instructions")
    rows = [
        [f"{one['file']}: {kernel['name']}", one["arch"], title, *(str(kernel[key]) for key in keys)]
        for title, result in (("baseline", baseline), ("final", final))
        for one in (result["builds"] if result else ())
        for kernel in one["kernels"]
    ]
    if rows:
        yield Heading("Resources")
        yield Text("From the compiler, at each kernel's launch bound. LDS that a launch adds is not counted.")
        header = [
            "Kernel",
            "Target",
            "Code",
            "VGPRs",
            "SGPRs",
            "LDS, B",
            "Scratch, B",
            "Waves per SIMD",
            "Instructions",
        ]
        yield Table(header, sorted(rows, key=lambda row: row[:3]))


def _programs(final: Result | None) -> Iterator[Block]:
    if final and final.get("programs"):
        rows = [[one["file"], WORDS[one["verdict"]], _first_line(one["reason"])] for one in final["programs"]]
        yield from (Heading("Programs"), Table(["File", "Verdict", "Why"], rows))


def _code(space: Workspace) -> Iterator[Block]:
    trees = [space.sources(tree) | space.build_files(tree) for tree in (ORIGINAL, BASELINE, PORT)]
    versions = {name: [tree.get(name, "") for tree in trees] for name in sorted({*trees[1], *trees[2]})}
    changed = [name for name, texts in versions.items() if len(set(texts)) > 1 or len(versions) == 1]
    changed.sort(key=lambda name: versions[name][1] == versions[name][2])
    for name in changed[:_FILES_SHOWN]:
        yield Columns(name, _TITLES, versions[name])
    if rest := len(versions) - len(changed[:_FILES_SHOWN]):
        yield Text(f"Files not shown: {rest}, of which {len(changed[_FILES_SHOWN:])} changed.")


def _findings(title: str, findings: list[dict[str, Any]]) -> list[Block]:
    rows = [[f"{one['path']}:{one['line']}", one["grade"], one["message"], one["mend"]] for one in findings]
    return [Heading(title), Table(["Where", "Grade", "What", "Fix"], rows) if rows else Text("None found.")]


def _step(event: Event) -> Iterator[Block]:
    evidence = event["evidence"]
    if event["step"] == "note":
        yield _note(event)
    elif event["step"] == "result":
        yield Heading(f"{evidence['tree']}: {evidence['note']}", level=3)
        yield Text(event["decision"], evidence["verdict"])
        if output := "\n".join([*error_lines(evidence["builds"]), evidence["reason"]]).strip():
            yield Code("What it printed", output, "text")
        if evidence["diff"]:
            yield Code("Changes from the baseline", "\n".join(evidence["diff"]), "diff")
    elif event["step"] != "compile":
        yield Text(event["decision"])


def _reproduction(space: Workspace, results: list[Result]) -> Iterator[Block]:
    translation = space.translation()
    yield Pairs(
        [*translation["versions"].items(), ("Run from", translation["cwd"]), ("Evidence", "trace.jsonl")]
    )
    runs = [translation["argv"], *(result["argv"] for result in results if result["argv"])]
    commands = [f'python3 "$SKILL_DIR/scripts/port_cuda.py" {shlex.join(argv)}' for argv in runs]
    yield Code("Before each check, make that step's changes in port/", "\n".join(commands), "bash")
