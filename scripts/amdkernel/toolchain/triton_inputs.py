"""Choose what to call in a Triton file, and its inputs: Triton compiles a kernel only at its launch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from amdkernel.harness.cases import elements, weighted_shapes
from amdkernel.harness.gradients import WithGradients, inputs_that_need_gradients
from amdkernel.harness.results import KernelError
from amdkernel.harness.tensors import as_outputs, only_tensors
from amdkernel.modules import load_module
from amdkernel.toolchain.triton_file import Request, Shape

_DTYPES = {
    "bf16": "bfloat16",
    "fp16": "float16",
    "half": "float16",
    "fp32": "float32",
    "float": "float32",
    "fp64": "float64",
}
_MOST_REAL_ELEMENTS = 1 << 28
_GUESSED_SHAPES = ((4096, 4096), (4096 * 4096,), (4, 32, 4096, 128), (32, 4096, 128))
_GUESSED_SCALARS = {"int": 4096, "float": 0.5, "bool": False}


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    make_inputs: Sequence[Callable[[], Any]]  # one for each shape
    origin: str  # a sentence that tells the user where the inputs came from

    def run(self) -> None:
        """With the backward pass, when the inputs require gradients and there is one."""
        for make in self.make_inputs:
            inputs = as_outputs(make())
            if positions := inputs_that_need_gradients(inputs):
                with suppress(KernelError):
                    WithGradients(self.function, positions, mutated=positions)(*inputs)
            else:
                self.function(*inputs)


def calls_to_try(module: ModuleType, request: Request, device: str) -> list[Call]:
    """One call when the inputs are known; otherwise guesses, the likeliest first."""
    beside = request.kernel.with_name("task.py")
    if request.task:
        return [_from_task(module, request.task, request, device)]
    if hasattr(module, "example_inputs"):
        _refuse_shape_and_dtype(request, "example_inputs()")
        return [
            Call(_entry(module, request), [module.example_inputs], "Inputs: the file's example_inputs().")
        ]
    if hasattr(module, "make_inputs") or hasattr(module, "get_inputs"):
        return [_from_task(module, request.kernel, request, device)]
    if beside.is_file():
        return [_from_task(module, beside, request, device)]
    return _guesses(_entry(module, request), request, device)


def _entry(module: ModuleType, request: Request) -> Callable[..., Any]:
    if not callable(getattr(module, "run", None)):
        raise CouldNotRunError(
            f"{request.kernel.name} defines no run(*inputs). Triton compiles a kernel for the arguments of "
            "its launch, so add a function `run` that launches it."
        )
    return module.run


def _from_task(module: ModuleType, path: Path, request: Request, device: str) -> Call:
    task = module if path == request.kernel else load_module(path, request.includes)
    if hasattr(task, "get_inputs") and not hasattr(task, "make_inputs"):
        _refuse_shape_and_dtype(request, "get_inputs()")
        return _from_kernelbench(module, task, device, f"Inputs: get_inputs() of {path.name}.")
    missing = [name for name in ("SHAPES", "DTYPES", "make_inputs") if not getattr(task, name, None)]
    if missing:
        raise CouldNotRunError(f"{path} is not a task: it lacks {' and '.join(missing)}")
    dtype = _dtype(request.dtype or str(task.DTYPES[0]), request.arch)
    shapes = [request.shape] if request.shape else [shape for shape, _ in weighted_shapes(task)]
    why = ""
    if device != "meta" and not request.shape and any(_is_too_large(task, shape, dtype) for shape in shapes):
        shapes, why = (
            [max(task.SHAPES, key=elements)],
            " It needs real tensors, and the benchmark's are too large.",
        )
    makers = [
        partial(task.make_inputs, _in_form_of(task.SHAPES[0], shape), dtype, device) for shape in shapes
    ]
    listed = f"shape{'s' * (len(shapes) > 1)} {', '.join(map(str, shapes))}"
    return Call(_entry(module, request), makers, f"Inputs: {path.name} at {listed} in {dtype}.{why}")


def _is_too_large(task: ModuleType, shape: Shape, dtype: Any) -> bool:
    with suppress(Exception):
        inputs = only_tensors(as_outputs(task.make_inputs(shape, dtype, "meta")))
        return sum(x.numel() for x in inputs) > _MOST_REAL_ELEMENTS
    return False


def _from_kernelbench(module: ModuleType, problem: ModuleType, device: str, origin: str) -> Call:
    def run(*inputs: Any) -> Any:
        if not hasattr(module, "ModelNew"):
            return module.run(*inputs)
        with torch.device(device), torch.no_grad():
            return module.ModelNew(*getattr(problem, "get_init_inputs", list)())(*inputs)

    def make_inputs() -> Sequence[Any]:
        with torch.device(device):
            return problem.get_inputs()

    return Call(run, [make_inputs], origin)


def _guesses(run: Callable[..., Any], request: Request, device: str) -> list[Call]:
    """Tensors of one shape, then with more and more of the last ones as vectors, as weights are."""
    parameters = inspect.signature(run).parameters.values()
    required = [item for item in parameters if item.default is item.empty and item.kind < item.VAR_POSITIONAL]
    annotations = [getattr(item.annotation, "__name__", str(item.annotation)) for item in required]
    takes_any_number = any(item.kind is item.VAR_POSITIONAL for item in parameters)
    signatures = [annotations + [""] * extra for extra in (range(1, 6) if takes_any_number else [0])]
    given = [request.shape] if isinstance(request.shape, int) else request.shape
    return [
        _guess(run, signature, tuple(shape), vectors, _dtype(name, request.arch), device)
        for name in ([request.dtype] if request.dtype else ["bf16", "fp16", "fp32"])
        for shape in ([given] if given else _GUESSED_SHAPES)
        for signature in signatures
        for vectors in range(max(len(signature), 1))
    ]


def _guess(
    run: Callable[..., Any],
    annotations: list[str],
    shape: tuple[Any, ...],
    vectors: int,
    dtype: Any,
    device: str,
) -> Call:
    shapes = [shape] * (len(annotations) - vectors) + [shape[-1:]] * vectors
    values = [_GUESSED_SCALARS.get(name, size) for name, size in zip(annotations, shapes, strict=True)]

    def make_inputs() -> Sequence[Any]:
        zeros = partial(torch.zeros, dtype=dtype, device=device)
        return [zeros(value) if isinstance(value, tuple) else value for value in values]

    origin = f"Inputs were GUESSED: {values} in {dtype}. The code depends on them, so pass --task."
    return Call(run, [make_inputs], origin)


def _dtype(name: str, arch: str) -> Any:
    """fp8 is the E4M3 format that the target multiplies natively."""
    names = {**_DTYPES, "fp8": hardware.TARGETS[arch].fp8_dtype or "float8_e4m3fn"}
    key = name.lower().removeprefix("torch.")
    dtype = getattr(torch, names.get(key, key), None)
    if not isinstance(dtype, torch.dtype):
        raise CouldNotRunError(f"{name} is not a dtype; use bf16, fp16, fp32, fp8 or one of PyTorch's names")
    return dtype


def _in_form_of(example: Shape, shape: Shape) -> Shape:
    """The command line gives a tuple, whereas a task's shapes may be numbers or dictionaries."""
    if not isinstance(shape, tuple):
        return shape
    if isinstance(example, int) and len(shape) == 1:
        return shape[0]
    if isinstance(example, dict) and len(shape) == len(example):
        return dict(zip(example, shape, strict=True))
    return shape


def _refuse_shape_and_dtype(request: Request, source: str) -> None:
    if request.shape or request.dtype:
        raise CouldNotRunError(f"{source} fixes the inputs, so --shape and --dtype cannot apply; edit it")
