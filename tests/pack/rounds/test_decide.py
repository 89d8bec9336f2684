"""The best round and the next step, from records."""

import re

import pytest

from amdkernel.harness.results import ShapeTiming, Speedup
from amdkernel.rounds import decide, lessons, summary
from rounds.made_up import history

RETRY, CHANGE = ["retry"], ["change-approach"]


@pytest.mark.parametrize(
    ("results", "actions"),
    [
        (["wrong"] * 9, (RETRY * 2 + CHANGE) * 2 + RETRY * 2 + ["stop"]),
        ([0.9, "wrong", 0.8, 0.905], RETRY * 3 + CHANGE),
        ([0.9, "wrong", "wrong", 1.0, "wrong"], RETRY * 5),
        ([1.105, 1.12], ["retry", "stop"]),
        ([1.2, "wrong"], ["stop", "stop"]),
        (["wrong", "could-not-run", "wrong", "wrong"], RETRY * 3 + CHANGE),
        ([["spills"], []], ["retry", "measure"]),
        ([["spills"]] * 4, RETRY * 3 + ["measure"]),
    ],
    ids=[
        "never-right",
        "plateau",
        "progress-resets",
        "noise",
        "met",
        "no-verdict",
        "no-gpu",
        "warning-stays",
    ],
)
def test_next_steps(results, actions):
    assert [one.next.action for one in history(*results)] == actions


def test_a_goal_beyond_the_roofline_stops_after_three_attempts():
    assert [one.next.action for one in history(1.0, 1.0, 1.0, share=0.95)] == ["retry", "retry", "stop"]
    assert history(1.0, 1.0, 1.0, share=0.75)[-1].next.action == "retry"
    assert history(1.0, 1.0, 1.0, share=0.75, goal=1.5)[-1].next.action == "stop"


def test_resubmitting_one_kernel_is_one_attempt():
    rounds = history("wrong", "wrong", "wrong")
    for one in rounds:
        one.kernel_sha256 = "same"
    assert decide.next_step(rounds).action == "retry"
    assert "same as in round 2" in summary.as_text(rounds)


def test_the_best_is_the_fastest_right_round_in_the_current_setting():
    rounds = history(0.9, 1.05, "wrong", 1.0)
    assert decide.best(rounds).number == 2
    rounds[-1].setting.task_sha256 = "loosened"
    assert decide.best(rounds).number == 4
    assert "The task changed after round 3" in summary.as_text(rounds)


def test_an_untimed_round_never_meets_a_goal():
    assert "is unknown" in summary.standing(history([], goal=0.5))


@pytest.mark.parametrize(
    ("results", "taught"),
    [
        (["wrong", 1.0], ["Fixed a tail failure: second"]),
        ([1.0, 1.2], ["From 1.00x to 1.20x: second"]),
        ([1.0, 0.5], ["From 1.00x to 0.50x: second"]),
        ([1.0, 1.01], []),
        ([1.0, "wrong"], []),
    ],
)
def test_a_note_becomes_a_lesson_when_the_records_bear_it_out(results, taught):
    assert lessons.taught_by(history(*results, notes=["first", "second"])) == taught


def test_the_loops_reference_names_every_action(repo):
    source = (repo / "scripts/amdkernel/rounds/decide.py").read_text()
    page = (repo / "references/toolchain/verification-loop.md").read_text()
    actions = set(re.findall(r'Step\(\s*"([\w-]+)"', source))
    assert len(actions) == 4
    assert all(f"| `{action}` |" in page for action in actions)


def test_a_shape_that_got_slower_is_named_though_the_total_improved():
    rounds = history(1.05, 1.3)
    for one, speedups in zip(rounds, [(1.0, 1.2, 1.0), (1.6, 1.1, 0.8)], strict=True):
        total = one.timing
        total.shapes = [
            ShapeTiming(
                name, 1, total.kernel, total.baseline, Speedup(x, x * 0.99, x * 1.01), total.throughput
            )
            for name, x in zip(("decode", "mixed", "prefill"), speedups, strict=True)
        ]
    assert [text for label, text in summary.facts(rounds) if label == "Slower"] == [
        "than the baseline at prefill (0.80x)",
        "than round 1 at mixed (1.10x, from 1.20x); prefill (0.80x, from 1.00x)",
    ]
    assert "slower than the baseline at prefill" in decide.next_step(rounds).reason
