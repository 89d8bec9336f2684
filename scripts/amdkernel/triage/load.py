"""Find a profile's files and read them. A file's content, not its name, says which reader it needs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.triage.records import Recording
from amdkernel.triage.results_json import is_json_profile, read_json
from amdkernel.triage.rocpd import is_database, read_database
from amdkernel.triage.tables import read_csv

_TABLE_SUFFIXES = (".csv", ".csv.gz")
_JOINED_PASSES = ("pmc_perf.csv", "pmc_perf.csv.gz")
_SYSTEM_TABLE = "sysinfo.csv"
_AGENT_TABLE = "agent_info.csv"
# The rest of a run's output, which a shell's * brings along.
_OTHER_OUTPUT = re.compile(r"\.(pftrace|otf2|att|out|json|txt|log|ya?ml|db|html|pdf|png)$", re.IGNORECASE)


def load(paths: Sequence[Path]) -> list[Recording]:
    """Every file that holds kernels or describes the GPU."""
    by_file: dict[Path, Recording] = {}
    unused = []
    for path in paths:
        files = _files(path, is_alone=len(paths) == 1)
        for file in files:
            if file.resolve() not in by_file:
                by_file[file.resolve()] = _read(file)
        own = [by_file[file.resolve()] for file in files if path.is_dir() or file == path]
        if not any(recording.has_kernels or recording.devices for recording in own):
            unused.append(path)
    recordings = [each for each in by_file.values() if each.has_kernels or each.devices]
    if not any(recording.has_kernels for recording in recordings):
        remarks = "".join(f"{note} " for each in by_file.values() for note in each.notes)
        raise CouldNotRunError(
            f"{', '.join(map(str, paths))} holds no kernel trace, kernel statistics, counters "
            f"or thread trace, in JSON, CSV or SQLite. {remarks}Record one: "
            "rocprofv3 --kernel-trace --output-format csv -d profile -- YOUR_COMMAND"
        )
    if unused:
        recordings[0].notes.append(f"No kernels are in {', '.join(map(str, unused))}.")
    return recordings


def _read(file: Path) -> Recording:
    if is_database(file):
        return read_database(file)
    return read_json(file) if is_json_profile(file) else read_csv(file)


def _files(path: Path, is_alone: bool) -> list[Path]:
    if path.is_dir():
        return _without_single_passes(sorted(filter(_may_be_profile, path.rglob("*"))))
    if not path.is_file():
        raise CouldNotRunError(f"{path} is not a file or a folder; name the profiler's output")
    if not (is_alone or _may_be_profile(path)) and _OTHER_OUTPUT.search(path.name):
        return []
    return [path, *_device_tables(path)]


def _device_tables(path: Path) -> list[Path]:
    """Those beside `path`. Runs that share a folder differ in their prefix, so the longest that fits wins."""
    tables = [file for file in sorted(path.parent.iterdir()) if _describes_devices(file)]
    prefixes = {
        file: file.name[: -len(_AGENT_TABLE)] for file in tables if file.name.lower() != _SYSTEM_TABLE
    }
    fitting = [file for file, prefix in prefixes.items() if path.name.startswith(prefix)]
    return [max(fitting, key=lambda file: len(file.name))] if fitting else tables


def _describes_devices(file: Path) -> bool:
    return file.name.lower().endswith((_SYSTEM_TABLE, _AGENT_TABLE)) and _may_be_profile(file)


def _may_be_profile(file: Path) -> bool:
    """Copying a folder by way of a desktop leaves ._NAME.csv and Thumbs.db in it."""
    if file.name.startswith("._") or not file.is_file():
        return False
    return (
        file.name.lower().endswith(_TABLE_SUFFIXES)
        or (file.suffix.lower() == ".db" and is_database(file))
        or (file.name.lower().endswith((".json", ".json.gz")) and is_json_profile(file))
    )


def _without_single_passes(files: list[Path]) -> list[Path]:
    """rocprof-compute leaves each pass's file beside the joined one. They would be counted twice."""
    joined = {file.parent for file in files if file.name.lower() in _JOINED_PASSES}
    wanted = (*_JOINED_PASSES, _SYSTEM_TABLE)
    return [file for file in files if file.parent not in joined or file.name.lower() in wanted]
