"""Runs what the compiler makes of a kernel on the CPU, to check it where there is no AMD GPU.

The real device pass is compiled for the real target to optimised LLVM IR, which translate/ turns into a
program for the interpreter in runtime/. It gives no timings.
"""

from amdkernel.emulator.cache import is_generated
from amdkernel.emulator.errors import BuildFailed, CannotRun, EmulatorError, KernelFault
from amdkernel.emulator.extension import build_extension, cpp_extensions, extension_files, load_extension
from amdkernel.emulator.launch import launch_ir, launch_triton
from amdkernel.emulator.native import launch_count, raise_pending_fault, watch
from amdkernel.emulator.program import build_program, run_program

NOT_CHECKED = (
    "the machine code (the emulator runs the compiler's LLVM IR, and the last bits of results can differ)",
    "races between workgroups or streams, which ran one after another",
)

__all__ = [
    "NOT_CHECKED",
    "BuildFailed",
    "CannotRun",
    "EmulatorError",
    "KernelFault",
    "build_extension",
    "build_program",
    "cpp_extensions",
    "extension_files",
    "is_generated",
    "launch_count",
    "launch_ir",
    "launch_triton",
    "load_extension",
    "raise_pending_fault",
    "run_program",
    "watch",
]
