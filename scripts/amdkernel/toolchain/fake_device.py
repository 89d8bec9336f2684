"""Let host code that was written for an AMD GPU run on a machine that has none."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from types import FrameType, SimpleNamespace
from typing import Any
from unittest import mock

import torch

from amdkernel import hardware
from amdkernel.toolchain.fake_driver import Launch, fake_driver

GPU = torch.device("cuda", 0)
_TOLD_THE_TRUTH = ("torch", "triton", "amdkernel")  # they would otherwise go on to use the GPU
_PYTORCHS_NAMESPACES = re.compile(r"aten|prims|quantized|fsdp|symm_mem|_?(?:inductor|c10d)\w*")
_LEGACY_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_ACCELERATOR = {
    "is_available": True,
    "device_count": 1,
    "current_accelerator": torch.device("cuda"),
    "current_device_index": 0,
    "synchronize": None,
}


@contextmanager
def fake_gpu(arch: str, device: str, launch: Launch | None = None) -> Iterator[None]:
    """Inside, PyTorch and Triton describe a GPU of `arch`, and tensors made for "cuda" go to `device`.

    `launch` receives each launch of a compiled Triton kernel.
    """
    product = hardware.typical_product(arch)
    with ExitStack() as stack:
        if find_spec("triton"):
            stack.enter_context(fake_driver(product, GPU, launch))
        stack.enter_context(mock.patch.object(torch.version, "hip", torch.version.hip or "7.1.0"))
        for name, replacement in _torch_cuda(product).items():
            stack.enter_context(mock.patch.object(torch.cuda, name, replacement))
        for name, answer in _ACCELERATOR.items():
            if real := getattr(getattr(torch, "accelerator", None), name, None):
                stack.enter_context(mock.patch.object(torch.accelerator, name, _answering(real, answer)))
        set_default = torch.set_default_device
        redirect = _RedirectCuda(device)
        stack.enter_context(
            mock.patch.object(
                torch, "set_default_device", lambda to: set_default(redirect.redirect(to, True))
            )
        )
        stack.enter_context(mock.patch.object(torch, "Generator", _Generator))
        stack.enter_context(redirect)
        yield


class LastingMode(torch.overrides.TorchFunctionMode):
    """A mode that stays on in a custom operator's body and in a backward pass, where PyTorch suspends it."""

    def __enter__(self) -> LastingMode:
        _patch_callbacks()
        _entered.append(self)
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        _entered.pop()
        super().__exit__(*details)


_entered: list[LastingMode] = []


class _RedirectCuda(LastingMode):
    """Lets code written for a GPU name "cuda", and assert that its tensors are there."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") == "__get__":
            answer = {"is_cuda": True, "is_cpu": False, "device": GPU}.get(function.__self__.__name__)
            if answer is not None and not torch.compiler.is_compiling() and _asked_by_user():
                return answer
            return function(*args)
        if function is torch.Tensor.cuda:
            return args[0].to(self.device)
        if function is torch.Tensor.get_device and _asked_by_user():
            return GPU.index
        if function is torch.Tensor.pin_memory:
            return args[0]
        if function is torch.Tensor.to:
            args = [self.redirect(argument, at == 1) for at, argument in enumerate(args)]
        named = {name: self.redirect(value, name == "device") for name, value in (kwargs or {}).items()}
        named.pop("pin_memory", None)
        return function(*args, **named)

    def redirect(self, value: Any, is_device: bool = False) -> Any:
        names_gpu = isinstance(value, (str, torch.device)) and str(value).partition(":")[0] == "cuda"
        return self.device if names_gpu or (is_device and isinstance(value, int)) else value


class _CpuGeneratorType(type):
    def __call__(cls, *_device: Any, **_named: Any) -> Any:
        return torch._C.Generator()

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(metaclass=_CpuGeneratorType):
    """Replaces torch.Generator, so that one made for "cuda" serves the tensors that went to the CPU."""


class FakeGpuPart(SimpleNamespace):
    """Its name, in an AttributeError, shows that the fake is what lacks something."""


class _NoDeviceSwitch(nullcontext[Any]):
    """Replaces `with torch.cuda.device(x.device)`."""


def _torch_cuda(product: hardware.Product) -> dict[str, Callable[..., Any]]:
    target = product.target
    major, minor = int(target.name[3:-2]), int(target.name[-2])
    properties = FakeGpuPart(
        name=f"AMD {'Instinct' if product.name.startswith('MI') else 'Radeon'} {product.name}",
        gcnArchName=target.name + target.features,
        major=major,
        minor=minor,
        multi_processor_count=product.compute_units // target.cus_per_processor,
        warp_size=target.wave_size,
        total_memory=product.memory_gib << 30,
        shared_memory_per_block=target.lds_bytes,
        shared_memory_per_multiprocessor=target.lds_bytes,
        L2_cache_size=(product.l2_mib << 20) // product.xcds,
        max_threads_per_multi_processor=target.max_waves_per_simd * target.simds_per_cu * target.wave_size,
    )
    stream = FakeGpuPart(cuda_stream=0, device=GPU, synchronize=lambda: None)
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_device": 0,
        "set_device": None,
        "device_count": 1,
        "synchronize": None,
        "current_stream": stream,
        "default_stream": stream,
        "init": None,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "get_device_properties": properties,
        "get_device_name": properties.name,
        "get_device_capability": (major, minor),
    }
    functions = {name: _answering(getattr(torch.cuda, name), answer) for name, answer in answers.items()}
    functions |= {f"{kind}Tensor": getattr(torch, f"{kind}Tensor") for kind in _LEGACY_TYPES}
    return {**functions, "device": _NoDeviceSwitch, "_DeviceGuard": _NoDeviceSwitch}


def _answering(real: Callable[..., Any], answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: real(*args, **kwargs) if _caller(sys._getframe(1)) == "torch" else answer


def _asked_by_user() -> bool:
    return _caller(sys._getframe(1)) not in _TOLD_THE_TRUTH


def _caller(frame: FrameType) -> str:
    """The top package of the frame's code, looking past the modes that a call went through."""
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@functools.cache
def _patch_callbacks() -> None:
    """For the life of the process. Outside a `LastingMode`, both patches do nothing."""
    backward, register = torch.autograd.function.BackwardCFunction, torch.library.Library.impl

    def register_for_cpu(library: Any, name: Any, body: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        is_users = _entered and not _PYTORCHS_NAMESPACES.fullmatch(library.ns)
        if not is_users or body is torch.library.fallthrough_kernel:
            return register(library, name, body, dispatch_key, **options)
        if any(isinstance(mode, _RedirectCuda) for mode in _entered) and key in ("CPU", "CUDA"):
            operator = (library.ns, str(name))
            if key == "CPU" and operator in for_gpu:
                return None  # the GPU's code is what is being checked
            for_gpu.update([operator] if key == "CUDA" else [])
            torch.library._impls.discard(f"{library.ns}/{str(name).rpartition('::')[2]}/CPU")
            return register(library, name, _with_modes(body), "CPU", **options)
        return register(library, name, _with_modes(body), dispatch_key, **options)

    for_gpu: set[tuple[str, str]] = set()
    torch.library.Library.impl = register_for_cpu
    for name in ("apply", "apply_boxed"):
        if hasattr(backward, name):
            setattr(backward, name, _with_modes(getattr(backward, name)))


def _with_modes(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        active = torch.overrides._get_current_function_mode_stack()
        with ExitStack() as stack:
            for mode in [mode for mode in dict.fromkeys(_entered) if mode not in active]:
                stack.enter_context(mode)
            return function(*args, **kwargs)

    return call
