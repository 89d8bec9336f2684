"""The device that a run uses, and the record of it."""

from __future__ import annotations

import os
import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.options import Options
from amdkernel.remote import rocjitsu


@dataclass(frozen=True)
class Machine:
    device: str  # "cpu" or "cuda"
    arch: str  # the GPU's own, or the target that is emulated on the CPU
    is_emulated: bool = False  # the "GPU" is AMD's rocjitsu, which is slow and whose times mean nothing

    @property
    def is_gpu(self) -> bool:
        return self.device == "cuda"

    @property
    def runs_large_shapes(self) -> bool:
        return self.is_gpu and not self.is_emulated

    def prepare(self, interpret: bool = True) -> None:
        """Call in each process before any user code: Triton reads its mode when it is imported."""
        os.environ["TRITON_INTERPRET"] = "1" if interpret and not self.is_gpu else "0"
        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = False

    def for_user_code(self) -> AbstractContextManager[Any]:
        """With no GPU, code inside may still name "cuda" and ask which target it is on."""
        if self.is_gpu:
            return nullcontext()
        from amdkernel.toolchain.fake_device import fake_gpu

        return fake_gpu(self.arch, "cpu")

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()

    def environment(self) -> dict[str, Any]:
        versions = {"Python": platform.python_version(), "PyTorch": str(torch.__version__)}
        if find_spec("triton"):
            import triton

            versions["Triton"] = triton.__version__
        if not self.is_gpu:
            return {"device": "CPU", "arch": f"standing in for {self.arch}", "versions": versions}
        versions.update({"HIP": torch.version.hip} if torch.version.hip else {"CUDA": torch.version.cuda})
        gpu = torch.cuda.get_device_properties(0)
        sizes = {"compute_units": gpu.multi_processor_count, "memory_gib": round(gpu.total_memory / 2**30)}
        return {"device": gpu.name or "a GPU", "arch": self.arch, **sizes, "versions": versions}


def find_machine(options: Options) -> Machine:
    if options.device == "cpu":
        return Machine("cpu", options.arch)
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        arch = gpu.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{gpu.major}{gpu.minor}"
        return Machine("cuda", arch, rocjitsu.is_active())
    if options.device == "cuda":
        raise CouldNotRunError(
            f"PyTorch {torch.__version__} sees no GPU. Check the driver and that this is a ROCm build of "
            "PyTorch, or leave out --device to check the kernel's logic on the CPU."
        )
    return Machine("cpu", options.arch)
