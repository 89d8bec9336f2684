"""Run by the user's own interpreter, of any age: print what its PyTorch says, a JSON line for each stage.

The build is printed before the GPU is touched, so it is known even when the runtime then hangs or aborts.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import re
import sys
from pathlib import Path
from typing import Any

MARK = "torch-probe: "
# These are imported, which is quick and shows a mismatch. The others take long, so only their files are read.
IMPORTED = ("torchvision", "torchaudio")
COMPILED = (*IMPORTED, "vllm", "xformers", "flash_attn_2_cuda", "sgl_kernel")
CUDA_LIBRARY = re.compile(rb"\0(lib(?:cudart|torch_cuda|c10_cuda)\.so[.0-9]*)\0")
HEAD_BYTES = 8 << 20  # a library names the libraries that it needs near its start


def main() -> None:
    del sys.path[0]  # this folder's modules must not shadow any that PyTorch imports
    try:
        import torch
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        say(missing=missing, error=f"{type(error).__name__}: {error}")
        return
    try:
        hip, cuda = (getattr(torch.version, name, None) for name in ("hip", "cuda"))
        say(version=str(torch.__version__), hip=hip, cuda=cuda)
        say(built_for=built_for(torch))
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        say(count=count)
        say(devices=[describe(torch.cuda.get_device_properties(index), hip) for index in range(count)])
    except Exception as error:
        say(error=f"{type(error).__name__}: {error}")
        return
    if hip and "--companions" in sys.argv:
        for name in COMPILED:
            examine(name)


def examine(name: str) -> None:
    """Say whether a package that is compiled against PyTorch is a CUDA build, and whether it imports."""
    spec = importlib.util.find_spec(name)
    if not (spec and spec.origin):
        return
    origin = Path(spec.origin)
    libraries = sorted(origin.parent.rglob("*.so")) if spec.submodule_search_locations else [origin]
    found: dict[str, Any] = {"name": name, "needs": cuda_dependency(libraries)}
    say(companion=found)
    if name in IMPORTED:
        try:
            found["version"] = str(getattr(importlib.import_module(name), "__version__", ""))
        except Exception as error:
            found["error"] = f"{type(error).__name__}: {error}"
    say(companion={**found, "done": True})


def cuda_dependency(libraries: list[Path]) -> str | None:
    """The CUDA library that these need. A package that also has a library for ROCm is no CUDA build."""
    needed = None
    for library in libraries:
        try:
            with library.open("rb") as file:
                head = file.read(HEAD_BYTES)
        except OSError:
            continue
        if b"libamdhip64.so" in head:
            return None
        if found := CUDA_LIBRARY.search(head):
            needed = found[1].decode()
    return needed


def built_for(torch: Any) -> list[str]:
    """In many versions get_arch_list() is empty whenever no GPU is available."""
    flags = getattr(getattr(torch, "_C", None), "_cuda_getArchFlags", None)
    return (flags() or "").split() if flags else list(getattr(torch.cuda, "get_arch_list", list)())


def describe(gpu: Any, hip: str | None) -> dict[str, Any]:
    arch = gpu.gcnArchName.partition(":")[0] if hip else f"sm_{gpu.major}{gpu.minor}"
    return {"arch": arch, "name": gpu.name, "units": gpu.multi_processor_count, "bytes": gpu.total_memory}


def say(**values: Any) -> None:
    print(f"\n{MARK}{json.dumps(values)}", flush=True)


if __name__ == "__main__":
    main()
