"""Write the rocprofv3 commands that collect what a profile lacks."""

from __future__ import annotations

import itertools
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

# Counters that one pass can hold, on gfx942 and gfx950 alike, from rocprof-compute's mi_gpu_spec.yaml.
# rocprofv3 fails rather than splitting a longer list.
BLOCK_LIMITS = {"SQ": 8, "TCC": 4, "GRBM": 2, "TA": 2}

_NAME_BEFORE_ARGUMENTS = re.compile(r"(\w+)(?:[<(]|$)", re.ASCII)


def collection_commands(
    counters: Iterable[str], *, trace: bool, kernel_names: Iterable[str], folder: Path, app: str
) -> list[str]:
    """One shell command for each run of `app`. Each writes into its own folder under `folder`."""
    runs = {"trace": ["--kernel-trace"]} if trace else {}
    for position, group in enumerate(split_into_passes(counters), start=1):
        runs[f"pass-{position}"] = ["--pmc", *group, *_kernel_filter(kernel_names)]
    return [
        shlex.join(["rocprofv3", *options, "--output-format", "csv", "-d", str(folder / name), "--"])
        + f" {app}"
        for name, options in runs.items()
    ]


def split_into_passes(counters: Iterable[str]) -> list[list[str]]:
    """The fewest groups that each fit the hardware."""
    by_block: dict[str, list[str]] = defaultdict(list)
    for counter in sorted(counters):
        by_block[counter.partition("_")[0]].append(counter)
    passes: dict[int, list[str]] = defaultdict(list)
    for block, names in by_block.items():
        for position, name in enumerate(names):
            passes[position // BLOCK_LIMITS[block]].append(name)
    return list(passes.values())


def unused_folder() -> Path:
    """A new folder, since counters from before a change to the kernel must not mix with those after."""
    candidates = (Path("agent_output", "profiles", f"run-{number}") for number in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


def _kernel_filter(kernel_names: Iterable[str]) -> list[str]:
    """Counting serialises kernels, so limit it to those in question. Bare identifiers need no escaping."""
    found = [_NAME_BEFORE_ARGUMENTS.search(name) for name in kernel_names]
    identifiers = [match[1] for match in found if match]
    if len(identifiers) < len(found) or not identifiers:
        return []
    return ["--kernel-include-regex", "|".join(dict.fromkeys(identifiers))]
