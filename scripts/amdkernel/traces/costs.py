"""The bytes and FLOPs that a call needs, from its recorded shapes, and the least time that they allow."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from amdkernel.traces.events import Argument, Device, Trace

DTYPES = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "bool": "bool",
    "unsigned char": "uint8",
    "signed char": "int8",
    "short int": "int16",
    "short": "int16",
    "int": "int32",
    "long int": "int64",
    "long": "int64",
    "long long": "int64",
}
# The share of the data sheet's peak that AMD's own best kernels reach on MI300X (see its reference page).
REACHABLE_BANDWIDTH, REACHABLE_FLOPS = 0.75, 0.5

_POINTWISE = re.compile(
    r"aten::(?:add|r?sub|mul|div|true_divide|neg|abs|pow|square|r?sqrt|reciprocal|exp|log|log1p|sin|cos|tanh|erf"
    r"|sigmoid|silu|gelu|relu|leaky_relu|elu|hardswish|hardtanh|softplus|threshold|clamp(?:_min|_max)?|where"
    r"|masked_fill|maximum|minimum|addc(?:mul|div)|lerp|eq|ne|lt|le|gt|ge|logical_\w+|bitwise_\w+|round|floor"
    r"|_?(?:log_)?softmax|native_layer_norm|_fused_rms_norm|native_dropout)(?:_backward(?:_data)?)?_?"
)
_REDUCTION = re.compile(
    r"aten::(?:sum|mean|a?max|a?min|argmax|argmin|var|std|var_mean|all|any|\w*vector_norm)"
)
_MOVEMENT = ("aten::copy_", "aten::cat", "aten::fill_")
# The positions of the two matrices.
_PRODUCTS = {
    "mm": 0,
    "bmm": 0,
    "_scaled_mm": 0,
    "_int_mm": 0,
    "addmm": 1,
    "baddbmm": 1,
    "_addmm_activation": 1,
}
_ATTENTION = re.compile(r"aten::_?scaled_dot_product_\w*attention(?:_for_cpu)?")
_DROPOUT_POSITIONS = {"flash_attention": 3, "efficient_attention": 5, "cudnn_attention": 5}
_SERVING_NORMS = re.compile(r"(?!aten::|triton_)\w+::\w*(?:rms_?norm|_and_mul)\w*")


class Tensor(NamedTuple):
    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def bytes(self) -> int:
        """An expanded dimension is stored once."""
        stored = (size for size, stride in zip_longest(self.sizes, self.strides) if stride != 0 or not size)
        return math.prod(stored) * _item_size(self.dtype)


class Cost(NamedTuple):
    bytes: int
    flops: int
    dtype: str


@dataclass(frozen=True)
class Ceilings:
    """What the best kernels reach on the trace's GPU."""

    gb_s: float
    tflops: dict[str, float]
    source: str

    def floor(self, cost: Cost) -> tuple[float, str] | None:
        """The least time in microseconds, and whether "memory" or "compute" sets it."""
        memory = (cost.bytes / self.gb_s / 1e3, "memory")
        rate = self.tflops.get(hardware.dtype_key(cost.dtype))
        if not cost.flops:
            return memory
        return max(memory, (cost.flops / rate / 1e6, "compute")) if rate else None


def find_ceilings(trace: Trace, gpu_name: str | None) -> tuple[str, Ceilings | None]:
    """The device's name, and its ceilings where they are known."""
    device = trace.device
    name = gpu_name or device.name
    product = hardware.find_product(name) if name else _product_of_size(device)
    if gpu_name and not product:
        raise CouldNotRunError(f"--gpu {gpu_name} is none of {', '.join(hardware.PRODUCTS)}")
    if not trace.kernels:
        return "CPU", None
    if trace.peaks.get("gb_s") and not gpu_name:
        return name, Ceilings(trace.peaks["gb_s"], trace.peaks, "a large copy and GEMM timed on this GPU")
    if not product:
        return name or "an unnamed GPU", None
    product = product.partition(device.compute_units)
    peaks = {key: product.peak_tflops(key) for key in ("fp64", "fp32", "fp16", "bf16", "fp8", "int8")}
    source = (
        f"{REACHABLE_BANDWIDTH:.0%} of the {product.name}'s peak bandwidth "
        f"and {REACHABLE_FLOPS:.0%} of its peak FLOPS"
    )
    rates = {key: peak * REACHABLE_FLOPS for key, peak in peaks.items() if peak}
    return name or product.name, Ceilings(product.bandwidth_gb_s * REACHABLE_BANDWIDTH, rates, source)


def dtype_of(argument: Argument) -> str | None:
    """PyTorch's name for it, or None when the argument is not a tensor."""
    if argument.type.startswith("c10::Float"):
        return argument.type.removeprefix("c10::").lower()
    return DTYPES.get(argument.type)


def tensors(arguments: Sequence[Argument]) -> Iterator[Tensor]:
    """Those in a list have no recorded dtype."""
    for argument in arguments:
        if dtype := dtype_of(argument):
            yield _tensor(dtype, argument.sizes, argument.strides)
        elif argument.type == "TensorList":
            for sizes, strides in zip_longest(argument.sizes, argument.strides, fillvalue=()):
                yield _tensor("", sizes, strides)


def _tensor(dtype: str, sizes: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    return Tensor(dtype, sizes, strides if len(strides) == len(sizes) else ())


@cache
def is_fusable(name: str) -> bool:
    """Whether it only streams through memory, so that fusing it with its neighbours saves traffic."""
    return bool(_POINTWISE.fullmatch(name) or _REDUCTION.fullmatch(name)) or name in _MOVEMENT


@cache
def is_heavy(name: str) -> bool:
    return (
        name.removeprefix("aten::") in _PRODUCTS or bool(_ATTENTION.fullmatch(name)) or "convolution" in name
    )


def as_public_attention(name: str, arguments: Sequence[Argument]) -> tuple[str, Sequence[Argument]]:
    """Compiled code calls one of attention's back ends directly. Any other call is returned as it is."""
    dropout = _DROPOUT_POSITIONS.get(name.removeprefix("aten::_scaled_dot_product_"))
    if dropout is None or len(arguments) < dropout + 3:
        return name, arguments
    mask = arguments[3] if dropout > 3 else Argument("", (), (), "")
    grouped = Argument("Scalar", (), (), str(arguments[0].sizes[1:2] != arguments[1].sizes[1:2]))
    public = (*arguments[:3], mask, *arguments[dropout : dropout + 2], arguments[-1], grouped)
    return "aten::scaled_dot_product_attention", public


def cost_of(name: str, arguments: Sequence[Argument]) -> Cost | None:
    """None for an operator that is not modelled, or whose shapes were not recorded."""
    name, arguments = as_public_attention(name, arguments)
    given = list(tensors(arguments))
    if not given or not all(tensor.dtype for tensor in given):
        return None
    read, first = sum(tensor.bytes for tensor in given), given[0]
    try:
        if (at := _PRODUCTS.get(name.removeprefix("aten::"))) is not None:
            left, right = given[at : at + 2]
            outputs = math.prod(left.sizes[:-1]) * right.sizes[-1]
            return Cost(
                read + outputs * max(_item_size(left.dtype), 2), 2 * outputs * left.sizes[-1], left.dtype
            )
        if name == "aten::scaled_dot_product_attention":
            flops = (
                2 * math.prod(first.sizes[:-1]) * given[1].sizes[-2] * (first.sizes[-1] + given[2].sizes[-1])
            )
            return Cost(read + first.bytes, flops // (2 if arguments[5].value == "True" else 1), first.dtype)
        if name == "aten::convolution" and arguments[6].value == "False":
            steps = math.prod(map(int, re.findall(r"\d+", arguments[3].value)))
            outputs = first.sizes[0] * given[1].sizes[0] * math.prod(first.sizes[2:]) // steps
            written = outputs * _item_size(first.dtype)
            return Cost(read + written, 2 * outputs * math.prod(given[1].sizes[1:]), first.dtype)
    except (IndexError, ValueError, ZeroDivisionError):
        return None
    if _POINTWISE.fullmatch(name):
        is_test = re.fullmatch(r"aten::(?:eq|ne|[lg][te]|logical_\w+)", name)
        item = 1 if is_test else max(_item_size(tensor.dtype) if tensor.sizes else 0 for tensor in given)
        broadcast = zip_longest(*(reversed(tensor.sizes) for tensor in given), fillvalue=1)
        return Cost(read + item * math.prod(map(max, broadcast)), 0, first.dtype)
    # The rest return little, or take their outputs as arguments.
    return Cost(read, 0, first.dtype) if is_fusable(name) or _SERVING_NORMS.fullmatch(name) else None


def _item_size(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return max(int(bits[0]) // 8, 1) if bits else 1


def _product_of_size(device: Device) -> hardware.Product | None:
    """In some containers ROCm gives the device no name."""
    alike = [
        product
        for product in hardware.PRODUCTS.values()
        if product.target.name.startswith(f"gfx{device.version}")
        and product.compute_units == device.compute_units
        and abs(product.memory_gib - device.gib) < 2
    ]
    return alike[0] if len(alike) == 1 else None
