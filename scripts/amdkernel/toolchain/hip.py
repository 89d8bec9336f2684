"""Compile a HIP or CK file for one target."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from amdkernel.processes import run_tool
from amdkernel.text import read_text
from amdkernel.toolchain import binding
from amdkernel.toolchain.assembly import parse_kernels
from amdkernel.toolchain.build import Build
from amdkernel.toolchain.compiler import Compiler, find_compiler

DECLARATIONS_NOTE = "PyTorch's headers were replaced by declarations, so the binding itself is unchecked."
LEFT_OUT_NOTE = "Left out, with any template kernel that only they launch"


def compile_hip(path: Path | str, arch: str, flags: Sequence[str] = ()) -> Build:
    """Compile and assemble the device code, and read its kernels. PyTorch is not needed."""
    with tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        unit = _Unit(Path(path), arch, flags, Path(folder))
        build = unit.device_code()
        binding_is_unguarded = not build.ok and binding.missing_headers(build.log)
        binding_makes_the_kernels = build.ok and not build.kernels and binding.GUARD in unit.text
        return _with_binding(unit, build) if binding_is_unguarded or binding_makes_the_kernels else build


def compile_object(path: Path | str, arch: str, output: Path | str, flags: Sequence[str] = ()) -> Build:
    """Compile host and device code to an object file, as a real build would."""
    with tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        return _Unit(Path(path), arch, flags, Path(folder)).compile("-c", "-o", str(output))


class _Unit:
    """A source file on its way through the compiler. Changes go to a copy, under the original's name."""

    def __init__(self, path: Path, arch: str, flags: Sequence[str], scratch: Path) -> None:
        self.text = read_text(path)
        self.compiler: Compiler = find_compiler()
        self.original = self.source = path.absolute()
        self.arch = arch
        self.flags = [binding.ON_ROCM] * bool(binding.included_headers(self.text)) + list(flags)
        self.scratch = scratch
        if b"\0" in path.read_bytes():  # UTF-16 or UTF-32, which clang does not read
            self.replace_text(self.text)

    def replace_text(self, text: str) -> None:
        self.text = text
        self.source = self.scratch / "copy.hip"
        name = json.dumps(str(self.original), ensure_ascii=False)
        self.source.write_text(f"#line 1 {name}\n{text}", encoding="utf-8", errors="replace")

    def compile(self, *mode: str) -> Build:
        command = [*self.compiler.hip_command(self.arch), *self.flags]
        if self.source != self.original:
            command += ["-iquote", str(self.original.parent)]
        return self.compiler.build([*command, str(self.source), *mode], self.arch)

    def device_code(self) -> Build:
        listing, code_object = self.scratch / "device.s", str(self.scratch / "device.o")
        device_only = ("--cuda-device-only", "-Wno-unused-command-line-argument")
        build = self.compile(*device_only, "-S", "-o", str(listing))
        if not build.ok:
            return build
        # -S copies inline assembly unread, so only assembling shows whether the target has it.
        assembled = run_tool([*self.compiler.assembler_command(self.arch), str(listing), "-o", code_object])
        if assembled.returncode:
            located = self.compile(*device_only, "-c", "-o", code_object)
            if not located.ok:
                return located
        build.kernels = self.compiler.with_readable_names(parse_kernels(read_text(listing)))
        return build


def _with_binding(unit: _Unit, build: Build) -> Build:
    """Compile against declarations of PyTorch's API, so that the binding instantiates its templates."""
    stubs = binding.StubHeaders(unit.scratch / "include")
    unit.flags += stubs.flags
    stubs.add(binding.included_headers(unit.text) | binding.missing_headers(build.log))
    left_out: list[str] = []
    while not (build := unit.device_code()).ok:
        if stubs.add(binding.missing_headers(build.log)):
            continue
        text, names = binding.blank_failing_host_code(unit.text, unit.original, build.log)
        if not names:
            break
        unit.replace_text(text)
        left_out += names
    build.notes.append(DECLARATIONS_NOTE)
    if left_out:
        build.notes.append(
            f"{LEFT_OUT_NOTE}: {', '.join(left_out)}. "
            "They are host code that does not compile against those declarations."
        )
    return build
