"""Where a kernel runs: on a GPU, in Triton's interpreter, or as compiled code on the CPU.

Each is a `base.Backend`, made inside the kernel's process. The judge knows only its name and its `Status`.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from amdkernel.cli import SET_UP_HINT
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import UnsupportedError

if TYPE_CHECKING:
    from amdkernel.harness.backends.base import Backend, Host
    from amdkernel.harness.machine import Machine

GPU, INTERPRETER, COMPILED, PYTORCH = "gpu", "interpreter", "compiled", "base"
_CLASSES = {GPU: "Gpu", INTERPRETER: "Interpreter", COMPILED: "Compiled", PYTORCH: "Backend"}


def choose(machine: Machine, kernel: KernelFiles | str, triton: str = "auto") -> str:
    """The back end to start with. `kernel` may name a built-in baseline, and `triton` is `--triton`."""
    if machine.is_gpu:
        return GPU
    if isinstance(kernel, str):
        return PYTORCH
    return (
        COMPILED if kernel.is_hip or triton == COMPILED else INTERPRETER if find_spec("triton") else PYTORCH
    )


def start(name: str, host: Host) -> Backend:
    host.machine.prepare(interpret=name in (INTERPRETER, PYTORCH))
    try:
        return getattr(import_module(f"{__name__}.{name}"), _CLASSES[name])(host)
    except (ImportError, AttributeError) as error:
        raise UnsupportedError(
            f"the harness cannot drive this PyTorch or Triton ({error}). It is made for Triton 3.6 to 3.9. "
            f"{SET_UP_HINT}"
        ) from None
