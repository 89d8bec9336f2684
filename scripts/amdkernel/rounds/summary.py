"""A round in words. The terminal, summary.md and the reports all show these same facts."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from amdkernel.harness.results import RIGHT, WRONG
from amdkernel.report.blocks import Block, Code, Pairs
from amdkernel.rounds import decide
from amdkernel.rounds.record import FILES, Round


def facts(rounds: Sequence[Round]) -> list[tuple[str, str]]:
    """Labelled lines about the last of the rounds."""
    *earlier, last = rounds
    rows = [("Change", last.note), ("Checked", _checked(last)), ("Timing", _timing(last))]
    rows += [("Slower", text) for text in _slower_shapes(rounds)]
    rows += [("Note", note) for note in last.notes]
    rows.append(("Unchecked", "; ".join(last.not_checked)))
    if last.files:
        rows.append(
            ("Files", f"{len(last.files)} saved in {FILES}/. There: {shlex.join(last.build_arguments)}")
        )
    if last.compiled:
        rows += [("Compiled", last.compiled.summary), *(("Warning", text) for text in last.compiled.warnings)]
    if earlier and earlier[-1].setting.task_sha256 != last.setting.task_sha256:
        rows.append(("Warning", f"The task changed after round {earlier[-1].number}. Tell the user why."))
    twins = [one for one in decide.comparable(rounds)[:-1] if one.kernel_sha256 == last.kernel_sha256]
    if twins:
        rows.append(("Warning", f"The kernel is the same as in round {twins[-1].number}."))
    rows.append(("Best", standing(rounds)))
    if last.next:
        rows += [("Next", f"{last.next.action}. {last.next.reason}"), ("Read", ", ".join(last.next.read))]
    return [(label, text) for label, text in rows if text]


def standing(rounds: Sequence[Round]) -> str:
    leader, goal = decide.best(rounds), rounds[-1].goal
    if not leader:
        return f"No kernel has been found right yet. The goal is {goal:g}x."
    if not leader.timing:
        return f"Round {leader.number}, chosen untimed. Whether it meets the goal of {goal:g}x is unknown."
    met = "met" if decide.meets_goal(leader, goal) else "not met"
    speed = (
        f"{leader.timing.speedup.value:.2f}x over {leader.timing.baseline_name} on {leader.setting.device}"
    )
    return f"Round {leader.number}, at {speed}. The goal of {goal:g}x is {met}."


def title(one: Round) -> str:
    return f"Round {one.number}: {one.outcome}"


def as_text(rounds: Sequence[Round]) -> str:
    reason = [f"  {line}" for line in rounds[-1].reason.splitlines()]
    return "\n".join(
        [title(rounds[-1]), *reason, *(f"{label + ':':<10} {text}" for label, text in facts(rounds))]
    )


def blocks(rounds: Sequence[Round]) -> list[Block]:
    reason = rounds[-1].reason
    return [*([Code("", reason)] if reason else []), Pairs(facts(rounds))]


def _checked(one: Round) -> str:
    via = f", through `{one.via}`" if one.via else ""
    return one.where + via if one.verdict in (RIGHT, WRONG) else "no"


def _slower_shapes(rounds: Sequence[Round]) -> list[str]:
    """A gain in the weighted total can hide a loss at one shape, against the baseline or an earlier round."""
    *earlier, last = decide.comparable(rounds)
    if not last.timing or len(last.timing.shapes) < 2:
        return []
    texts = [f"than the baseline at {shapes}"] if (shapes := last.timing.slower_shapes()) else []
    leader = decide.best(earlier) if earlier else None
    if leader and leader.timing:
        pairs = zip(last.timing.shapes, leader.timing.shapes, strict=False)
        lost = [
            f"{now.case} ({now.speedup.value:.2f}x, from {then.speedup.value:.2f}x)"
            for now, then in pairs
            if now.speedup.high < then.speedup.low
        ]
        texts += [f"than round {leader.number} at {'; '.join(lost)}"] if lost else []
    return texts


def _timing(one: Round) -> str:
    if not one.timing:
        return f"not measured: {one.not_measured}"
    timing, rates = one.timing, one.timing.throughput
    share = f", {rates.roofline_share:.0%} of the {rates.bound} roofline" if rates.roofline_share else ""
    how = ", by graph replay" if timing.method == "graph" else ""
    times = f"{timing.kernel.median_ms:.4g} ms against {timing.baseline.median_ms:.4g} ms"
    return f"{timing.speedup} over {timing.baseline_name}; {times} at {timing.case}{how}{share}"
