"""Assemble AMD GPU assembly for one target."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from amdkernel.toolchain.assembly import parse_kernels
from amdkernel.toolchain.build import Build
from amdkernel.toolchain.compiler import find_compiler

_TARGET = re.compile(r'^\s*\.amdgcn_target\s+"[^"]*-(gfx[\w-]+?)(?::[^"]*)?"', re.MULTILINE)
# What describes the code to the loader. Each LLVM release spells these a little differently.
_DESCRIPTIONS = re.compile(
    r"^[ \t]*\.(?:amdgcn_target|amdhsa_code_object_version)\b[^\n]*"
    r"|^[ \t]*\.(amdhsa_kernel|amdgpu_metadata|amdgpu_info)\b.*?\.end_\1",
    re.MULTILINE | re.DOTALL,
)


def assemble(text: str, arch: str, name: str = "input.s") -> Build:
    """Takes a few instructions or a compiler's whole listing. The log calls the text `name`."""
    build = _run_assembler(text, arch, name)
    declared = _TARGET.search(text)
    if (
        not build.ok
        and declared
        and declared[1] == arch
        and "does not match the specified target id" in build.log
    ):
        # Triton and FlyDSL bring an LLVM that is newer than ROCm's. Line numbers stay as they were.
        instructions = _DESCRIPTIONS.sub(lambda match: "\n" * match[0].count("\n"), text)
        build = _run_assembler(instructions, arch, name)
        build.notes.append(
            "Another LLVM version wrote this listing, so only its instructions were assembled."
        )
    if build.ok:
        build.kernels = find_compiler().with_readable_names(parse_kernels(text))
    return build


def _run_assembler(text: str, arch: str, name: str) -> Build:
    compiler = find_compiler()
    with tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        source = Path(folder, "input.s")
        source.write_text(text + "\n", encoding="utf-8")
        command = [*compiler.assembler_command(arch), str(source), "-o", str(source.with_suffix(".o"))]
        build = compiler.build(command, arch)
    build.log = build.log.replace(str(source), name)
    return build
