"""A built PyTorch extension, and which of its functions is the kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amdkernel.emulator.errors import BuildFailed

Function = Callable[..., Any]


@dataclass
class Extension:
    module: Any  # what PYBIND11_MODULE exports, or None
    operators: list[str]  # what TORCH_LIBRARY registers, as namespace::name
    files: list[Path]  # the sources and their own headers
    wrap: Callable[[Function], Function] = lambda function: function

    def entry_point(self) -> Function:
        """The function or operator that is called `run`, or else the only one."""
        import torch

        exported = vars(self.module).items() if self.module else ()
        functions = {name: value for name, value in exported if callable(value) and name[0] != "_"}
        for operator in self.operators:
            namespace, _, name = operator.partition("::")
            functions.setdefault(name, self.wrap(functools.reduce(getattr, (namespace, name), torch.ops)))
        if "run" in functions or len(functions) == 1:
            return functions.get("run", next(iter(functions.values())))
        others = f", only {', '.join(functions)}" if functions else ""
        binding = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }'
        raise BuildFailed(f"{self.files[0]} exports no `run`{others}: add {binding}")


def registered_operators() -> set[str]:
    import torch

    return {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
