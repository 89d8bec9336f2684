"""Which round is best, and what to do next. Both follow from the records alone."""

from __future__ import annotations

from collections.abc import Sequence

from amdkernel.harness.results import COULD_NOT_RUN, RIGHT, WRONG
from amdkernel.rounds.record import Round, Step

ATTEMPTS = 3  # at one approach
APPROACHES = 3
# Shares of a data sheet's peak that only the best kernels pass; see references/hardware/mi300x.md.
_NEAR_THE_ROOFLINE = {"memory": 0.7, "compute": 0.5}

_LOOP = "references/toolchain/verification-loop.md"
_MISTAKES = "references/optimization/common-mistakes.md"
_DEBUGGING = "references/toolchain/debugging.md"
_FORMATS = "references/hardware/number-formats.md"
_PROFILING = "references/toolchain/profiling-decision-tree.md"
_BEST_KNOWN = "references/optimization/best-known.md"
_FOR_FAILURE = {"precision": _FORMATS, "nan": _FORMATS, "crash": _DEBUGGING, "hang": _DEBUGGING}
_FOR_BOUND = {
    "memory": "references/optimization/memory-bound.md",
    "compute": "references/optimization/compute-bound.md",
}


def comparable(rounds: Sequence[Round]) -> list[Round]:
    """Those that ran in the same setting as the last."""
    return [one for one in rounds if one.setting == rounds[-1].setting]


def best(rounds: Sequence[Round]) -> Round | None:
    """The fastest right round; when none was timed, the latest with the fewest compiler warnings."""
    right = [one for one in comparable(rounds) if one.verdict == RIGHT]
    speedups = {one.number: one.timing.speedup.value for one in right if one.timing}
    return max(
        right, key=lambda one: (speedups.get(one.number, 0), -_warnings(one), one.number), default=None
    )


def meets_goal(one: Round | None, goal: float) -> bool:
    """The whole interval must clear it, so that noise cannot."""
    return bool(one and one.timing and one.timing.speedup.low >= goal)


def next_step(rounds: Sequence[Round]) -> Step:
    last, leader = rounds[-1], best(rounds)
    if leader and meets_goal(leader, last.goal):
        slower = leader.timing.slower_shapes() if leader.timing else ""
        caveat = f" It is slower than the baseline at {slower}: keep the baseline there." if slower else ""
        return Step(
            "stop", f"Round {leader.number} meets the goal of {last.goal:g}x. Use its kernel.{caveat}"
        )
    if last.verdict == COULD_NOT_RUN:
        if last.compiled and last.compiled.ok:
            return Step(
                "measure", "It compiles, but its results are UNCHECKED. Run this round on an AMD GPU."
            )
        return Step("retry", "Remove the obstacle above, or run this round on an AMD GPU.", [_LOOP])
    setbacks = _setbacks(comparable(rounds))
    if last.verdict == RIGHT and not last.timing:
        return _without_timing(last, setbacks)
    if leader and len(comparable(rounds)) >= ATTEMPTS and _goal_is_past_the_roofline(leader, last.goal):
        reason = (
            f"Round {leader.number} is near the roofline, and the goal is beyond it. Only less work can help"
        )
        return Step("stop", f"{reason}: fuse with a neighbour, or use a narrower dtype.", [_BEST_KNOWN])
    if setbacks >= ATTEMPTS * APPROACHES:
        result = f"round {leader.number} is the best" if leader else "no kernel was right"
        return Step(
            "stop", f"{setbacks} attempts brought no progress. Report that {result}, and what was tried."
        )
    if setbacks and setbacks % ATTEMPTS == 0:
        start = f"round {leader.number}" if leader else "a template or a recipe"
        reason = f"{setbacks} attempts brought no progress. Go back to {start}, and change the algorithm"
        return Step(
            "change-approach", f"{reason}, the tiling or the back end.", [*_reading(last), _BEST_KNOWN]
        )
    attempt = (
        f" The next is attempt {setbacks % ATTEMPTS + 1} of {ATTEMPTS} at this approach." if setbacks else ""
    )
    if last.verdict == WRONG:
        return Step("retry", f"Fix the failure before any tuning.{attempt}", _reading(last))
    unsure = last.timing and last.timing.speedup.value >= last.goal
    gap = "within the noise of" if unsure else "short of"
    start = f"round {leader.number}" if leader else "it"
    reason = f"Right, but {gap} the goal of {last.goal:g}x. Profile {start}, and change one thing.{attempt}"
    return Step("retry", reason, _reading(last))


def is_progress(one: Round, leader: Round | None) -> bool:
    """A gain in speed counts only when the two intervals do not overlap."""
    if one.verdict != RIGHT or not leader:
        return one.verdict == RIGHT
    if one.timing:
        return not leader.timing or one.timing.speedup.low > leader.timing.speedup.high
    return not leader.timing and _warnings(one) < _warnings(leader)


def _without_timing(last: Round, setbacks: int) -> Step:
    if last.mode == "gpu":
        return Step("retry", "It is right, but has no time. Remove the obstacle above.", [_LOOP])
    if last.compiled and last.compiled.warnings and setbacks < ATTEMPTS:
        reason = "Its logic is right. Remove the compiler's warnings, which needs no GPU."
        return Step("retry", reason, last.compiled.references)
    return Step(
        "measure",
        "Nothing more can be learnt without a GPU. Run the same command on one, or add --via. Until then, "
        "report the kernel as checked on the CPU, and claim no speed-up.",
    )


def _setbacks(rounds: Sequence[Round]) -> int:
    """Different kernels tried since the last progress."""
    leader, tried = None, set[str]()
    for one in rounds:
        if is_progress(one, leader):
            leader, tried = one, set()
        elif one.verdict != COULD_NOT_RUN and not (leader and one.kernel_sha256 == leader.kernel_sha256):
            tried.add(one.kernel_sha256)
    return len(tried)


def _goal_is_past_the_roofline(leader: Round, goal: float) -> bool:
    if not leader.timing:
        return False
    share, bound = leader.timing.throughput.roofline_share or 0, leader.timing.throughput.bound or ""
    return share >= _NEAR_THE_ROOFLINE.get(bound, 1) and share * goal / leader.timing.speedup.value > 1


def _reading(last: Round) -> list[str]:
    from_compiler = last.compiled.references if last.compiled else []
    if not last.timing:
        return [_LOOP, *(from_compiler or [_FOR_FAILURE.get(last.failure or "", _MISTAKES)])]
    by_bound = [_FOR_BOUND[bound]] if (bound := last.timing.throughput.bound) in _FOR_BOUND and bound else []
    return list(dict.fromkeys([_PROFILING, *by_bound, *from_compiler]))


def _warnings(one: Round) -> int:
    return len(one.compiled.warnings) if one.compiled else 0
