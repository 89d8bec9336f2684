"""Install conda-forge packages into a prefix. Runs in the small environment that holds py-rattler.

Usage: conda_install.py PREFIX CACHE SPEC..
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, cache: Path, specs: list[str]) -> None:
    """Solve `specs` against conda-forge and link the result into `prefix`."""
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    os._exit(0)  # rattler's worker threads can crash the interpreter while it shuts down
