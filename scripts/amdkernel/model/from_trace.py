"""Tasks for a trace's top operators."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from amdkernel.model import task_file
from amdkernel.model.operator_calls import Signature, rebuild
from amdkernel.model.record import ExtractedTask
from amdkernel.model.shapes import Shape
from amdkernel.model.task_file import MOST_SHAPES, Draft, UnusableError
from amdkernel.traces import costs, origins, report
from amdkernel.traces.calls import Call
from amdkernel.traces.events import Operator
from amdkernel.traces.ranking import Profile, RankedOperator

_SMALL_MICROSECONDS = 20
_BACK_END = re.compile(r"aten::(?:_(?!to_copy)|native_|cudnn_|miopen_|mkldnn_|thnn_|slow_)")


def extract(profile: Profile, top: int, only: str = "") -> list[ExtractedTask]:
    floats = Counter(
        tensor.dtype
        for call in profile.calls
        if call.operator
        for tensor in costs.tensors(call.operator.arguments)
        if "float" in tensor.dtype and tensor.sizes
    )
    usual_dtype = max(floats, key=floats.__getitem__, default="float32")
    tasks: list[ExtractedTask] = []
    for group in profile.by_operator(only)[:top]:
        ranked = profile.rank(group)
        try:
            task = _task(profile, ranked, group, usual_dtype)
        except UnusableError as error:
            task = ExtractedTask(_folder_name(ranked.name), ranked.name, "", summary=f"No task: {error}.")
        while any(task.name.lower() == other.name.lower() for other in tasks):
            task.name += "_"
        task.notes.insert(0, report.prospects(ranked))
        tasks.append(task)
    return tasks


def _task(profile: Profile, ranked: RankedOperator, group: Sequence[Call], usual_dtype: str) -> ExtractedTask:
    if ranked.origin == origins.INDUCTOR:
        raise UnusableError(
            "Inductor wrote this kernel, and a trace does not say what it computes. Extract its module with "
            "--model and --module, and judge rounds with --baseline compile"
        )
    name, signature, by_shape = _main_signature(group, usual_dtype)
    ordered = sorted(by_shape.items(), key=lambda item: -_microseconds(item[1]))[:MOST_SHAPES]
    covered = [call for _, calls in ordered for call in calls]
    share = _microseconds(covered) / (_microseconds(group) or 1)
    weighted = [(shape, len({_public(call) for call in calls})) for shape, calls in ordered]
    count = sum(calls for _, calls in weighted)
    summary = f"{len(weighted)} shape(s), {count} calls, {_microseconds(covered) / 1e3:.3f} ms"
    extras, notes = list(signature.extras), list(signature.notes)
    if share < 0.995:
        notes.append(
            f"The task covers {share:.0%} of this operator's time. The other calls have other dtypes or "
            "options, or rare shapes."
        )
    if covered[0].kernels and _microseconds(covered) / count < _SMALL_MICROSECONDS:
        extras.append('TIMING = "graph"  # its calls are short, and serving replays them from a graph')
    draft = Draft(
        f"{name} as it ran on {profile.device}, from {profile.path.name}: {summary}.",
        list(signature.inputs),
        weighted,
        signature.reference,
        f"{name} ({ranked.library})" if ranked.library else name,
        signature.baseline,
        extras,
    )
    text = task_file.write(draft, run=signature.has_reference)
    return ExtractedTask(_folder_name(name), ranked.name, text, signature.has_reference, summary, notes)


def _main_signature(group: Sequence[Call], dtype: str) -> tuple[str, Signature, dict[Shape, list[Call]]]:
    """A kernel has one signature, so the task takes the one with the most time."""
    rebuilt = cache(rebuild)
    found: dict[tuple[str, Signature], dict[Shape, list[Call]]] = defaultdict(lambda: defaultdict(list))
    problem = UnusableError(
        "no operator launched this kernel, so it has no shapes. Extract its module with --model and --module"
    )
    for call in group:
        if operator := _public(call):
            try:
                name, arguments = costs.as_public_attention(operator.name, operator.arguments)
                signature, shape = rebuilt(name, arguments, dtype)
                found[name, signature][shape].append(call)
            except UnusableError as error:
                problem = error
    if not found:
        raise problem
    key = max(found, key=lambda key: sum(map(_microseconds, found[key].values())))
    return (*key, found[key])


def _public(call: Call) -> Operator | None:
    """The operator that the model called, when the one that launched the kernel belongs to one back end."""
    operator = call.operator
    while operator and operator.parent and operator.parent.name.startswith("aten::"):
        is_conversion = operator.name == "aten::copy_" and operator.parent.name in (
            "aten::_to_copy",
            "aten::clone",
        )
        if not (is_conversion or _BACK_END.match(operator.name)):
            break
        operator = operator.parent
    return operator


def _microseconds(calls: Sequence[Call]) -> float:
    return sum(call.microseconds for call in calls)


def _folder_name(operator: str) -> str:
    return re.sub(r"\W+", "_", operator.removeprefix("aten::"), flags=re.ASCII).strip("_")[:80] or "operator"
