"""A task for a module or a function of a live model. Its code is traced into plain PyTorch operators."""

from __future__ import annotations

import fnmatch
import importlib
import inspect
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import keystr, tree_flatten, tree_flatten_with_path, tree_unflatten

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.tensors import as_outputs, name_of, only_tensors
from amdkernel.model import task_file
from amdkernel.model.live import LiveModel, machine_for
from amdkernel.model.record import ExtractedTask
from amdkernel.model.shapes import Layout, Shape, elements
from amdkernel.model.task_file import MOST_SHAPES, Draft, Input, UnusableError

_SETTINGS = (bool, int, float, str, type(None))
_PRODUCT = re.compile(r"\baten\.(?:linear|matmul|einsum|(?:add|b|baddb)?mm|conv\w*)\b")
_ATTENTION = re.compile(r"\baten\.\w*attention")  # the counter ignores a causal mask, so it would overstate
_FLOPS = """def flops(shape):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        reference(*make_inputs(shape, DTYPES[0], "meta"))
    return counter.get_total_flops()"""


@dataclass(eq=False)
class _Sample:
    """The first call with its shapes and options."""

    names: list[str]
    tensors: list[Any]  # the arguments, then the module's parameters and buffers
    weights: int  # how many of them are the module's
    function: Callable[..., tuple[Any, ...]]  # of those tensors
    objects: list[str]  # the classes of arguments that are neither tensors nor plain values
    calls: int = 0

    @property
    def shape(self) -> Shape:
        return tuple(Layout(tuple(tensor.shape), tensor.stride()) for tensor in self.tensors)


def extract(path: Path, device: str | None, targets: list[str]) -> list[ExtractedTask]:
    with redirect_stdout(sys.stderr):
        live = LiveModel(path, machine_for(path, device))
        return [_extract(live, target) for target in targets]


def _extract(live: LiveModel, target: str) -> ExtractedTask:
    samples: dict[Any, _Sample] = {}
    with _watching(live.model, target, samples), live.blamed("running the model"):
        live.step()
    if not samples:
        raise CouldNotRunError(f"the model never calls {target}; name a function where it is looked up")
    name = re.sub(r"\W+", "_", target.rpartition(":")[2], flags=re.ASCII).strip("_") or "module"
    ordered = sorted(samples.values(), key=lambda sample: -sample.calls * elements(sample.shape))
    try:
        names = task_file.identifiers(ordered[0].names)
        body = _traced(ordered[0], names)
        fitting = [sample for sample in ordered if _agrees(body, names, sample, ordered[0])]
        if ordered[0] not in fitting:
            raise UnusableError("its traced code gives other results, as when it keeps state or is random")
        calls: Counter[Shape] = Counter()
        for sample in fitting:
            calls[sample.shape] += sample.calls
        weighted = list(calls.items())[:MOST_SHAPES]
        covered, total = sum(count for _, count in weighted), sum(sample.calls for sample in ordered)
        summary = f"{len(weighted)} shape(s), {covered} calls"
        weights = ordered[0].tensors[len(names) - ordered[0].weights :]
        draft = Draft(
            f"{target} as {live.path.name} calls it: {summary}.",
            [_input(*each) for each in zip(names, ordered[0].tensors, strict=True)],
            weighted,
            body,
            f"{name} in eager PyTorch",
            extras=[_FLOPS] if _PRODUCT.search(body) and not _ATTENTION.search(body) else [],
            fixed_sizes={size for weight in weights for size in weight.shape},
        )
        left_out = (
            f"{total - covered} of its {total} calls have other options or rare shapes, and are left out."
        )
        return ExtractedTask(
            name, target, task_file.write(draft), True, summary, [left_out] * (covered < total)
        )
    except UnusableError as error:
        advice = "Try a smaller part of it."
        if objects := ordered[0].objects:
            advice = (
                f"It takes a {objects[0]}, which a task cannot hold. Run the model without one, as with "
                "use_cache=False, or extract a smaller part."
            )
        return ExtractedTask(name, target, "", summary=f"No task: {error}. {advice}")


@contextmanager
def _watching(model: Any, target: str, samples: dict[Any, _Sample]) -> Iterator[None]:
    def watch(called: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        key, sample = _sample(called, args, kwargs)
        if key not in samples:
            count = len(sample.tensors) - sample.weights
            sample.tensors[:count] = map(_copy, sample.tensors[:count])
            samples[key] = sample
        samples[key].calls += 1

    with ExitStack() as stack:
        if ":" in target:
            owner, name, function = _find_function(target)

            def watched(*args: Any, **kwargs: Any) -> Any:
                watch(function, args, kwargs)
                return function(*args, **kwargs)

            stack.enter_context(mock.patch.object(owner, name, watched))
        else:
            for module in _find_modules(model, target):
                stack.enter_context(module.register_forward_pre_hook(watch, with_kwargs=True))
        yield


def _find_modules(model: Any, target: str) -> list[Any]:
    modules = dict(model.named_modules())
    found = [
        m for name, m in modules.items() if type(m).__name__ == target or fnmatch.fnmatchcase(name, target)
    ]
    if not found:
        classes = ", ".join(dict.fromkeys(type(module).__name__ for module in modules.values()))
        raise CouldNotRunError(f"the model has no module {target}. Its classes are: {classes}")
    return found


def _find_function(target: str) -> tuple[Any, str, Any]:
    module, _, name = target.partition(":")
    try:
        owner = importlib.import_module(module)
        return owner, name, getattr(owner, name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CouldNotRunError(f"cannot find the function {target}: {error}") from None


def _sample(called: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, _Sample]:
    """With a key that is equal for calls that need the same code and have the same shapes."""
    is_module = isinstance(called, torch.nn.Module)
    state = {**dict(called.named_parameters()), **dict(called.named_buffers())} if is_module else {}
    with_paths, structure = tree_flatten_with_path((args, kwargs))
    leaves = [leaf for _, leaf in with_paths]
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    try:
        positional = list(inspect.signature(called.forward if is_module else called).parameters)
    except ValueError:  # a built-in function
        positional = []
    names = [
        (positional[path[1].idx] if path[1].idx < len(positional) else "x") + keystr(path[2:])
        if path[0].idx == 0
        else keystr(path[1:])
        for path, _ in map(with_paths.__getitem__, places)
    ]
    constants = [None if at in places else leaf for at, leaf in enumerate(leaves)]

    def function(*tensors: Any) -> tuple[Any, ...]:
        given = dict(zip(places, tensors, strict=False))
        args, kwargs = tree_unflatten([given.get(at, leaf) for at, leaf in enumerate(constants)], structure)
        weights = dict(zip(state, tensors[len(places) :], strict=True))
        result = (
            torch.func.functional_call(called, weights, args, kwargs)
            if is_module
            else called(*args, **kwargs)
        )
        return tuple(only_tensors(tree_flatten(result)[0]))

    tensors = [*(leaves[at] for at in places), *(weight.detach() for weight in state.values())]
    objects = [type(leaf).__name__ for leaf in constants if hasattr(leaf, "__dict__")]
    sample = _Sample([*names, *state], tensors, len(state), function, objects)
    settings = [value for value in vars(called).values() if isinstance(value, float)] if is_module else []
    options = [leaf if isinstance(leaf, _SETTINGS) else type(leaf) for leaf in [*constants, *settings]]
    return (type(called), repr(options), sample.shape, tuple(tensor.dtype for tensor in tensors)), sample


def _traced(sample: _Sample, names: list[str]) -> str:
    """The body of a function of `names`. Sizes are read from the inputs, so it serves other shapes too."""
    if not sample.tensors:
        raise UnusableError("it takes no tensor")
    try:
        traced = make_fx(sample.function, tracing_mode="symbolic", pre_dispatch=True)(*sample.tensors)
    except Exception as error:
        raise UnusableError(f"it cannot be traced ({str(error).partition(chr(10))[0][:200]})") from None
    graph = torch.fx.Graph()
    copies = {}
    for node, name in zip(traced.graph.find_nodes(op="placeholder"), names, strict=True):
        copies[node] = graph.placeholder(name)
    traced.graph.eliminate_dead_code()
    for node in traced.graph.nodes:
        if node.op == "get_attr":
            raise UnusableError("it uses a tensor that is neither an argument, a parameter nor a buffer")
        if node.op == "output":
            results = [copies[each] for each in tree_flatten(node.args)[0]]
            graph.output(results[0] if len(results) == 1 else tuple(results))
        elif node.op != "placeholder":
            copies[node] = graph.node_copy(node, copies.__getitem__)
    source = graph.python_code("self").src
    body = textwrap.dedent(source[source.index("def forward") :].partition("\n")[2])
    body = re.sub(r";  (?:\w+ = )+None", "", body).strip()
    body = re.sub(r"\bdevice\(type='\w+'(?:, index=\d+)?\)", f"{names[0]}.device", body)
    body = re.sub(r"torch\.ops\.aten\.to\.(?:device|dtype)\((\w+), ", r"\1.to(", body)
    return re.sub(r"\b(inf|nan)\b", r"torch.\1", body).replace(".default(", "(")


def _agrees(body: str, names: list[str], sample: _Sample, traced: _Sample) -> bool:
    """Tracing fixes every branch and constant, so its code is checked against each kind of call."""
    if [each.dtype for each in sample.tensors] != [each.dtype for each in traced.tensors]:
        return False
    scope: dict[str, Any] = {"torch": torch}
    try:
        exec(f"def reference({', '.join(names)}):\n{textwrap.indent(body, '    ')}", scope)
        found, expected = (
            as_outputs(function(*map(_copy, sample.tensors)))
            for function in (scope["reference"], sample.function)
        )
        torch.testing.assert_close(found, expected, equal_nan=True)
    except Exception:
        return False
    return bool(expected)


def _input(name: str, tensor: Any) -> Input:
    """Random values of the size that the model's have."""
    if tensor.is_floating_point():
        values = tensor.float().nan_to_num(0, 0, 0)
        scale = float(values.square().mean().sqrt().nan_to_num(0, 0)) or 1.0
        return Input(name, name_of(tensor.dtype), f"_normal({scale:.2g})")
    low, high = (int(tensor.min()), int(tensor.max())) if tensor.numel() else (0, 1)
    return Input(name, name_of(tensor.dtype), f"_integers({low}, {high + 1})")


def _copy(tensor: Any) -> Any:
    """Unlike clone, it keeps gaps between rows and expanded dimensions."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    flat = tensor.detach().as_strided((span if tensor.numel() else 0,), (1,))
    return flat.clone().as_strided(tensor.shape, tensor.stride())
