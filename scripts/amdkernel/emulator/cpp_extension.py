"""Makes `load` and `load_inline` of torch.utils.cpp_extension build for the emulator."""

from __future__ import annotations

import inspect
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from amdkernel.emulator import cache
from amdkernel.emulator.errors import BuildFailed, first_error
from amdkernel.emulator.extension import build_extension

Arguments = dict[str, Any]
# PyTorch defines these. Most code builds without them, and each setting needs its own precompiled headers.
_NO_HALF = ("__HIP_NO_HALF_OPERATORS__", "__HIP_NO_HALF_CONVERSIONS__")


@contextmanager
def cpp_extensions(arch: str) -> Iterator[None]:
    from torch.utils import cpp_extension

    def replacing(real: Callable[..., Any], sources: Callable[[Arguments], list[Any]]) -> Callable[..., Any]:
        def load(*positional: Any, **named: Any) -> Any:
            arguments = inspect.signature(real).bind(*positional, **named).arguments
            return _load(sources(arguments), arguments, arch)

        load.__signature__ = inspect.signature(real)  # type: ignore[attr-defined]
        return load

    load = replacing(cpp_extension.load, lambda arguments: _listed(arguments["sources"]))
    with mock.patch.multiple(
        cpp_extension, load=load, load_inline=replacing(cpp_extension.load_inline, _written)
    ):
        yield


def _load(sources: list[Any], arguments: Arguments, arch: str) -> Any:
    flags = " ".join([*_listed(arguments.get("extra_cflags")), *_listed(arguments.get("extra_cuda_cflags"))])
    words = shlex.split(re.sub(r"(^| )(-[DIU]) ", r"\1\2", flags.replace("-isystem", "-I")))
    defines, folders, undefined = (
        [x[2:] for x in words if x.startswith(flag)] for flag in ("-D", "-I", "-U")
    )
    folders += _listed(arguments.get("extra_include_paths"))

    def build(*more: str) -> Any:
        unique, name = list(dict.fromkeys([*defines, *more])), arguments["name"]
        return build_extension(sources, arch=arch, include_dirs=folders, defines=unique, name=name).module

    try:
        return build()
    except BuildFailed as error:
        clashes = re.search("ambiguous|redefinition", first_error(str(error))) and "__half" in str(error)
        if not clashes:
            raise
        return build(*(f"{macro}=1" for macro in _NO_HALF if macro not in undefined))


def _written(arguments: Arguments) -> list[Path]:
    """The files that `load_inline` makes of its arguments."""
    host, device = ("\n".join(_listed(arguments.get(name))) for name in ("cpp_sources", "cuda_sources"))
    if functions := _listed(arguments.get("functions")):
        exports = "".join(f'm.def("{name}", torch::wrap_pybind_function({name}));' for name in functions)
        host += f"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {exports} }}\n"
    texts = {"main.cpp": f"#include <torch/extension.h>\n#line 1\n{host}"}
    if device:
        texts["hip.hip"] = f"#include <torch/types.h>\n#line 1\n{device}"

    def write(folder: Path) -> None:
        for file, text in texts.items():
            (folder / file).write_text(text, encoding="utf-8")

    folder = cache.cached("inline", texts, write)
    return [folder / file for file in texts]


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, (str, os.PathLike)) else list(value or ())
