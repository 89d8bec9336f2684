"""Import a user's Python file by its path, alone or as part of the package that it lies in."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib
import importlib.util
import linecache
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from amdkernel.text import read_text

_NOT_THE_USERS = (Path(__file__).resolve().parent, Path(sysconfig.get_path("stdlib")).resolve())
_LIBRARIES = ("torch", "triton", "numpy")
_INSTALLED = {"site-packages", "dist-packages"}


def load_module(path: Path | str, import_dirs: Sequence[Path] = ()) -> ModuleType:
    """Run the file as a module, whatever its name and encoding. What its code raises is passed on.

    The files beside it become importable, and so do its top package and `import_dirs`.
    """
    path = Path(path).absolute()
    source = read_text(path)
    tree = ast.parse(source, str(path))
    sys.path[:0] = [
        str(folder.absolute()) for folder in import_dirs if str(folder.absolute()) not in sys.path
    ]
    package = _import_package(path.resolve(), tree)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    if package:
        # By its real name, as the package may import it too, and an operator can be registered only once.
        is_package = path.name == "__init__.py"
        if is_package or (path.stem.isidentifier() and path.suffix == ".py"):
            return importlib.import_module(package if is_package else f"{package}.{path.stem}")
    # Triton reads a kernel's source through this cache. An entry with no time stamp is never reloaded.
    linecache.cache[str(path)] = (len(source), None, (source + "\n").splitlines(keepends=True), str(path))
    module = ModuleType(f"amdkernel_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module
    exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    return module


def is_users_file(path: Path | str) -> bool:
    """Whether it is neither this package's, nor Python's own, nor an installed library's."""
    real = Path(path).resolve()
    others = [*_NOT_THE_USERS, *_library_folders()]
    return not _INSTALLED.intersection(real.parts) and not any(map(real.is_relative_to, others))


def _library_folders() -> list[Path]:
    """On a ROCm machine, these are often built from source and lie outside site-packages."""
    modules = (sys.modules.get(name) for name in _LIBRARIES)
    return [_folder_of(file) for module in modules if (file := getattr(module, "__file__", None))]


@functools.cache
def _folder_of(file: str) -> Path:
    return Path(file).resolve().parent


def _import_package(path: Path, tree: ast.Module) -> str:
    """Import the package that holds the file and return its name, or "" when the file needs none."""
    imports = [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]
    levels = max((node.level for node in imports if isinstance(node, ast.ImportFrom)), default=0)
    folders = list(path.parents)[:-1]
    while levels < len(folders) and (folders[levels] / "__init__.py").is_file():
        levels += 1
    if not levels:
        return ""
    top = folders[min(levels, len(folders)) - 1]
    is_taken = top.name in sys.stdlib_module_names or not _is_or_can_be(top)
    if not is_taken and str(top.parent) not in sys.path:
        sys.path.insert(0, str(top.parent))
    if not any(isinstance(node, ast.ImportFrom) and node.level for node in imports):
        return ""
    name = f"amdkernel_user_{hashlib.sha256(bytes(top)).hexdigest()[:12]}" if is_taken else top.name
    if name not in sys.modules:
        _import_folder_as(name, top)
    package = ".".join([name, *path.parent.relative_to(top).parts])
    importlib.import_module(package)
    return package


def _is_or_can_be(top: Path) -> bool:
    """Whether the folder can be imported by its own name. One called `triton` must not hide Triton."""
    if not top.name.isidentifier():
        return False
    if top.name in sys.modules:
        return str(top) in getattr(sys.modules[top.name], "__path__", ())
    return top.name not in _LIBRARIES


def _import_folder_as(name: str, folder: Path) -> None:
    start = folder / "__init__.py"
    spec = importlib.util.spec_from_file_location(name, start, submodule_search_locations=[str(folder)])
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if start.is_file():
        spec.loader.exec_module(module)
