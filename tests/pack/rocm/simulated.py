"""A machine made of files, and an ordinary user to run the scripts on it.

The kernel decides each access for real. When the suite is root, the user is another uid with real groups.
Otherwise no file can be given away, so a node is denied through its owner bits and `id` is a fake.
"""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

IS_ROOT = os.geteuid() == 0
UID, GID = (4242, 4242) if IS_ROOT else (os.getuid(), os.getgid())
RENDER = 993 if IS_ROOT else GID
VIDEO = 60044
KERNEL = "6.8.0-45-generic"
NODES = "sys/class/kfd/kfd/topology/nodes"
# What the scripts may count on. Nothing else of this machine's is on the simulated PATH.
TOOLS = ("bash", "sh", "id", "stat", "readlink", "od", "sleep")


@dataclass(frozen=True)
class Card:
    version: int
    device_id: int
    units: int
    gib: int
    revision: int = 0


MI300X = Card(90402, 0x74A1, 304, 192)
MI355X = Card(90500, 0x75A3, 256, 288)
MI308X = Card(90402, 0x74A2, 80, 192)
MI210 = Card(90010, 0x740F, 104, 64)
MI100 = Card(90008, 0x738C, 120, 32)
RX7900XTX = Card(110000, 0x744C, 96, 24, 0xC8)
RX9070 = Card(120001, 0x7550, 56, 16, 0xC3)
RX6600 = Card(100302, 0x73FF, 28, 8)
RAPHAEL = Card(100306, 0x164E, 2, 1)
STRIX_HALO = Card(110501, 0x1586, 40, 96)
WHEEL_TARGETS = "gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1151 gfx1201"

TORCH = """
from types import SimpleNamespace as Space
{on_import}
__version__ = "2.11.0"
version = Space(hip={hip!r}, cuda={cuda!r})
def is_available():
    {on_start}
    return {count} > 0
gpu = Space(gcnArchName="{arch}:xnack-", name={name!r}, multi_processor_count=304, total_memory=192 << 30,
            major=9, minor=0)
cuda = Space(is_available=is_available, device_count=lambda: {count}, get_device_properties=lambda index: gpu,
             get_arch_list=lambda: [])
_C = Space(_cuda_getArchFlags=lambda: {targets!r})
"""


class Machine:
    """Healthy until a test changes it: one MI300X, ROCm 7.2 on PATH, a ROCm PyTorch, the user in render."""

    def __init__(self, folder, stage):
        self.folder, self.stage = folder, stage
        self.root = folder / "the root"
        self.groups = [VIDEO, RENDER]
        self.env = {"PATH": f"{folder}/bin:/opt/rocm/bin", "PYTHONPATH": f"{folder}/site", "LC_ALL": "C"}
        (folder / "bin").mkdir()
        for tool in TOOLS:
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        (folder / "bin/python3").symlink_to(stage / "python/bin/python3")
        self.write("etc/passwd", f"root:x:0:0::/root:/bin/sh\nuser1:x:{UID}:{GID}::/home/user1:/bin/sh")
        self.members("user1")
        self.write("proc/sys/kernel/osrelease", KERNEL)
        self.write("sys/module/amdgpu/version", "6.16.13")
        self.gcc(13)
        self.gpus(MI300X)
        self.rocm("opt/rocm-7.2.0", "7.2.0", "7.2")
        self.link("etc/alternatives/rocm", "/opt/rocm-7.2.0")
        self.link("opt/rocm", "/etc/alternatives/rocm")
        self.torch()

    def write(self, path, text=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else f"{text}\n".encode())
        return self

    def link(self, path, target):
        self.remove(path)
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(target)
        return self

    def remove(self, *patterns):
        for path in [path for pattern in patterns for path in self.root.glob(pattern)]:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        for path in (self.root / pattern for pattern in patterns):
            if path.is_symlink():
                path.unlink()
        return self

    def chmod(self, path, mode):
        (self.root / path).chmod(mode)
        return self

    def set(self, **variables):
        self.env.update(variables)
        return self

    def gpus(self, *cards, partitions=1):
        self.remove(NODES, "sys/bus", "dev")
        self.write(f"{NODES}/0/properties", "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0")
        self.node("kfd")
        for slot, card in enumerate(cards):
            self.pci(slot, device=hex(card.device_id), revision=hex(card.revision))
            self.link(f"{self.card(slot)}/driver", "../../drivers/amdgpu")
            for part in range(partitions):
                self._topology_node(slot * partitions + part, card, (slot + 1) << 8 | part, partitions)
        return self

    def _topology_node(self, index, card, location, partitions):
        simds = 2 if card.version >= 100000 else 4
        values = {
            "cpu_cores_count": 0,
            "simd_count": card.units * simds // partitions,
            "simd_per_cu": simds,
            "gfx_target_version": card.version,
            "device_id": card.device_id,
            "location_id": location,
            "drm_render_minor": 128 + index,
            "unique_id": 0xAB00000000000000 + (index << 48),
        }
        self.write(f"{NODES}/{index + 1}/properties", "\n".join(f"{k} {v}" for k, v in values.items()))
        bank = f"heap_type 1\nsize_in_bytes {(card.gib << 30) // partitions}"
        self.write(f"{NODES}/{index + 1}/mem_banks/0/properties", bank)
        self.node(f"dri/renderD{128 + index}")

    def card(self, slot):
        return f"sys/bus/pci/devices/0000:{slot + 1:02x}:00.0"

    def pci(self, slot, **files):
        for name, text in {"vendor": "0x1002", "class": "0x120000", **files}.items():
            self.write(f"{self.card(slot)}/{name}", text)
        return self

    def node(self, name, mode=0o660, owner=0):
        self.remove(f"dev/{name}").write(f"dev/{name}")
        if IS_ROOT:
            os.chown(self.root / "dev" / name, owner, RENDER)
        (self.root / "dev" / name).chmod(mode)
        return self

    def nodes(self):
        return [path for path in (self.root / "dev").rglob("*") if path.is_file()]

    def members(self, names, render="render"):
        return self.write("etc/group", f"root:x:0:\nvideo:x:{VIDEO}:user1\n{render}:x:{RENDER}:{names}")

    def leave_render(self):
        self.groups = [VIDEO]
        for node in [] if IS_ROOT else self.nodes():
            node.chmod(0o060)
        return self

    def deny(self, name, group_bits=0o060):
        """Refuse the user whatever their groups, as a device cgroup does."""
        return self.node(name, group_bits, owner=UID)

    def unload(self):
        return self.remove("sys/module", "sys/class", "dev", "sys/bus/pci/devices/*/driver")

    def container(self):
        return self.write(".dockerenv")

    def wsl(self):
        self.unload().remove("sys/bus").write("dev/dxg")
        return self.write("proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2")

    def gcc(self, version, headers=True):
        self.write(f"usr/lib/gcc/x86_64-linux-gnu/{version}/crtbegin.o")
        return self.write(f"usr/include/c++/{version}/cmath") if headers else self

    def rocm(self, prefix, version, hip, bitcode="amdgcn/bitcode"):
        major, minor = hip.split(".")
        self.write(f"{prefix}/.info/version", f"{version}-43")
        self.write(f"{prefix}/share/hip/version", f"HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}")
        for name in ("bin/hipcc", "lib/libamdhip64.so", "lib/llvm/bin/clang++", f"{bitcode}/ocml.bc"):
            self.write(f"{prefix}/{name}")
        return self

    def no_rocm(self):
        return self.remove("opt")

    def therock(self, prefix):
        return self.rocm(prefix, "10.2.0", "7.17", "lib/llvm/amdgcn/bitcode")

    def therock_packages(self):
        self.no_rocm().therock("opt/rocm/core-10.2").link("opt/rocm/core", "core-10.2")
        return self.link("opt/rocm/bin", "/opt/rocm/core-10.2/bin").link("opt/rocm/lib", "core/lib")

    def wheels(self, target):
        site = "opt/venv/lib/python3.12/site-packages"
        self.no_rocm().therock(f"{site}/_rocm_sdk_devel").therock(f"{site}/_rocm_sdk_core")
        self.write(f"{site}/rocm_sdk_device_{target}-10.2.0.dist-info/METADATA")
        self.write("opt/venv/bin/hipcc")
        return self.set(VIRTUAL_ENV="/opt/venv", PATH=f"/opt/venv/bin:{self.env['PATH']}")

    def torch(self, **changes):
        values = {"hip": "7.2.26015", "cuda": None, "count": 1, "targets": WHEEL_TARGETS, "arch": "gfx942"}
        values |= {"name": "AMD Instinct MI300X", "on_import": "", "on_start": "pass"}
        (self.folder / "site").mkdir(exist_ok=True)
        (self.folder / "site/torch.py").write_text(TORCH.format(**values | changes))
        return self

    def package(self, name, code="", library=None):
        """A package beside PyTorch. `library` is the content of its compiled part."""
        (self.folder / "site" / name).mkdir()
        (self.folder / "site" / name / "__init__.py").write_text(code)
        if library:
            (self.folder / "site" / name / "_C.so").write_bytes(b"\x7fELF\0" + library + b"\0")
        return self

    def no_torch(self):
        (self.folder / "site/torch.py").unlink()
        return self

    def tool(self, name, script):
        self.no_tool(name)
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)
        return self

    def printing(self, name, text):
        return self.tool(name, f"printf '%s\\n' {shlex.quote(text)}")

    def no_tool(self, name):
        (self.folder / "bin" / name).unlink(missing_ok=True)
        return self

    def run(self, script, *arguments, rooted=True):
        interpreter = self.folder / "bin" / ("bash" if script.endswith(".sh") else "python3")
        root = ["--root", self.root] if rooted else []
        return self.execute(interpreter, self.stage / "scripts" / script, *root, *arguments)

    def execute(self, *command):
        identity = {"user": UID, "group": GID, "extra_groups": self.groups} if IS_ROOT else {}
        if not IS_ROOT and (self.folder / "bin/id").is_symlink():
            self.tool("id", f"case $1 in -u) echo {UID};; *) echo {' '.join(map(str, self.groups))};; esac")
        result = subprocess.run(
            command, env=self.env, cwd="/", capture_output=True, text=True, timeout=120, **identity
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, script, *arguments, **options):
        result = self.run(script, "--json", *arguments, **options)
        assert not result.stderr or "error" in json.loads(result.stdout), result.stderr
        return result.returncode, json.loads(result.stdout)


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_mode) for path in Path(folder).rglob("*")}
