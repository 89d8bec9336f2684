"""Runs what the compiler makes of a kernel on the CPU, to check it where there is no AMD GPU.

The real device pass is compiled for the real target to optimised LLVM IR, which translate/ turns into a
program for the interpreter in runtime/. It gives no timings.
"""

from amdkernel.emulator.cache import is_generated
from amdkernel.emulator.cpp_extension import cpp_extensions
from amdkernel.emulator.errors import BuildFailed, CannotRun, EmulatorError, KernelFault
from amdkernel.emulator.extension import build_extension, extension_files, load_extension
from amdkernel.emulator.launch import launch_ir, launch_triton
from amdkernel.emulator.native import launch_count, raise_pending_fault, watch
from amdkernel.emulator.program import build_program, run_program

NOT_CHECKED = (
    "the machine code (the emulator runs the compiler's LLVM IR, and the last bits of results can differ)",
    "races in global memory, since waves, workgroups and streams ran one after another",
)
NOT_CHECKED_IN_HIP = ("that host code keeps CPU and GPU tensors apart, since the emulator has one memory",)

__all__ = [
    "NOT_CHECKED",
    "NOT_CHECKED_IN_HIP",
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
