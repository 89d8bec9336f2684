"""A private toolchain that needs no GPU and no root: Python, PyTorch, Triton, clang and HIP's headers.

This package runs before anything is installed, so it imports only the standard library.
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# These would send a compiler or Python back to the machine's own installation.
OVERRIDES = ("PYTHONHOME", "HIPCXX", "HIP_PATH", "HIP_DEVICE_LIB_PATH")


class SetupError(Exception):
    """A step cannot finish; the message says why."""


@dataclass(frozen=True)
class Toolchain:
    """One set of pinned versions. Each set has its own folder in `cache`, and they share the downloads."""

    cache: Path
    pins: dict[str, Any]

    @property
    def home(self) -> Path:
        return self.cache / hashlib.sha256(json.dumps(self.pins, sort_keys=True).encode()).hexdigest()[:12]

    @property
    def prefix(self) -> Path:
        return self.home / "env"

    @property
    def python(self) -> Path:
        return self.prefix / "bin" / "python"

    @property
    def rocm(self) -> Path:
        return self.home / "rocm"

    @property
    def search_path(self) -> str:
        return os.pathsep.join([str(self.prefix / "bin"), str(self.rocm / "bin")])

    def environment(self) -> dict[str, str]:
        """The caller's environment, with these tools ahead of any that the machine has."""
        variables = {name: value for name, value in os.environ.items() if name not in OVERRIDES}
        variables["PATH"] = os.pathsep.join([self.search_path, variables.get("PATH", os.defpath)])
        return {**variables, "ROCM_PATH": str(self.rocm), "PYTHONNOUSERSITE": "1"}

    def pip(self, verb: str, *arguments: str | Path) -> None:
        run(self.python, "-s", "-m", "pip", verb, "--quiet", "--only-binary=:all:", *arguments)


def default_pins() -> dict[str, Any]:
    return json.loads((HERE / "pins.json").read_text(encoding="utf-8"))


def user_cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / name


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> None:
    """Run an installer. Its output goes to stderr, since stdout belongs to the user's own command."""
    words = [str(word) for word in command]
    environment = {**os.environ, **variables}
    code = subprocess.run(
        words, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
    ).returncode
    if code:
        raise SetupError(f"this command failed with exit code {code}: {' '.join(words)}")


def say(message: str) -> None:
    print(f"toolchain: {message}", file=sys.stderr, flush=True)
