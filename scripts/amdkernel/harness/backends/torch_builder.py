"""Build a HIP or CK kernel for a real GPU with PyTorch's own builder, and load it."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import torch

from amdkernel.emulator.errors import BuildFailed, excerpt, failed_build, first_error
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, UnsupportedError
from amdkernel.remote.files import needed_by
from amdkernel.text import read_text
from amdkernel.toolchain.compiler import find_compiler
from amdkernel.toolchain.extension import Extension, registered_operators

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
_MISSING_TOOL = re.compile(r"(?m)^.*(?:Ninja is required|(?:CUDA|ROCM)_HOME|: not found|cannot find -l).*")
_CUDA_HEADER = re.compile(r"'(?:cuda|cublas|cub/)\S*' file not found")
_AMD_ONLY = re.compile(r"error.*(?:__builtin_amdgcn|\bhip[A-Z_]|__hip_|ext_vector_type)")
_UNIT = "amdkernel_unit"  # the start of the name of each source's copy


def prepare(arch: str) -> None:
    """Point the builder at this GPU and at a whole ROCm. It also serves a kernel that calls it by itself."""
    from torch.utils import cpp_extension

    # ninja and rocm-sdk lie beside a virtual environment's Python, whether or not it was activated.
    os.environ["PATH"] = os.pathsep.join(
        [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
    )
    if not torch.version.hip:
        return
    os.environ["PYTORCH_ROCM_ARCH"] = arch  # images list many targets, and MFMA code builds for few of them
    if not os.environ.get("ROCM_HOME"):
        # Among ROCm's wheels PyTorch picks the runtime, which lacks headers that its own ones include.
        cpp_extension.ROCM_HOME = os.environ["ROCM_HOME"] = str(find_compiler().rocm)
        cpp_extension.IS_HIP_EXTENSION = True


def build(kernel: KernelFiles, arch: str, scratch: Path) -> Extension:
    """Built from copies, because on ROCm PyTorch writes a translated file beside each source."""
    from torch.utils import cpp_extension

    prepare(arch)
    sources = [kernel.path, *kernel.sources]
    # In a .cu file, PyTorch's hipify would turn std::max into the ::max of integers.
    copies = [scratch / f"{_UNIT}{n}{'.hip' if torch.version.hip else '.cu'}" for n in range(len(sources))]
    for source, copy in zip(sources, copies, strict=True):
        copy.write_text(read_text(source), encoding="utf-8")
    flags = ["-O3", "-std=c++20", *(f"-U{macro}" for macro in _HALF_MACROS)]
    flags += [
        *(f"-D{macro}" for macro in kernel.macros),
        *(f"-I{path}" for path in _folders(kernel, scratch)),
    ]
    before = registered_operators()
    try:
        cpp_extension.load(
            "kernel",
            list(map(str, copies)),
            extra_cuda_cflags=[shlex.quote(flag).replace("$", "$$") for flag in flags],  # for ninja's shell
            build_directory=str(scratch),
            is_python_module=False,
        )
    except (RuntimeError, OSError) as error:
        raise _blame(f"{error}\n{error.__cause__ or ''}", sources, scratch) from None
    module = _import(scratch / "kernel.so")
    return Extension(module, sorted(registered_operators() - before), needed_by(sources, kernel.includes))


def _folders(kernel: KernelFiles, scratch: Path) -> list[Path]:
    folders = [*(source.resolve().parent for source in (kernel.path, *kernel.sources)), *kernel.includes]
    if not torch.version.hip:
        folders.append(shutil.copytree(_NVIDIA_HEADERS, scratch / "nvidia"))
    elif ck := os.environ.get("CK_PATH"):
        folders.append(Path(ck, "include"))
    # Links with plain names, because hipcc and nvcc pass their arguments through a second shell.
    links = {folder.resolve(): scratch / f"include{n}" for n, folder in enumerate(folders)}
    for folder, link in links.items():
        link.symlink_to(folder)
    return list(links.values())


def _import(binary: Path) -> ModuleType | None:
    """None when it has no PYBIND11_MODULE, and only registers operators."""
    initialiser = re.search(rb"\0PyInit_(\w+)\0", binary.read_bytes())
    if not initialiser:
        return None
    loader = importlib.machinery.ExtensionFileLoader(initialiser[1].decode(), str(binary))
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(loader.name, loader, origin=loader.path)
    )
    loader.exec_module(module)
    return module


def _blame(log: str, sources: Sequence[Path], scratch: Path) -> Exception:
    """The kernel is wrong only if the compiler complains of its own lines."""
    own = re.escape(str(scratch))
    names_its_lines = re.search(rf"(?m)^{own}/(?:{_UNIT}|include)\S*[:(]\d+|note: .*{own}/", log)
    log = re.sub(rf"{own}/{_UNIT}(\d+)(?:_hip)?\.(?:hip|cu)\b", lambda copy: str(sources[int(copy[1])]), log)
    log = re.sub(rf"{own}/include\d+", lambda link: str(Path(link[0]).resolve()), log)
    if missing := _MISSING_TOOL.search(log):
        return UnsupportedError(
            f"this machine lacks a tool or a library that the build needs:\n{missing[0][-300:]}"
        )
    if symbol := re.search(r"undefined symbol: (\S+)", log):
        return UnsupportedError(
            f"nothing defines {symbol[1]}. If another of your files does, name it with --source."
        )
    if _CUDA_HEADER.search(first_error(log)):
        return UnsupportedError(f"a header still names CUDA's; port it to HIP first:\n{excerpt(log)}")
    if not torch.version.hip and _AMD_ONLY.search(log):
        return UnsupportedError(f"the kernel needs AMD's compiler; try --device cpu here:\n{excerpt(log)}")
    failure = failed_build(log)
    if not isinstance(failure, BuildFailed):
        return UnsupportedError(str(failure))
    if not names_its_lines:
        return UnsupportedError(f"the build failed outside the kernel's own files:\n{excerpt(log)}")
    return KernelError("build", str(failure))
