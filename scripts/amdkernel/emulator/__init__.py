"""Runs what the compiler makes of a kernel on the CPU, to check it where there is no AMD GPU.

The real device pass is compiled for the real target to optimised LLVM IR, which translate/ turns into a
program for the interpreter in runtime/. It gives no timings.
"""

from amdkernel.emulator.errors import BuildFailed, CannotRun, EmulatorError, KernelFault
from amdkernel.emulator.extension import build_extension, cpp_extensions, load_extension
from amdkernel.emulator.launch import launch_ir, launch_triton
from amdkernel.emulator.native import launch_count, on_progress, raise_pending_fault
from amdkernel.emulator.program import build_program, run_program

NOT_CHECKED = (
    "The emulator runs the compiler's LLVM IR, not the machine code, and its last bits can differ from a GPU's.",
    "Workgroups and streams run one after another, so races between them in global memory can go unseen.",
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
    "launch_count",
    "launch_ir",
    "launch_triton",
    "load_extension",
    "on_progress",
    "raise_pending_fault",
    "run_program",
]
