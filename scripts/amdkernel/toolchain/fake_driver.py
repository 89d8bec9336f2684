"""A driver for Triton on a machine with no GPU. Kernels compile as usual, and a callback runs them."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

from amdkernel import hardware
from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.toolchain.assembly import parse_kernels

# Gets the CompiledKernel, its grid, and one value for each entry of its signature.
Launch = Callable[[Any, tuple[int, int, int], Sequence[Any]], None]

_LAUNCHERS_OWN_ARGUMENTS = 4  # metadata and hooks, which come before the kernel's
_TOOL_LINES = 12


@contextmanager
def fake_driver(product: hardware.Product, device: Any, launch: Launch | None) -> Iterator[None]:
    """Reading `driver.active` to restore it later would start the real driver, which fails with no GPU."""
    from triton.compiler import CompiledKernel
    from triton.runtime import driver

    fake, load = _Driver(product, device, launch), CompiledKernel._init_handles

    def remember_and_load(kernel: Any) -> None:
        fake.loading = kernel
        load(kernel)

    with mock.patch.dict(vars(driver)), mock.patch.object(CompiledKernel, "_init_handles", remember_and_load):
        driver.set_active(fake)
        yield


def require_working_triton() -> None:
    """Call after Triton has refused a kernel: if it cannot compile an empty one either, it is at fault."""
    import triton
    from triton.compiler import ASTSource
    from triton.runtime.jit import JITFunction

    try:
        with mock.patch.dict(os.environ, TRITON_ALWAYS_COMPILE="1"):
            triton.compile(ASTSource(JITFunction(_empty_kernel), {}))
    except Exception as error:
        said = "".join(traceback.format_exception_only(error)).splitlines()[:_TOOL_LINES]
        heading = f"Triton {triton.__version__} cannot compile even an empty kernel here:"
        raise CouldNotRunError(
            "\n".join([heading, *said, f"It needs a working toolchain. {SET_UP_HINT}"])
        ) from None


def _empty_kernel():  # type: ignore[no-untyped-def]
    pass


class _Driver:
    """The part of Triton's driver that compiling, launching and choosing a configuration ask for."""

    def __init__(self, product: hardware.Product, device: Any, launch: Launch | None) -> None:
        self.target, self.device, self.launch = product.target, device, launch
        self.loading: Any = None
        properties = {
            "arch": self.target.name,
            "warpSize": self.target.wave_size,
            "max_shared_mem": self.target.lds_bytes,
            "max_num_regs": self.target.registers_per_lane * self.target.wave_size * self.target.simds_per_cu,
            "multiprocessor_count": product.compute_units // self.target.cus_per_processor,
            "max_threads_per_sm": self.target.max_waves_per_simd
            * self.target.simds_per_cu
            * self.target.wave_size,
        }
        self.utils = SimpleNamespace(get_device_properties=lambda _device: properties, load_binary=self._load)

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("hip", self.target.name, self.target.wave_size)

    def get_current_device(self) -> int:
        """Triton keeps one compiler per device number, so each target needs its own."""
        return 1 + list(hardware.TARGETS).index(self.target.name)

    def set_current_device(self, _device: int) -> None:
        pass

    def get_current_stream(self, _device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return self.device

    def get_benchmarker(self) -> Callable[..., Any]:
        """Autotuners ask for it early. Nothing can be timed here, so calling it is an error."""
        return _refuse_to_time

    def launcher_cls(self, _source: Any, _metadata: Any) -> Callable[..., None]:
        return _launch

    def _load(self, *_binary: Any) -> tuple[Any, ...]:
        """The "function" is the kernel itself. With no module, Triton has nothing to unload later."""
        (resources,) = parse_kernels(self.loading.asm["amdgcn"])
        return None, self.loading, resources.vgprs, resources.scratch_bytes // 4, hardware.MAX_WORKGROUP_SIZE


def _launch(x: int, y: int, z: int, _stream: int, kernel: Any, *rest: Any) -> None:
    from triton.runtime import driver

    if driver.active.launch:
        driver.active.launch(kernel, (x, y, z), rest[_LAUNCHERS_OWN_ARGUMENTS:])


def _refuse_to_time(*_args: Any, **_kwargs: Any) -> None:
    raise CouldNotRunError("the code times a kernel, which needs a GPU")
