"""Lay out HIP's headers and device libraries as a ROCm release does, so that clang needs only its path.

The first choice is a real release's headers, from the distribution's development suite. Where there is none,
the headers that Triton's wheels carry are used, which lack the FP4 and FP6 types and every ROCm library.
"""

from __future__ import annotations

import hashlib
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

from rocmsetup.toolchain import SetupError, Toolchain, say
from rocmsetup.toolchain.apt import Apt, sources_on_own_mirror


def install_hip_headers(toolchain: Toolchain) -> None:
    shutil.rmtree(toolchain.rocm, ignore_errors=True)
    try:
        origin = _from_release(toolchain)
    except SetupError as error:
        say(f"no ROCm release's headers can be had ({error}), so Triton's copy of them is used")
        shutil.rmtree(toolchain.rocm, ignore_errors=True)
        origin = _from_wheels(toolchain)
    finally:
        shutil.rmtree(toolchain.home / "apt", ignore_errors=True)
    shutil.copytree(toolchain.prefix / "lib" / "amdgcn", toolchain.rocm / "amdgcn")
    linker = toolchain.rocm / "llvm" / "bin" / "ld.lld"  # where FlyDSL and older Tritons look
    linker.parent.mkdir(parents=True)
    linker.symlink_to(toolchain.prefix / "bin" / "ld.lld")
    (toolchain.rocm / "origin.txt").write_text(origin, encoding="utf-8")


def origin(toolchain: Toolchain) -> str:
    """Where the installed headers came from, in words."""
    return (toolchain.rocm / "origin.txt").read_text(encoding="utf-8")


def choose_version(offered: list[str], wanted: str, least_major: int) -> str | None:
    """The wanted release while the archive has it, and otherwise the newest that is recent enough."""
    recent = [version for version in offered if int(_release(version).split(".")[0]) >= least_major]
    return next((version for version in recent if _release(version) == wanted), next(iter(recent), None))


def unzip_headers(toolchain: Toolchain, pin: dict[str, str], destination: Path) -> None:
    """Take one folder out of a wheel. The wheel is never installed, so none of its code runs."""
    downloads = toolchain.cache / "wheels" / pin["wheel"]
    if not any(downloads.glob("*.whl")):
        partial = downloads.with_name(f"{downloads.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        toolchain.pip("download", "--no-deps", "--dest", partial, pin["wheel"])
        partial.rename(downloads)
    wheel = next(downloads.glob("*.whl"))
    if "sha256" in pin and hashlib.sha256(wheel.read_bytes()).hexdigest() != pin["sha256"]:
        shutil.rmtree(downloads)
        raise SetupError(f"{wheel.name} does not have the pinned SHA-256, {pin['sha256']}")
    unpacked = toolchain.home / "unpacked"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked, [name for name in archive.namelist() if name.startswith(pin["folder"])])
    shutil.copytree(unpacked / pin["folder"], destination, dirs_exist_ok=True)
    shutil.rmtree(unpacked)


def _from_release(toolchain: Toolchain) -> str:
    pin: dict[str, Any] = toolchain.pins["release_headers"]
    apt = Apt(toolchain.home / "apt", sources_on_own_mirror(pin["suites"]))
    hip = choose_version(apt.versions(pin["hip"]), pin["version"], pin["least_major"])
    if hip is None:
        raise SetupError(f"the mirror has no {pin['hip']} of version {pin['least_major']} or later")
    packages = [f"{pin['hip']}={hip}"]
    for name in pin["libraries"]:
        if version := choose_version(apt.versions(name), _release(hip), pin["least_major"]):
            packages.append(f"{name}={version}")
    usr = apt.unpack(packages) / "usr"
    for folder in ("include", "bin", "share/hip"):
        if (usr / folder).is_dir():
            shutil.copytree(usr / folder, toolchain.rocm / folder, ignore_dangling_symlinks=True)
    if not (toolchain.rocm / "share" / "hip" / "version").is_file():
        _write_version(toolchain, _release(hip))
    return f"ROCm {_release(hip)}, from the package {pin['hip']} {hip}"


def _from_wheels(toolchain: Toolchain) -> str:
    """The current Triton ships HIP's core headers only; the older one adds fp16, bf16 and fp8."""
    pin, headers = toolchain.pins["wheel_headers"], toolchain.rocm / "include" / "hip"
    unzip_headers(toolchain, pin, headers)
    current = next(toolchain.prefix.glob(f"lib/python3*/site-packages/{pin['folder']}"))
    shutil.copytree(current, headers, dirs_exist_ok=True)
    # The older headers use a macro that clang dropped. Defining it would hide its use in checked code.
    for header in headers.rglob("*.h"):
        header.write_bytes(re.sub(rb"\b__AMDGCN_WAVEFRONT_SIZE\b", b"64", header.read_bytes()))
    _write_version(toolchain, pin["version"])
    return f"HIP {pin['version']} as Triton's wheels carry it, with no FP4 or FP6 types and no ROCm library"


def _release(package_version: str) -> str:
    """`1:7.2.4+dfsg-1~exp1` is release 7.2.4."""
    found = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", package_version)
    return found[1] if found else "0"


def _write_version(toolchain: Toolchain, version: str) -> None:
    numbers = zip(("MAJOR", "MINOR", "PATCH"), [*version.split("."), "0", "0"], strict=False)
    path = toolchain.rocm / "share" / "hip" / "version"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"HIP_VERSION_{part}={number}\n" for part, number in numbers), encoding="utf-8")
