"""Translates AMDGPU LLVM IR into the interpreter's instructions, which work on one scalar a lane.

What has no translation becomes an instruction that stops the run with the reason, so a kernel is refused
only if it really gets there.
"""
