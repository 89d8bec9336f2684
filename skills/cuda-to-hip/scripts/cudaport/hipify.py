"""Translate with whichever real hipify is installed. Files keep their names, so includes still resolve."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.processes import run_tool
from amdkernel.text import read_text
from cudaport.builds import most_jobs

PERL, CLANG, PYTORCH = "hipify-perl", "hipify-clang", "pytorch"
TOOLS = (PERL, CLANG, PYTORCH)
_HOW_TO_INSTALL = (
    f"{SET_UP_HINT} Or install ROCm's hipify-clang package, which holds hipify-perl too, and put it on PATH; "
    "or run this with a Python that has PyTorch (a CPU build will do)."
)
_PACKAGE = "_pytorch_hipify"


@dataclass(frozen=True)
class Hipify:
    name: str
    path: Path
    version: str

    def translate(self, root: Path, names: Sequence[str], flags: Sequence[str]) -> dict[str, str]:
        """The translated text of each of those files under `root`. The tool sees only copies."""
        with tempfile.TemporaryDirectory(prefix="hipify-") as folder:
            if self.name == PYTORCH:
                return _with_pytorch(self.path, root, names, Path(folder))
            copy = Path(folder, "tree")
            for name in names:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_text(read_text(root / name), encoding="utf-8")
            with ThreadPoolExecutor(most_jobs()) as pool:
                texts = pool.map(lambda name: self._with_program(copy / name, name, flags), names)
                return dict(zip(names, texts, strict=True))

    def _with_program(self, source: Path, name: str, flags: Sequence[str]) -> str:
        output = source.with_name(f"{source.name}.hipified")
        # hipify-perl's warnings take far longer than its translation, and the compiler repeats them.
        rest = ["-quiet-warnings"] if self.name == PERL else ["--", *flags]
        done = run_tool([str(self.path), str(source), f"-o={output}", *rest])
        if done.returncode or not output.exists():
            advice = " It needs CUDA's headers, and your build's -I and -D." if self.name == CLANG else ""
            raise CouldNotRunError(
                f"{self.name} failed on {name}.{advice} --hipify chooses another tool.\n{done.stderr[-2000:]}"
            )
        return read_text(output)


def find_hipify(wanted: str | None, uses_pytorch: bool) -> Hipify:
    """Only PyTorch's own knows its headers and names. hipify-clang needs CUDA, so it comes last."""
    order = (PYTORCH, PERL, CLANG) if uses_pytorch else (PERL, PYTORCH, CLANG)
    for name in [wanted] if wanted else order:
        if tool := _find_pytorch() if name == PYTORCH else _find_program(name):
            return tool
    raise CouldNotRunError(f"found no {wanted or 'hipify'} to translate with. {_HOW_TO_INSTALL}")


def _find_program(name: str) -> Hipify | None:
    folders = [os.environ.get("PATH", os.defpath), f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/bin"]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if not path:
        return None
    banner = run_tool([path, "--version"])
    lines = (line.strip() for line in (banner.stdout + banner.stderr).splitlines() if "version" in line)
    return Hipify(name, Path(path), next(lines, "of unknown version"))


def _find_pytorch() -> Hipify | None:
    spec = importlib.util.find_spec("torch")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    if not folder or not (folder / "utils" / "hipify" / "hipify_python.py").exists():
        return None
    lines = read_text(folder / "version.py").splitlines()
    version = next(
        (line.partition("=")[2].strip(" '\"") for line in lines if line.startswith("__version__")), ""
    )
    return Hipify(PYTORCH, folder / "utils" / "hipify", version)


def _with_pytorch(package: Path, root: Path, names: Sequence[str], scratch: Path) -> dict[str, str]:
    """Loaded apart from torch, whose import takes seconds and may need a driver."""
    spec = importlib.util.spec_from_file_location(_PACKAGE, package / "__init__.py")
    assert spec
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    tool = importlib.import_module(f"{_PACKAGE}.hipify_python")
    # Under numbers, the files cannot see one another, so it renames no header.
    # In a .cu or .cuh file it would turn std::max into ::max, which on the host takes only integers.
    copies = {name: scratch / f"{number}.cpp" for number, name in enumerate(names)}
    for name, copy in copies.items():
        copy.write_text(read_text(root / name), encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        results = tool.hipify(
            project_directory=str(scratch),
            output_directory=str(scratch),
            extra_files=[str(copy) for copy in copies.values()],
            hipify_extra_files_only=True,
            is_pytorch_extension=True,
            hip_clang_launch=True,
            show_progress=False,
        )
    # Its banner forbids edits, and makes PyTorch's extension builder pass the file over.
    return {
        name: read_text(results[str(copy)].hipified_path or copy).removeprefix(tool.HIPIFY_C_BREADCRUMB)
        for name, copy in copies.items()
    }
