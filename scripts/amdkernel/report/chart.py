"""The rounds against the baseline, as SVG and as text. Rounds with no time are marked below the axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from amdkernel.harness.results import RIGHT, WRONG
from amdkernel.report.blocks import Code, Figure, Text
from amdkernel.rounds import decide, summary
from amdkernel.rounds.record import Round

_NOTHING_TIMED = "No round was timed, so there is no speed-up to draw."

_WIDTH, _LEFT, _RIGHT, _TOP, _PLOT_HEIGHT, _FOOT = 860, 50, 100, 22, 230, 62
_NARROWEST_SLOT, _WIDEST_BAR, _LINE_HEIGHT = 64, 56, 14
_TEXT_BAR_WIDTH = 40


def figure(rounds: Sequence[Round], anchor: str) -> Figure:
    is_timed = any(one.timing for one in rounds)
    return Figure(_svg(rounds, anchor), Code("", _text_bars(rounds)) if is_timed else Text(_NOTHING_TIMED))


def _text_bars(rounds: Sequence[Round]) -> str:
    current, goal = decide.comparable(rounds), rounds[-1].goal
    bars: list[tuple[str, float, str]] = [("baseline", 1, "1.00x"), ("goal", goal, f"{goal:.2f}x")]
    for one in rounds:
        value = one.timing.speedup.value if one.timing and one in current else 0
        bars.append(
            (f"round {one.number}", value, one.outcome + ("" if one in current else ", in another setting"))
        )
    scale = _TEXT_BAR_WIDTH / max(value for _, value, _ in bars)
    return "\n".join(
        f"{name:<9} {'#' * round(value * scale):<{_TEXT_BAR_WIDTH}} {text}" for name, value, text in bars
    )


def _svg(rounds: Sequence[Round], anchor: str) -> str:
    current, leader, goal = decide.comparable(rounds), decide.best(rounds), rounds[-1].goal
    timed = {one.number: one.timing.speedup for one in current if one.timing}
    step = _tick_step(highest := max([1, goal, *(speedup.high for speedup in timed.values())]))
    ticks = math.ceil(highest / step)
    floor = _TOP + (_PLOT_HEIGHT if timed else 0)
    slot = max((_WIDTH - _LEFT - _RIGHT) / len(rounds), _NARROWEST_SLOT)
    right = _LEFT + slot * len(rounds)

    def y(value: float) -> float:
        return round(floor - value / (ticks * step) * _PLOT_HEIGHT, 1)

    def rule(value: float, style: str) -> str:
        return f'<path class="{style}" d="M{_LEFT} {y(value)}H{right:.0f}"/>'

    parts = []
    if timed:
        for tick in (index * step for index in range(ticks + 1)):
            parts += [rule(tick, "grid"), _text(_LEFT - 8, y(tick) + 4, f"{tick:g}x", "end")]
        parts += [rule(1, "baseline"), rule(goal, "goal"), _text(right + 8, y(1) + 4, "baseline", "start")]
        apart = min(y(goal), y(1) - _LINE_HEIGHT) if goal >= 1 else max(y(goal), y(1) + _LINE_HEIGHT)
        parts.append(_text(right + 8, apart + 4, f"goal {goal:g}x", "start goal"))
    else:
        parts.append(_text(_LEFT, _TOP - 6, _NOTHING_TIMED, "start"))
    for index, one in enumerate(rounds):
        x, half = round(_LEFT + slot * (index + 0.5), 1), min(slot * 0.6, _WIDEST_BAR) / 2
        parts.append(f'<a href="#{anchor}-{one.number}"><title>{escape(summary.title(one))}</title>')
        if speedup := timed.get(one.number):
            box = f'x="{x - half:.1f}" y="{y(speedup.value)}" width="{2 * half:.1f}"'
            style = "best" if one is leader else "bar"
            parts.append(f'<rect class="{style}" {box} height="{floor - y(speedup.value):.1f}"/>')
            parts.append(f'<path class="interval" d="M{x} {y(speedup.low)}V{y(speedup.high)}"/>')
            parts.append(_text(x, y(speedup.high) - 6, f"{speedup.value:.2f}x", "value"))
        first, second, style = _status(one, one in current, one is leader)
        parts += [_text(x, floor + 18, str(one.number), "value"), _text(x, floor + 36, first, style)]
        parts += [_text(x, floor + 36 + _LINE_HEIGHT, second, style), "</a>"]
    width, height = round(right + _RIGHT), floor + _FOOT
    size = f'viewBox="0 0 {width} {height}" style="min-width:{_NARROWEST_SLOT * (len(rounds) + 1)}px"'
    return (
        f'<svg {size} role="img" aria-label="Speed-up of each round over the baseline">{"".join(parts)}</svg>'
    )


def _status(one: Round, is_current: bool, is_best: bool) -> tuple[str, str, str]:
    if one.verdict == WRONG:
        return "\N{MULTIPLICATION X} wrong", one.failure or "", "wrong"
    if one.verdict != RIGHT:
        return "could not", "run", ""
    if not one.timing:
        return "\N{CHECK MARK} right", "not timed", "right"
    return (
        ("\N{CHECK MARK} right", "best" if is_best else "", "right")
        if is_current
        else ("other", "setting", "")
    )


def _tick_step(highest: float) -> float:
    power = 10.0 ** math.floor(math.log10(highest / 5))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if highest / (power * factor) <= 6)


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}">{escape(text)}</text>'
