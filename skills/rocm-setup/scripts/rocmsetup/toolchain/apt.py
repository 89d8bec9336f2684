"""Download and unpack packages with apt, as an ordinary user. Nothing is installed on the machine.

apt keeps its lists in a folder of ours. It uses the machine's own mirror, proxy and signing keys.
"""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from rocmsetup.toolchain import SetupError, run

_SETTINGS = """\
Dir::State::lists "{folder}/lists";
Dir::Cache "{folder}/cache";
Acquire::Languages "none";
APT::Sandbox::User "root";
#clear APT::Update;
"""
_OWN_SOURCES = 'Dir::Etc::sourcelist "{folder}/sources.list";\nDir::Etc::sourceparts "-";\n'


class Apt:
    def __init__(self, folder: Path, sources: list[str] | None = None) -> None:
        """Fetch the package lists of `sources`, or else of the machine's own sources."""
        if not shutil.which("apt-get"):
            raise SetupError("this machine has no apt")
        self.folder = folder
        shutil.rmtree(folder, ignore_errors=True)
        for name in ("lists/partial", "cache/archives/partial", "downloads"):
            (folder / name).mkdir(parents=True)
        settings = _SETTINGS + (_OWN_SOURCES if sources else "")
        (folder / "sources.list").write_text("\n".join(sources or []) + "\n", encoding="utf-8")
        (folder / "apt.conf").write_text(settings.format(folder=folder), encoding="utf-8")
        run("apt-get", "-c", folder / "apt.conf", "-qq", "update")

    def versions(self, package: str) -> list[str]:
        """The versions on offer, newest first."""
        table = _output("apt-cache", "-c", str(self.folder / "apt.conf"), "madison", package)
        return [row.split("|")[1].strip() for row in table.splitlines() if row.count("|") == 2]

    def unpack(self, packages: list[str]) -> Path:
        """Returns the folder that holds the packages' files, as `/` would."""
        downloads, root = self.folder / "downloads", self.folder / "root"
        run("apt-get", "-c", self.folder / "apt.conf", "-qq", "download", *packages, cwd=downloads)
        for package in sorted(downloads.glob("*.deb")):
            run("dpkg-deb", "--extract", package, root)
        return root


def sources_on_own_mirror(suites: dict[str, list[str]]) -> list[str]:
    """Lines for sources.list. `suites` is keyed by the name that a distribution's mirrors end in."""
    if not shutil.which("apt-get"):
        raise SetupError("this machine has no apt")
    mirrors = _output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(COMPONENT)")
    for mirror, _, component in (line.partition(" ") for line in mirrors.splitlines()):
        wanted = suites.get(mirror.rstrip("/").rpartition("/")[2].removesuffix(".list"), [])
        # Other publishers' repositories end in /ubuntu too, but have no `universe`.
        if any(suite.split()[1] == component for suite in wanted):
            return [f"deb {mirror} {suite}" for suite in wanted]
    raise SetupError("apt has no Debian or Ubuntu mirror among its sources")


def _output(*command: str) -> str:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    ).stdout
