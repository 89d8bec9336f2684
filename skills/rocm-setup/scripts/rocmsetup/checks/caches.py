"""Can the libraries that compile kernels as they run write their caches?"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from rocmsetup.checks.findings import Finding, Machine, known

# The variable that moves each cache, and its place under the home folder.
_CACHES = {
    "MIOPEN_USER_DB_PATH": ".config/miopen",
    "MIOPEN_CUSTOM_CACHE_DIR": ".cache/miopen",
    "TRITON_CACHE_DIR": ".triton",
}
_LEAST_FREE_BYTES = 16 << 20


def check(machine: Machine) -> Iterator[Finding]:
    system, home = machine.system, machine.environment.get("HOME")
    denied, full = {}, {}
    for variable, default in _CACHES.items():
        chosen = machine.environment.get(variable)
        if not (chosen or home):
            continue
        cache = Path(chosen or Path(str(home), default)).absolute()
        folder = next(path for path in (cache, *cache.parents) if system.exists(path))
        # A copy of another machine's files does not keep the owner of its home folder.
        is_telling = system.is_live or machine.in_container or folder == cache
        if is_telling and not os.access(system.locate(folder), os.W_OK | os.X_OK):
            denied[variable] = f"{cache}: this user cannot write in {folder}"
        elif system.is_live and _is_full(folder):
            full[variable] = f"{cache}: less than {_LEAST_FREE_BYTES >> 20} MiB is free"
    if denied:
        summary = "A kernel cache cannot be written, so MIOpen's convolutions or Triton's kernels will fail."
        fix = ["# Give the user a writable home folder, or move the caches:", *_exports(denied)]
        yield Finding("warning", "cache-unwritable", summary, list(denied.values()), fix)
    if full:
        yield known("warning", "cache-full", list(full.values()))


def _exports(caches: dict[str, str]) -> list[str]:
    return ['cache="$(mktemp -d)"', *(f'export {variable}="$cache"' for variable in caches)]


def _is_full(folder: Path) -> bool:
    usage = shutil.disk_usage(folder)
    return usage.total > 0 and usage.free < _LEAST_FREE_BYTES
