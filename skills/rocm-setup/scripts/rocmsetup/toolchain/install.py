"""The steps that build a toolchain. Each one can be run again after an interruption."""

from __future__ import annotations

import platform
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from rocmsetup.toolchain import HERE, SetupError, Toolchain, run, say
from rocmsetup.toolchain.apt import Apt
from rocmsetup.toolchain.headers import install_hip_headers

Step = Callable[[Toolchain], None]


def install_conda_packages(toolchain: Toolchain) -> None:
    """Python, CPU PyTorch and LLVM come from conda-forge, through py-rattler so that conda is not needed."""
    scratch = toolchain.home / "installer"
    shutil.rmtree(scratch, ignore_errors=True)
    packages = scratch / "packages"
    options = ("--quiet", "--disable-pip-version-check", "--only-binary=:all:", "--target", packages)
    run(*_any_pip(scratch), "install", *options, toolchain.pins["installer"], PIP_ROOT_USER_ACTION="ignore")
    shutil.rmtree(toolchain.prefix, ignore_errors=True)
    arguments = (toolchain.prefix, toolchain.cache, *toolchain.pins["conda"])
    run(sys.executable, "-B", HERE / "conda_install.py", *arguments, PYTHONPATH=str(packages))
    shutil.rmtree(scratch)


def install_python_packages(toolchain: Toolchain) -> None:
    toolchain.pip("install", "--root-user-action=ignore", *toolchain.pins["pip"])


def cache_bytecode(toolchain: Toolchain) -> None:
    """The scripts write no bytecode, so each would compile again whatever the packages ship without it."""
    modules = "torch._dynamo, torch._inductor.compile_fx, torch.utils.cpp_extension, triton"
    run(toolchain.python, "-I", "-c", f"import {modules}")  # -I ignores PYTHONDONTWRITEBYTECODE


STEPS: tuple[Step, ...] = (
    install_conda_packages,
    install_python_packages,
    install_hip_headers,
    cache_bytecode,
)


def set_up(toolchain: Toolchain, steps: Sequence[Step] = STEPS) -> None:
    """Run the steps that have not finished, one process at a time."""
    stamps = {toolchain.home / f"{step.__name__}.done": step for step in steps}
    if all(stamp.exists() for stamp in stamps):
        return
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError("the pinned packages exist only for Linux on x86-64; use a container or WSL")
    import fcntl  # Windows has none

    try:
        toolchain.home.mkdir(parents=True, exist_ok=True)
        with (toolchain.cache / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"waiting for the set-up that holds {lock.name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            for stamp, step in stamps.items():
                if not stamp.exists():
                    say(f"{step.__name__.replace('_', ' ')} in {toolchain.home}")
                    step(toolchain)
                    stamp.touch()
    except (SetupError, OSError) as error:
        raise SetupError(
            f"set-up stopped: {error}\nRun the command again to resume, or delete {toolchain.home}."
        ) from None


def _any_pip(scratch: Path) -> list[str | Path]:
    """The command that starts pip. Debian's and Ubuntu's plain python3 has neither pip nor ensurepip."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", scratch / "venv")
        return [scratch / "venv" / "bin" / "python", "-m", "pip"]
    try:
        root = Apt(scratch / "apt").unpack(["python3-pip-whl"])
    except SetupError as error:
        raise SetupError(f"{sys.executable} has no pip, and none could be downloaded: {error}") from None
    return [sys.executable, next(root.rglob("pip-*.whl")) / "pip"]
