"""Find out which builtins a target can use, by compiling a call to each.

`__has_builtin` is not enough: it says yes to __builtin_amdgcn_mfma_f32_32x32x2bf16 on gfx942, for which the
back end then has no instruction. It decides only where no call can be derived from the builtin's type.
"""

import os
import re
import tempfile
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.processes import Finished, run_tool
from amdkernel.toolchain.compiler import find_compiler

_DECLARATION = re.compile(r"FunctionDecl .* implicit .*(__builtin_amdgcn_\w+) '([^']+)'")
_INTEGER = re.compile(r"(?:(?:unsigned|int|short|long|char|_Bool|const) ?)+")
# Integer arguments may have to be constants: a mode, a size in bytes, a count.
_CONSTANTS = (0, 4, 1)


def usable(names: set[str], arch: str) -> set[str]:
    declared = _declared(names, arch)
    if not declared:
        return set()
    # A string argument, such as a fence's scope, must be a literal that only the reader can supply.
    untried = {name: kind for name, kind in _types(declared, arch).items() if "const char *" not in kind}
    failed: set[str] = set()
    for constant in _CONSTANTS:
        calls = _well_formed({name: _call(name, kind, constant) for name, kind in untried.items()}, arch)
        failing = _without_code(calls, arch)
        failed = (failed - calls.keys()) | failing
        untried = {name: kind for name, kind in untried.items() if name not in calls or name in failing}
    return declared - failed


def any_usable(names: list[str], arch: str) -> bool:
    return any(usable({name}, arch) for name in sorted(_declared(set(names), arch)))


def _declared(names: set[str], arch: str) -> set[str]:
    listing = _clang("".join(f'#if __has_builtin({name})\n"{name}"\n#endif\n' for name in names), arch, "-E")
    if listing.returncode:
        raise CouldNotRunError(f"clang cannot preprocess for {arch}: {listing.stderr}")
    return names.intersection(re.findall(r'"(\w+)"', listing.stdout))


def _types(names: set[str], arch: str) -> dict[str, str]:
    """Clang declares a builtin at its first mention, even a wrong one."""
    source = "".join(f"void use{name}() {{ {name}(); }}\n" for name in names)
    return dict(_DECLARATION.findall(_clang(source, arch, "-fsyntax-only", "-Xclang", "-ast-dump").stdout))


def _call(name: str, function_type: str, constant: int) -> str:
    """One line that defines a function which returns the builtin's result."""
    depth = 0
    for start in reversed(range(len(function_type))):
        depth += {")": 1, "(": -1}.get(function_type[start], 0)
        if depth == 0:
            break
    types = [kind for kind in function_type[start + 1 : -1].split(", ") if kind not in ("void", "...")]
    parameters = ", ".join(f"__typeof__({kind})* p{index}" for index, kind in enumerate(types))
    arguments = (str(constant) if _INTEGER.fullmatch(kind) else f"*p{i}" for i, kind in enumerate(types))
    result = f"__typeof__({function_type[:start]})"
    return f"{result} call{name}({parameters}) {{ return {name}({', '.join(arguments)}); }}"


def _well_formed(calls: dict[str, str], arch: str) -> dict[str, str]:
    log = _clang("\n".join(calls.values()), arch, "-fsyntax-only").stderr if calls else ""
    wrong = set(map(int, re.findall(r":(\d+):\d+: error", log)))
    return {name: call for line, (name, call) in enumerate(calls.items(), start=1) if line not in wrong}


def _without_code(calls: dict[str, str], arch: str) -> set[str]:
    """The back end stops at its first failure, so halve the calls until each failure stands alone."""
    if not calls or _clang("\n".join(calls.values()), arch, "-c", "-O1").returncode == 0:
        return set()
    if len(calls) == 1:
        return set(calls)
    items = list(calls.items())
    return _without_code(dict(items[::2]), arch) | _without_code(dict(items[1::2]), arch)


def _clang(source: str, arch: str, *mode: str) -> Finished:
    with tempfile.TemporaryDirectory(prefix="pagecheck-") as folder:
        path = Path(folder, "probe.c")
        path.write_text(source + "\n", encoding="utf-8")
        command = [str(find_compiler().path), "-x", "c", "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}"]
        command += ["-nogpulib", "-w", "-ferror-limit=0", "-fno-crash-diagnostics", *mode, str(path)]
        command += ["-o", str(path.with_suffix(".o"))] if "-c" in mode else []
        return run_tool(command, {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"})  # a stack trace is slow
