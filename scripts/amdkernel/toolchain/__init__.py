"""Compile HIP, CK and Triton kernels for an AMD target with no GPU, and read what the compiler made."""

from amdkernel.hardware import TUNED_TARGETS as ARCHES

__all__ = ["ARCHES"]
