"""Work around places where Triton's interpreter differs from its compiler, or is needlessly slow."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import GridExecutor, TensorHandle

from amdkernel.harness.backends.triton_watch import call_before

# In the interpreter, libdevice's functions are empty and return None.
_LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("tanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tan", "floor", "ceil", "trunc", "rint")},
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "fast_expf": np.exp,
    "fast_dividef": np.divide,
}


def patch_interpreter() -> None:
    """For the life of the process."""
    for name, function in _LIBDEVICE.items():
        setattr(libdevice, name, _elementwise(function))
    _fix_loop_bounds()
    _fix_logical_operators()
    _patch_language_once_a_launch()
    _reduce_xor_in_numpy()


def _fix_logical_operators() -> None:
    """The compiler applies `and`, `or` and `not` to each element. Python would take a whole block as true."""

    def call(function: Callable[..., Any], *arguments: Any) -> ast.Call:
        name = f"_amdkernel{function.__name__}"
        setattr(interpreter, name, function)  # a kernel's globals are given those of the interpreter
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def visit_and_or(transformer: Any, node: Any) -> Any:
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(no_parameters, transformer.visit(value)) for value in node.values]
        return ast.copy_location(call(_and_or, ast.Constant(isinstance(node.op, ast.And)), *operands), node)

    def visit_not(transformer: Any, node: Any) -> Any:
        node = transformer.generic_visit(node)
        return ast.copy_location(call(_not, node.operand), node) if isinstance(node.op, ast.Not) else node

    interpreter.ASTTransformer.visit_BoolOp = visit_and_or
    interpreter.ASTTransformer.visit_UnaryOp = visit_not


def _and_or(is_and: bool, *operands: Callable[[], Any]) -> Any:
    """As in the compiler, only a compile-time value cuts the rest short."""
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value != 0)
        elif bool(value) != is_and:
            return value
    return functools.reduce(lambda a, b: a & b if is_and else a | b, tensors) if tensors else value


def _not(value: Any) -> Any:
    return value == 0 if isinstance(value, tl.tensor) else not value


def _reduce_xor_in_numpy() -> None:
    """tl.flip and tl.sort are made of these, which the interpreter would do one element at a time."""
    generic = interpreter.ReduceOps.generic_reduce

    def reduce(self: Any, tensors: Any) -> Any:
        if self.combine_fn is not tl.standard._xor_combine:
            return generic(self, tensors)
        data = np.bitwise_xor.reduce(tensors[0].handle.data, axis=self.axis, keepdims=self.keep_dims)
        return self.to_tensor(data, tensors[0].dtype)

    interpreter.ReduceOps.generic_reduce = reduce


def _fix_loop_bounds() -> None:
    """Triton 3.6 calls int() on an array of one element, which newer NumPy refuses."""
    patch = interpreter._patch_lang_tensor

    def patch_and_fix(tensor: Any, *rest: Any) -> None:
        patch(tensor, *rest)
        tensor.__index__ = lambda self: int(self.handle.data.item())

    interpreter._patch_lang_tensor = patch_and_fix


def _patch_language_once_a_launch() -> None:
    """Triton does it at each call of a jitted function, tl.sum included, which takes most of its time."""
    patch, patched = interpreter._patch_lang, set[int]()

    def patch_once(function: Any) -> Any:
        is_new = id(function.__globals__) not in patched
        patched.add(id(function.__globals__))
        return patch(function) if is_new else None

    interpreter._patch_lang = patch_once
    call_before(GridExecutor, "__call__", lambda *_, **__: patched.clear())


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(first: Any, *rest: Any) -> Any:
        if first.dtype not in (tl.float32, tl.float64):
            raise NotImplementedError(f"libdevice on {first.dtype}: cast to fp32 first")
        operands = [x.handle.data if isinstance(x, tl.tensor) else x for x in (first, *rest)]
        return tl.tensor(TensorHandle(function(*operands).astype(operands[0].dtype), first.dtype), first.type)

    return call
