"""The emulator under its first name. `load_extension` and `run_program` are described in emulator/."""

from amdkernel.emulator import BuildFailed, CannotRun, KernelFault, build_program, load_extension, run_program
from amdkernel.emulator import EmulatorError as LanesError

__all__ = [
    "BuildFailed",
    "CannotRun",
    "KernelFault",
    "LanesError",
    "build_program",
    "load_extension",
    "run_program",
]
