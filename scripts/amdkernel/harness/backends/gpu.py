"""A real GPU, AMD's or NVIDIA's. It is the only back end whose times say anything about a kernel."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from amdkernel.harness import clock, memory
from amdkernel.harness.backends.base import Backend
from amdkernel.harness.cases import Case
from amdkernel.harness.machine import Machine
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, Status, UnsupportedError
from amdkernel.harness.task import Task
from amdkernel.harness.tensors import only_tensors
from amdkernel.harness.tracebacks import is_from_triton_compiler
from amdkernel.text import read_text
from amdkernel.toolchain.fake_driver import require_working_triton

_NVIDIA_HEADERS = Path(__file__).parents[1] / "nvidia"
# PyTorch's builder turns these off, and ordinary HIP and CK code needs them.
_HALF_MACROS = (
    "__HIP_NO_HALF_OPERATORS__",
    "__HIP_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF2_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
)
_MISSING_TOOL = re.compile(r"Ninja is required|(?:CUDA|ROCM)_HOME|: not found|Python\.h")
_MISSING_LIBRARY = re.compile(
    r"error: '?(?:hip[a-z]*|roc[a-z]+|ck|ck_tile|thrust)/\S+ (?:file not found|No such)"
)
_AMD_ONLY = re.compile(r"error.*(?:__builtin_amdgcn|\bhip[A-Z_]|__hip_|ext_vector_type)")
_LOG_LINES = 30


class Gpu(Backend):
    def load(self, kernel: KernelFiles, task: Task) -> Callable[..., Any]:
        if not kernel.is_hip:
            return super().load(kernel, task)
        return _extension(kernel.path, self.host.machine, self.host.scratch)

    def before_call(self, case: Case, inputs: Sequence[Any]) -> None:
        memory.poison_free_gpu_memory(sum(block.size for block in self.host.blocks()))
        if case.origin == "ordering":
            clock.deliver_late(only_tensors(inputs))

    def new_clock(self, method: str) -> clock.Clock:
        return clock.GraphClock() if method == "graph" else clock.GpuClock()

    def status(self) -> Status:
        machine = self.host.machine
        gaps = ["races that did not happen to show", "reads past a tensor's end whose values are thrown away"]
        if not torch.version.hip:
            gaps.insert(0, "anything on an AMD GPU, whose waves and compiler differ from this card's")
        return Status("rocjitsu" if machine.is_emulated else "gpu", not_checked=gaps)

    def blame(self, error: BaseException) -> Exception:
        if is_from_triton_compiler(error):
            require_working_triton()
        return super().blame(error)


def _extension(path: Path, machine: Machine, scratch: Path) -> Callable[..., Any]:
    """Built from a copy: on ROCm, PyTorch writes a translated file beside the source."""
    from torch.utils import cpp_extension

    source = scratch / "kernel.cu"
    source.write_text(read_text(path), encoding="utf-8")
    # Links with plain names, because PyTorch passes flags through a shell unquoted.
    (scratch / "beside").symlink_to(path.resolve().parent)
    flags = ["-O3", "-std=c++20", f"-I{scratch / 'beside'}", *(f"-U{macro}" for macro in _HALF_MACROS)]
    if not torch.version.hip:
        flags.append(f"-I{shutil.copytree(_NVIDIA_HEADERS, scratch / 'nvidia')}")
    else:
        os.environ.setdefault("PYTORCH_ROCM_ARCH", machine.arch)
        if ck := os.environ.get("CK_PATH"):
            (scratch / "ck").symlink_to(Path(ck, "include").resolve())
            flags.append(f"-I{scratch / 'ck'}")
    try:
        module = cpp_extension.load(
            "kernel", [str(source)], extra_cuda_cflags=flags, build_directory=str(scratch)
        )
    except ImportError as error:
        binding = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }'
        raise KernelError("build", f"the built kernel does not load: {error}\nIt needs {binding}") from None
    except (RuntimeError, OSError) as error:
        raise _failed_build(str(error).replace(str(source), str(path))) from None
    if not hasattr(module, "run"):
        raise KernelError("build", f'{path} exports no `run`: add m.def("run", &run) to its PYBIND11_MODULE')
    return module.run


def _failed_build(log: str) -> Exception:
    lines = log.splitlines()
    first = next((at for at, line in enumerate(lines) if re.search(r"\berror:", line)), 0)
    excerpt = "\n".join(line[:300] for line in lines[first : first + _LOG_LINES])
    if _MISSING_TOOL.search(log) or _MISSING_LIBRARY.search(log):
        return UnsupportedError(f"this machine lacks a tool or a header that the build needs:\n{excerpt}")
    if not torch.version.hip and _AMD_ONLY.search(log):
        return UnsupportedError(f"the kernel needs AMD's compiler; try --device cpu here:\n{excerpt}")
    return KernelError("build", f"the source does not compile:\n{excerpt}")
