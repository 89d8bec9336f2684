"""An exception from a user's file, cut down to the user's own lines."""

from __future__ import annotations

import traceback
from pathlib import Path

from amdkernel.modules import is_users_file

_FRAMES_SHOWN = 2
_DOES_NOT_BUILD = ("CompilationError", "CompileTimeAssertionFailure", "OutOfResources")
_MESSAGE_LINES = 40
NEEDS_OLDER_TRITON = "the kernel needs an older Triton than this one"


def explain(error: BaseException) -> str:
    """The innermost message first, then the lines that led to it."""
    frames = [
        frame
        for link in causes(error)
        for frame in traceback.extract_tb(link.__traceback__)
        if is_users_file(frame.filename) and frame.line
    ]
    # Triton's compiler puts the source line in an outer error; its interpreter only repeats the inner one.
    told = [link for link in causes(error)[::-1] if type(link).__name__ != "InterpreterError"] or [error]
    lines = "\n".join(f"{type(link).__name__}: {link}" for link in told).splitlines()[:_MESSAGE_LINES]
    lines += [f"  at {Path(at.filename).name}:{at.lineno}: {at.line}" for at in frames[-_FRAMES_SHOWN:]]
    return "\n".join(lines)


def causes(error: BaseException) -> list[BaseException]:
    """The error, its cause, and so on."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def uses_what_triton_removed(error: BaseException) -> bool:
    """Such a kernel may be right under the Triton that it was written for."""
    root = causes(error)[-1]
    return isinstance(root, NotImplementedError) and "removed" in str(root)


def is_from_triton_compiler(error: BaseException) -> bool:
    """Whether Triton refused to compile or load a kernel."""
    places = [
        (frame.f_globals.get("__name__"), frame.f_code.co_name)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    is_named = any(type(link).__name__ in _DOES_NOT_BUILD for link in causes(error))
    return is_named or ("triton.compiler.compiler", "compile") in places
