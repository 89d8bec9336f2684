"""Turn one traced call of an operator back into Python source."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from amdkernel.model.shapes import Layout, Shape
from amdkernel.model.task_file import Input, UnusableError, identifiers
from amdkernel.traces import costs
from amdkernel.traces.events import Argument

_UNRECORDED_NUMBER = {"float64": "0.5", "int64": "2"}
# PyTorch records these enumerations by their numbers.
_SCALAR_TYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"
_ENUMERATIONS = {
    "ScalarType": {**dict(enumerate(_SCALAR_TYPES.split())), 15: "bfloat16", 23: "float8_e5m2"}
    | {24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"},
    "MemoryFormat": dict(
        enumerate(["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"])
    ),
    "Layout": {0: "strided"},
}


@dataclass(frozen=True)
class Signature:
    """All of a call but its sizes. Calls with equal signatures fit in one task."""

    inputs: tuple[Input, ...]
    reference: str
    baseline: str = ""
    extras: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    has_reference: bool = True


@dataclass(frozen=True)
class _Serving:
    """An operator of a serving library. Names that start with "out" are written, and are no inputs."""

    module: str  # importing it registers the operator
    parameters: str
    reference: str
    returns: str


_NORM = "wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + {eps}) * weight.float()"
_RMSNORM = f"wide = x.float()\nreturn ({_NORM}).to(x.dtype)"
_ADD_RMSNORM = f"wide = x.float() + residual.float()\nreturn ({_NORM}).to(x.dtype), wide.to(x.dtype)"
_SILU_AND_MUL = (
    "gate, up = x.float().chunk(2, dim=-1)\nreturn (torch.nn.functional.silu(gate) * up).to(x.dtype)"
)
_ROTARY = """\
cos, sin = cache[positions].float().unsqueeze(1).chunk(2, dim=-1)
half, outputs = cos.shape[-1], []
for x in (query, key):
    heads = x.float().reshape(x.shape[0], -1, {head_size})
    turned, rest = heads[..., : 2 * half], heads[..., 2 * half :]
    low, high = turned.chunk(2, dim=-1) if {is_neox} else (turned[..., ::2], turned[..., 1::2])
    pairs = torch.stack([low * cos - high * sin, high * cos + low * sin], dim=-2 if {is_neox} else -1)
    outputs.append(torch.cat([pairs.flatten(-2), rest], dim=-1).reshape(x.shape).to(x.dtype))
return tuple(outputs)"""
_ROTARY_PARAMETERS = "positions query key head_size cache is_neox"
_AITER_ADD = _Serving("aiter", "out x residual out_residual weight eps", _ADD_RMSNORM, "out, out_residual")
_SERVING = {
    "aiter::rmsnorm": _Serving("aiter", "out x weight eps", _RMSNORM, "out"),
    "aiter::add_rmsnorm": _AITER_ADD,
    "aiter::rmsnorm2d_fwd_with_add_ck": _AITER_ADD,
    "aiter::silu_and_mul": _Serving("aiter", "out x", _SILU_AND_MUL, "out"),
    "sgl_kernel::silu_and_mul": _Serving("sgl_kernel", "out x", _SILU_AND_MUL, "out"),
    "_C::silu_and_mul": _Serving("vllm._custom_ops", "out x", _SILU_AND_MUL, "out"),
    "_C::rotary_embedding": _Serving("vllm._custom_ops", _ROTARY_PARAMETERS, _ROTARY, "query, key"),
    "sgl_kernel::rotary_embedding": _Serving("sgl_kernel", _ROTARY_PARAMETERS, _ROTARY, "query, key"),
    "_C::rms_norm": _Serving("vllm._custom_ops", "out x weight eps", _RMSNORM, "out"),
    "_C::fused_add_rms_norm": _Serving(
        "vllm._custom_ops", "x residual weight eps", _ADD_RMSNORM, "x, residual"
    ),
}


def rebuild(name: str, arguments: Sequence[Argument], list_dtype: str) -> tuple[Signature, Shape]:
    """`list_dtype` is assumed for a list of tensors, whose dtype a trace does not record."""
    if not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise UnusableError("it is not a registered operator, so it cannot be called by name")
    if not any(costs.tensors(arguments)):
        raise UnusableError("the trace has no tensor shapes for it")
    if name.startswith("aten::"):
        return _aten(name.removeprefix("aten::"), arguments, list_dtype)
    known = _SERVING.get(name)
    names = known.parameters.split() if known else []
    # An option after the known parameters changes the operation unless it is off.
    fits = len(arguments) >= len(names) and all(
        each.value in ("", "0", "0.", "False") and not each.sizes for each in arguments[len(names) :]
    )
    return _serving(name, known, arguments) if known and fits else _unknown(name, arguments)


def _aten(name: str, arguments: Sequence[Argument], list_dtype: str) -> tuple[Signature, Shape]:
    schema = _overload(name, arguments)
    parameters = schema.arguments
    inputs: list[Input] = []
    layouts: list[Layout] = []
    words, notes = [], []

    def tensor(called: str, dtype: str, sizes: tuple[int, ...], strides: tuple[int, ...]) -> str:
        inputs.append(Input(called, dtype, _draw(dtype, inputs[0].name if inputs else "", name)))
        layouts.append(Layout(sizes, strides))
        return called

    for called, parameter, given in zip(
        identifiers(p.name for p in parameters), parameters, arguments, strict=True
    ):
        dtype = costs.dtype_of(given)
        if parameter.is_out:
            continue
        if inputs and dtype in _UNRECORDED_NUMBER and not given.sizes:
            word = _UNRECORDED_NUMBER[dtype]
            notes.append(f"The trace lacks the value of `{called}`, so the task uses {word}.")
        elif dtype:
            word = tensor(called, dtype, given.sizes, given.strides)
        elif given.type == "TensorList":
            members = enumerate(costs.tensors([given]))
            word = f"[{', '.join(tensor(f'x{at}', list_dtype, *each[1:]) for at, each in members)}]"
            notes.append(f"The trace lacks the dtype of `{called}`, so the task uses {list_dtype}.")
        elif parameter.name == "normalized_shape":
            word = f"{inputs[0].name}.shape[-{given.value.count(',') + 1}:]"
        else:
            word = _constant(parameter, given, notes)
        is_default = parameter.has_default_value() and word == repr(parameter.default_value)
        if not (parameter.kwarg_only and is_default):
            words.append(f"{parameter.name}={word}" if parameter.kwarg_only else word)
    if not inputs:
        raise UnusableError("it has no input")
    if not all(each.is_float for each in inputs):
        notes.append("Its integer and boolean inputs are random. Make them like the model's if that matters.")
    extras = ["IN_PLACE = {0: 0}"] if name.endswith("_") else []
    extras += _flops(name, [each.name for each in inputs], arguments)
    call = f"torch.ops.aten.{name}({', '.join(words)})"
    if len(schema.returns) > 1:  # a backward leaves out the gradients that nobody wants
        call = f"tuple(output for output in {call} if output is not None)"
    return Signature(tuple(inputs), f"return {call}", "", tuple(extras), tuple(notes)), tuple(layouts)


def _overload(name: str, arguments: Sequence[Argument]) -> Any:
    def accepts(parameter: Any, given: Argument) -> bool:
        kind = str(parameter.type)
        if not given.type:
            return kind.startswith("Optional") or kind in ("str", "Device")
        is_tensor = bool(costs.dtype_of(given)) or given.type == "TensorList"
        return is_tensor == ("Tensor" in kind) and given.type.endswith("List") == ("List" in kind)

    packet = getattr(torch.ops.aten, name, None)
    for overload in packet.overloads() if packet else []:
        schema = getattr(packet, overload)._schema
        if len(schema.arguments) == len(arguments) and all(map(accepts, schema.arguments, arguments)):
            return schema
    raise UnusableError(f"PyTorch {torch.__version__} has no aten::{name} with the traced arguments")


def _constant(parameter: Any, given: Argument, notes: list[str]) -> str:
    if given.value and str(parameter.type) != "str":
        for kind, members in _ENUMERATIONS.items():
            if kind in str(parameter.real_type) and given.value.isdigit() and int(given.value) in members:
                return f"torch.{members[int(given.value)]}"
        return _literal(given.value)
    if not given.type and str(parameter.type).startswith("Optional"):
        return "None"
    if not parameter.has_default_value():
        raise UnusableError(f"the trace lacks the value of its argument `{parameter.name}`")
    notes.append(
        f"The trace lacks the value of `{parameter.name}`, so the task uses {parameter.default_value!r}."
    )
    return repr(parameter.default_value)


def _literal(text: str) -> str:
    """Only numbers and lists of them are copied from a trace into code."""
    if re.fullmatch(r"-?(?:inf|nan)\.?", text):
        return f'float("{text.rstrip(".")}")'
    if re.fullmatch(r"(?:[-+\d.e\[\], ]|True|False)+", text):
        try:
            return repr(ast.literal_eval(text))
        except (ValueError, SyntaxError):
            pass
    raise UnusableError(f"the trace has a value that is not a number: {text[:40]!r}")


def _draw(dtype: str, first: str = "", operator: str = "") -> str:
    if not hasattr(torch, dtype):
        raise UnusableError(f"PyTorch {torch.__version__} lacks the dtype {dtype!r}")
    if "float" in dtype:
        return "_normal()"
    if dtype == "int64" and first:  # indices into the first input
        sizes = f'shape["{first}"]'
        return f"_integers(0, {sizes}[0])" if operator == "embedding" else f"_integers(0, min({sizes}))"
    return "_integers(0, 2)" if dtype == "bool" else "_integers(0, 16)"


def _flops(name: str, inputs: list[str], arguments: Sequence[Argument]) -> list[str]:
    if name in ("mm", "bmm", "addmm", "baddbmm"):
        left, right = inputs[-2:]
        count = f'2 * torch.Size(shape["{left}"]).numel() * shape["{right}"][-1]'
    elif name == "scaled_dot_product_attention":
        factor = 2 if arguments[5].value == "True" else 4
        count = f'{factor} * torch.Size(shape["query"]).numel() * shape["key"][-2]'
    else:
        return []
    return [f"def flops(shape):\n    return {count}"]


def _serving(name: str, known: _Serving, arguments: Sequence[Argument]) -> tuple[Signature, Shape]:
    names = known.parameters.split()
    given = dict(zip(names, arguments, strict=False))
    taken = {
        each: dtype for each in names if (dtype := costs.dtype_of(given[each])) and not each.startswith("out")
    }
    if not all(costs.dtype_of(each) or each.value for each in given.values()):
        return _unknown(name, arguments)
    words = [each if costs.dtype_of(given[each]) else _literal(given[each].value) for each in names]
    words += [_literal(each.value) if each.value else "None" for each in arguments[len(names) :]]
    sizes = "(*x.shape[:-1], x.shape[-1] // 2)" if name.endswith("_and_mul") else "x.shape"
    baseline = [f"import {known.module}  # noqa: F401 (it registers the operator)\n"]
    baseline += [f"{each} = x.new_empty({sizes})" for each in names if each.startswith("out")]
    baseline += [f"torch.ops.{name.replace('::', '.')}({', '.join(words)})", f"return {known.returns}"]
    reference = known.reference.format(**dict(zip(names, words, strict=False)))
    written = [at for at, each in enumerate(taken) if each in known.returns.split(", ")]
    extras = (f"MUTATES = {written}",) if written else ()
    draws = {"positions": '_integers(0, shape["cache"][0])'}
    inputs = tuple(Input(each, dtype, draws.get(each) or _draw(dtype)) for each, dtype in taken.items())
    layouts = tuple(Layout(given[each].sizes, given[each].strides) for each in taken)
    return Signature(inputs, reference, "\n".join(baseline), extras), layouts


def _unknown(name: str, arguments: Sequence[Argument]) -> tuple[Signature, Shape]:
    dtypes = {f"x{at}": dtype for at, each in enumerate(arguments) if (dtype := costs.dtype_of(each))}
    if not dtypes:
        raise UnusableError("the trace has no dtypes for it")
    words = [
        f"x{at}" if f"x{at}" in dtypes else _literal(each.value) if each.value else "None"
        for at, each in enumerate(arguments)
    ]
    reference = f'raise NotImplementedError("write {name} in plain PyTorch here")'
    baseline = (
        "# Import the library that registers it. A None may stand for a string, which a trace lacks.\n"
        f"return torch.ops.{name.replace('::', '.')}({', '.join(words)})"
    )
    note = (
        "A trace does not say what this operator computes. Write `reference`, take the arguments that are "
        "outputs out of the inputs, and give index inputs valid values. For attention or MoE, start from the "
        "task of the nearest recipe."
    )
    inputs = tuple(Input(each, dtype, _draw(dtype)) for each, dtype in dtypes.items())
    layouts = tuple(Layout(each.sizes, each.strides) for each in arguments if costs.dtype_of(each))
    return Signature(inputs, reference, baseline, (), (note,), has_reference=False), layouts
