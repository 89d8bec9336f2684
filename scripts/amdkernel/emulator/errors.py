"""The emulator's three ways to fail, and which of them a failed build deserves."""

import re

from amdkernel.cli import SET_UP_HINT


class EmulatorError(Exception):
    """Its message is fit to show to the kernel's author."""


class CannotRun(EmulatorError):
    """The emulator or this machine lacks something. That says nothing about whether the kernel is right."""


class BuildFailed(EmulatorError):
    """The source is not valid HIP for the target."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log  # all that the compiler said


class KernelFault(EmulatorError):
    """The source ran and did something that is wrong on a GPU too."""


KERNEL_FAULT, CANNOT_RUN = 113, 114  # EmulatorStatus in runtime/api.h

_FIRST_ERROR = re.compile(r"(?m)^.*\berror:.*")
_LIBRARY_HEADER = re.compile(
    r"'?((?:(?:hip|roc|amd_)\w*|ck|ck_tile|thrust|miopen|rccl|torch|ATen|c10|TH[CH]|pybind11)/[^':]+|(?:hip|roc)\w+\.h|Python\.h)"
    r"(?:' file not found|: No such file)"
)
_LOG_LINES = 30


def failure(status: int, message: str) -> EmulatorError:
    """The error for what the runtime reports."""
    return KernelFault(message) if status == KERNEL_FAULT else not_modelled(message)


def not_modelled(what: str) -> CannotRun:
    return CannotRun(
        f"the emulator does not model {what}. This is no verdict on the kernel: "
        "compile it with inspect_kernel.py, and check its numerics on an AMD GPU."
    )


def first_error(log: str) -> str:
    found = _FIRST_ERROR.search(log)
    return found[0] if found else ""


def excerpt(log: str) -> str:
    """From the first error on, since later ones often follow from it."""
    lines = log[log.find(first_error(log)) :].splitlines()
    return "\n".join(line[:300] for line in lines[:_LOG_LINES])


def failed_build(log: str) -> EmulatorError:
    """Blames the source only for a compiler's own complaint about it."""
    error = first_error(log)
    if re.search("unsupported (?:target|CK)", error):  # a kernel's way to ask for another GPU or CK
        return CannotRun(error.partition("error:")[2].strip().strip('"'))
    if header := _LIBRARY_HEADER.search(error):
        hint = (
            "Set CK_PATH to a checkout of Composable Kernel." if header[1].startswith("ck") else SET_UP_HINT
        )
        return CannotRun(f"this machine lacks the header {header[1]}. {hint}")
    if not error or re.search("No space left|unable to execute command|out of memory|Killed", log):
        return CannotRun(f"the compiler stopped for a reason that is not the source's:\n{excerpt(log)}")
    return BuildFailed(f"the source does not compile:\n{excerpt(log)}", log)
