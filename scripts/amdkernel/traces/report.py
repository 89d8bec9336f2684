"""A trace's summary as text."""

from __future__ import annotations

from amdkernel.hardware import dtype_key
from amdkernel.traces import origins
from amdkernel.traces.chains import Chain
from amdkernel.traces.ranking import RankedOperator, Shape, Summary

_SHAPES_SHOWN, _CHAINS_SHOWN, _NAME_WIDTH = 3, 5, 90


def render(summary: Summary) -> str:
    timeline = summary.timeline
    idle = f"{timeline.idle_ms:.2f} ms idle ({timeline.idle_ms / (timeline.total_ms or 1):.1%})"
    lines = [
        f"{summary.trace.name}: a PyTorch trace from {summary.device}",
        f"{timeline.total_ms:.2f} ms in all: {timeline.busy_ms:.2f} ms busy, {idle}",
    ]
    if timeline.exposed_communication_ms > 0.01 * timeline.total_ms:
        lines.append(f"For {timeline.exposed_communication_ms:.2f} ms only communication between GPUs ran.")
    lines.append(f"\nThe top {len(summary.operators)} of {summary.operator_count} operators:")
    for place, operator in enumerate(summary.operators, start=1):
        lines += _operator(place, operator)
    lines += chain_lines(summary.chains)
    lines.append("")
    if summary.roofline_source:
        lines.append(f"The roofline is {summary.roofline_source}.")
    lines += [f"Note: {note}" for note in summary.notes]
    lines.append("Next: extract_task.py, of the model-speedup skill, writes a task for each top operator.")
    return "\n".join(lines)


def author(operator: RankedOperator) -> str:
    names = {origins.LIBRARY: f"library: {operator.library}", origins.INDUCTOR: "Inductor"}
    return names.get(operator.origin, "user's: no known library")


def prospects(operator: RankedOperator) -> str:
    roofline = operator.roofline
    text = f"The model gains at most {operator.best_speedup:.3f}x"
    if operator.best_speedup_if_never_idle > operator.best_speedup + 0.01:
        text += f" ({operator.best_speedup_if_never_idle:.3f}x if it is never idle)"
    if not roofline:
        return f"{text}."
    position = f"{roofline.share:.0%} of the {roofline.bound} roofline"
    if not roofline.is_reached:
        return f"{text}. It runs at {position}, and reaching that gains {roofline.speedup:.3f}x."
    way_out = "only fusing it with its neighbours" if roofline.bound == "memory" else "only lower precision"
    return f"{text}. Already at the roofline ({position}): {way_out} can gain much, not a rewrite."


def chain_lines(chains: list[Chain]) -> list[str]:
    lines = (
        ["\nChains worth fusing (neighbours in time; confirm each in the model's code):"] if chains else []
    )
    for chain in chains[:_CHAINS_SHOWN]:
        where = f" in {', '.join(chain.modules[:3])}" if chain.modules else ""
        lines += [
            f"  {chain.time_ms:.3f} ms ({chain.share:.1%}), {chain.occurrences} times{where}. "
            f"As one kernel, the model gains about {chain.fused_speedup:.3f}x.",
            "      " + " > ".join(name.removeprefix("aten::") for name in chain.operators),
        ]
    return lines


def _operator(place: int, operator: RankedOperator) -> list[str]:
    time = f"{operator.time_ms:.3f} ms ({operator.share:.1%}), {operator.calls} calls"
    lines = [f"{place:2}. {_cut(operator.name)}: {time} [{author(operator)}]", f"    {prospects(operator)}"]
    lines += [f"    {shape.calls:5} x {_shape(shape)}" for shape in operator.shapes[:_SHAPES_SHOWN]]
    if len(operator.shapes) > _SHAPES_SHOWN:
        lines.append(f"          and {len(operator.shapes) - _SHAPES_SHOWN} more shapes, which --json lists")
    kernel = origins.short_name(operator.kernels[0].name) if operator.kernels else operator.name
    if kernel != operator.name:
        others = f" and {len(operator.kernels) - 1} more" if len(operator.kernels) > 1 else ""
        lines.append(f"    Kernel: {_cut(kernel)}{others}")
    return lines


def _shape(shape: Shape) -> str:
    described = (
        f"{dtype_key(dtype)}{list(sizes)}" for dtype, sizes in zip(shape.dtypes, shape.sizes, strict=True)
    )
    return f"{', '.join(described)}: {shape.time_ms:.3f} ms"


def _cut(name: str) -> str:
    printable = "".join(character if character.isprintable() else "?" for character in name)
    return printable if len(name) <= _NAME_WIDTH else f"{printable[: _NAME_WIDTH - 3]}..."
