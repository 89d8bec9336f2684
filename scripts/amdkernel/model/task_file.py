"""Write a task file from a draft, and run it to be sure that it works."""

from __future__ import annotations

import keyword
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from amdkernel.harness.tensors import as_outputs, is_float
from amdkernel.model import shapes
from amdkernel.model.shapes import Shape

MOST_SHAPES = 8
_MOST_CPU_ELEMENTS = 1 << 26
_RESERVED = {"torch", "math", "shape", "dtype", "device", "self", "input", "reference", "baseline", "flops"}

_HELPER = '''\
def _tensor(shape, name, dtype, device, draw):
    """Random values in the model's memory layout."""
    sizes, strides = shape[name], shape.get(f"{name}_strides")
    if strides is None:
        return draw(sizes, device=device).to(dtype)
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides))
    return draw((max(span, 0),), device=device).to(dtype).as_strided(sizes, strides)


def _normal(scale=1.0):
    return lambda sizes, device: torch.randn(sizes, device=device) * scale


def _positive():
    return lambda sizes, device: torch.rand(sizes, device=device) + 0.5


def _integers(low, high):
    return lambda sizes, device: torch.randint(low, high, sizes, device=device)
'''


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    draw: str  # a call of one of the helpers above

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype


@dataclass
class Draft:
    description: str
    inputs: list[Input]
    shapes: list[tuple[Shape, int]]  # with their calls, most costly first
    reference: str  # the function's body
    baseline_name: str
    baseline: str = ""  # its body, when the reference is not the production code itself
    extras: list[str] = field(default_factory=list)  # more top-level definitions
    fixed_sizes: set[int] = field(default_factory=set)

    @property
    def dtype(self) -> str:
        """The narrowest one that arithmetic is done in."""
        floats = [each.dtype for each in self.inputs if each.is_float] or [self.inputs[0].dtype]
        return min(floats, key=lambda name: getattr(torch, name).itemsize)


class UnusableError(Exception):
    """No task can be written. The message says why."""


def write(draft: Draft, run: bool = True) -> str:
    """The file's text. With `run`, its reference has given finite outputs on the CPU for its small shapes."""
    positive = [replace(each, draw="_positive()") if each.is_float else each for each in draft.inputs]
    problem = ""
    for attempt in (draft, replace(draft, inputs=positive)):  # rsqrt and log need the second
        families, problem = [], ""
        for shape, _ in draft.shapes[:MOST_SHAPES]:
            for family in shapes.smaller(shape, draft.fixed_sizes):
                if not (failure := _trial(attempt, family[0]) if run else ""):
                    families.append([each for each in family if not run or not _trial(attempt, each)])
                    break
                problem = problem or failure
        if families:
            listed = list(dict.fromkeys(family[0] for family in families))[:3]
            declared = _with_mutations(attempt, listed[0]) if run else attempt
            return _render(declared, listed, families[0][1:])
    raise UnusableError(f"its reference does not run on the CPU: {problem}")


def identifiers(names: Iterable[str]) -> list[str]:
    """Distinct parameter names that resemble `names`."""
    chosen: list[str] = []
    for name in names:
        plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        plain = "x" if plain in ("self", "input", "") else f"x_{plain}" if plain[0].isdigit() else plain
        while plain in chosen or plain in _RESERVED or keyword.iskeyword(plain):
            plain += "_"
        chosen.append(plain)
    return chosen


def _trial(draft: Draft, shape: Shape) -> str:
    """What went wrong, or nothing."""
    if shapes.elements(shape) > _MOST_CPU_ELEMENTS:
        return "its inputs are too large"
    try:
        reference, inputs = _load(draft, shape)
        outputs = as_outputs(reference(*inputs))
    except Exception as error:
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
    if not all(isinstance(output, torch.Tensor) for output in outputs):
        return "it returns something other than tensors"
    return "" if all(each.float().isfinite().all() for each in outputs if is_float(each)) else "it gives NaN"


def _with_mutations(draft: Draft, shape: Shape) -> Draft:
    """An operator may write inputs that its name does not give away, as batch_norm does its statistics."""
    if any(extra.startswith(("MUTATES", "IN_PLACE")) for extra in draft.extras):
        return draft
    reference, inputs = _load(draft, shape)
    before = [each.to(torch.float64, copy=True) for each in inputs]
    reference(*inputs)
    written = [at for at, each in enumerate(inputs) if not torch.equal(each.double(), before[at])]
    return replace(draft, extras=[f"MUTATES = {written}", *draft.extras]) if written else draft


def _load(draft: Draft, shape: Shape) -> tuple[Any, Sequence[Any]]:
    """The task's reference, and its inputs on the CPU."""
    names: dict[str, Any] = {}
    exec(_render(draft, [shape], []), names)
    return names["reference"], names["make_inputs"](names["SHAPES"][0], names["DTYPES"][0], "cpu")


def _render(draft: Draft, listed: Sequence[Shape], unseen: Sequence[Shape]) -> str:
    def rows(items: Iterable[str]) -> str:
        return "[\n" + "".join(f"    {item},\n" for item in items) + "]"

    def literal(shape: Shape) -> str:
        entries = {}
        for each, layout in zip(draft.inputs, shape, strict=True):
            entries[each.name] = layout.sizes
            if layout.strides and not layout.is_contiguous:
                entries[f"{each.name}_strides"] = layout.strides
        return repr(entries).replace("'", '"')

    def function(name: str, comment: str, body: str) -> str:
        parameters = ", ".join(each.name for each in draft.inputs)
        return f'def {name}({parameters}):\n    """{comment}"""\n{textwrap.indent(body, "    ")}\n'

    def making(each: Input) -> str:
        dtype = "dtype" if each.dtype == draft.dtype else f"torch.{each.dtype}"
        return f'        _tensor(shape, "{each.name}", {dtype}, device, {each.draw}),\n'

    made = "".join(map(making, draft.inputs))
    description = re.sub(r'[\\"]|[^ -~]', "?", draft.description)
    head = f'''"""{textwrap.fill(description, 107)}

A kernel's `run` takes the inputs of `reference`, in that order. A shape gives each input's sizes, and its
strides where it is not contiguous.
"""

import torch

# What the model runs, each shape with its number of calls. These are verified and timed on a GPU.
BENCH_SHAPES = {rows(f"({literal(shape)}, {calls})" for shape, calls in draft.shapes[:MOST_SHAPES])}
# The same layouts at sizes that a CPU can verify.
SHAPES = {rows(map(literal, listed))}
OTHER_SHAPES = {rows(map(literal, unseen))}
DTYPES = [torch.{draft.dtype}]
BASELINE_NAME = {draft.baseline_name!r}
'''
    constants = [extra for extra in draft.extras if not extra.startswith("def ")]
    comment = "Plain PyTorch, which runs in float64 to judge a kernel."
    parts = [
        head + "".join(f"{constant}\n" for constant in constants),
        f"def make_inputs(shape, dtype, device):\n    return (\n{made}    )\n",
        function("reference", comment, draft.reference),
        function("baseline", "What the model runs today.", draft.baseline or _calls_reference(draft)),
        *(f"{extra}\n" for extra in draft.extras if extra.startswith("def ")),
        "def unseen_shapes(rng):\n    return rng.sample(OTHER_SHAPES, min(2, len(OTHER_SHAPES)))\n",
        *(f"{helper.strip()}\n" for helper in _HELPER.split("\n\n\n") if _is_used(helper, made)),
    ]
    return "\n\n".join(parts)


def _calls_reference(draft: Draft) -> str:
    return f"return reference({', '.join(each.name for each in draft.inputs)})"


def _is_used(helper: str, code: str) -> bool:
    return helper.removeprefix("def ").partition("(")[0] + "(" in code
