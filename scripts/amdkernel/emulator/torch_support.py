"""What building against this Python's PyTorch takes, whether it is a CPU, ROCm or CUDA build."""

from __future__ import annotations

import ctypes
import functools
import re
import shutil
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from amdkernel.emulator import cache, native
from amdkernel.text import read_text

# Every header that declares streams, guards or the device's properties leads to runtime/torch_device.h.
_REPLACED = (
    *(f"c10/{{0}}/{{1}}{name}.h" for name in ("Stream", "Guard", "Exception", "Functions", "Macros")),
    *(f"ATen/{{0}}/{name}.h" for name in ("{1}Context", "{1}ContextLight", "Exceptions")),
    *(f"ATen/hip/impl/HIP{name}MasqueradingAsCUDA.h" for name in ("GuardImpl", "Stream")),
)
# Few kernels use these, and they would take half of every build's time even when precompiled.
_HEAVY_PARTS = ("nn", "optim", "data")
_USES_HEAVY_PART = re.compile(r"\b(?:nn|optim|data)::|(?:torch/|torch::|namespace )(?:nn|optim|data)\b")
_ON_CPU = {"kCUDA": "kCPU", "kHIP": "kCPU", "CUDA": "CPU", "AutogradCUDA": "AutogradCPU", "cuda()": "cpu()"}
_ON_CPU |= {'"cuda"': '"cpu"', '"cuda:0"': '"cpu"'}
_WORD_OR_STRING = re.compile(r'(?m)^\s*#\s*(?:include|if|elif).*|"(?:\\.|[^"\\\n])*"|(?<=[.>])cuda\(\)|\w+')
_GPU_FOLDERS = ("ATen/cuda", "c10/cuda", "THC")
# Older names that many extensions include, and that only a GPU build of PyTorch ships.
_RENAMED = {
    f"{prefix}/{prefix}{old}.cuh": f"ATen/hip/{new}.cuh"
    for prefix in ("THC", "THH")
    for old, new in (("Atomics", "Atomic"), ("DeviceUtils", "DeviceUtils"))
}


def _package() -> Path:
    import torch

    return Path(torch.__file__).parent


def include_dirs() -> list[Path]:
    """A wheel has the headers inside the package, and conda has them in the environment."""
    python = Path(sysconfig.get_path("include"))
    roots = [_package() / "include", python.parent]
    root = next((root for root in roots if (root / "torch" / "extension.h").exists()), roots[0])
    return [root, root / "torch" / "csrc" / "api" / "include", python]


def flags() -> list[str]:
    import torch

    defines = ["TORCH_EXTENSION_NAME=kernel", "TORCH_API_INCLUDE_EXTENSION_H", "USE_ROCM=1", "HIPBLAS_V2"]
    defines += ["__HIP_PLATFORM_AMD__=1", f"_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    folders = [f"-I{headers()}", *(f"-isystem{folder}" for folder in include_dirs())]
    return [*folders, *(f"-D{define}" for define in defines)]


def lean_flags(texts: Iterable[str]) -> list[str]:
    """Flags that leave out the heavy parts of PyTorch's C++ API, unless one of `texts` names one."""
    return [] if any(map(_USES_HEAVY_PART.search, texts)) else [f"-I{headers() / 'lean'}"]


def libraries() -> list[str]:
    folder = _package() / "lib"
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lc10", "-ltorch_cpu", "-ltorch_python"]


def on_cpu(text: str) -> str:
    """Where a source names PyTorch's GPU, as a device or a dispatch key, it now names the CPU."""
    return _WORD_OR_STRING.sub(lambda found: _ON_CPU.get(found[0], found[0]), text)


def with_hip_names(text: str) -> str:
    """CUDA's names and headers become HIP's, as in PyTorch's builder on ROCm."""
    if not re.search("(?i:cuda)|cub|curand|THC", text):
        return text
    from torch.utils.hipify import hipify_python as hipify

    text = hipify.RE_PYTORCH_PREPROCESSOR.sub(lambda found: str(hipify.PYTORCH_MAP[found[0]]), text)
    include = rf"(#\s*include\s*[<\"])((?:{'|'.join(_GPU_FOLDERS)})/[^>\"]+)"
    return re.sub(include, lambda found: found[1] + hipify.get_hip_file_path(found[2]), text)


@functools.cache
def headers() -> Path:
    """An include folder with PyTorch's GPU headers as a ROCm build has them, which a CPU build does not."""
    import torch

    ours = sorted(native.SOURCES.glob("torch_*.h"))

    def write(folder: Path) -> None:
        from torch.utils.hipify.hipify_python import get_hip_file_path

        root, texts = include_dirs()[0], {f"lean/torch/{part}.h": "" for part in _HEAVY_PARTS}
        texts |= {old: f"#include <{new}>\n" for old, new in _RENAMED.items()}
        for path in (path for name in _GPU_FOLDERS for path in (root / name).rglob("*.*h")):
            name = str(path.relative_to(root))
            texts[get_hip_file_path(name)] = with_hip_names(read_text(path))
            texts[name] = f"#include <{get_hip_file_path(name)}>\n"
        for pattern in _REPLACED:
            for names in (("cuda", "CUDA"), ("hip", "HIP")):
                texts[pattern.format(*names)] = "#include <torch_device.h>\n"
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for path in ours:
            shutil.copyfile(path, folder / path.name)

    key = (cache.digest(ours), _REPLACED, _RENAMED, _HEAVY_PARTS, str(torch.__version__), _package())
    return cache.cached("headers", key, write)


@functools.cache
def install_allocator() -> None:
    """From here on the emulator knows the bounds of every new tensor."""
    import torch

    source, interpreter = native.SOURCES / "torch_allocator.cpp", native.interpreter() / "interpreter.so"

    def build(folder: Path) -> None:
        compile_flags = ["-std=c++20", "-fPIC", "-shared", "-w", *flags()]
        native.run_compiler(*compile_flags, source, interpreter, *libraries(), "-o", folder / "allocator.so")

    native.library()
    key = (cache.digest([source]), interpreter, str(torch.__version__), _package())
    ctypes.CDLL(str(cache.cached("allocator", key, build) / "allocator.so"))
