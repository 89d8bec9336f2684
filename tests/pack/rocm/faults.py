"""Each fault: the change that causes it, the findings expected, and what the first must and must not say."""

from collections.abc import Callable
from typing import NamedTuple

from rocm.simulated import (
    KERNEL,
    MI210,
    MI300X,
    MI355X,
    NODES,
    RAPHAEL,
    RENDER,
    RX6600,
    RX7900XTX,
    RX9070,
    STRIX_HALO,
)


class Fault(NamedTuple):
    change: Callable
    findings: str  # "severity:id", in order
    says: tuple = ()
    never: tuple = ()


def eight(machine):
    return machine.gpus(*[MI300X] * 8)


def blind(machine):
    """PyTorch sees no GPU, as it would with the fault. The checker must not report that as a second fault."""
    return machine.torch(count=0)


def override(machine, card, value):
    return machine.gpus(card).set(HSA_OVERRIDE_GFX_VERSION=value)


def no_module_file(machine):
    return machine.unload().write(f"lib/modules/{KERNEL}/modules.dep")


def unstarted(machine):
    return blind(machine).remove(f"{NODES}/1", "dev/dri", "sys/bus/pci/devices/*/driver")


SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
UNASSIGNED = "0x0000000000000000 0x0000000000000000 0x0000000000000000"
DRIVER_ADVICE = ("modprobe", "dkms", "--gpus")

ACCESS = {
    "in video only, with eight cards": Fault(
        lambda m: blind(eight(m)).members("user2").leave_render(),
        "error:group-missing",
        (
            "sudo usermod -aG render user1",
            "/dev/kfd: denied",
            "/dev/dri/renderD128: denied",
            "nodes denied: 9",
        ),
    ),
    "the nodes belong to another group": Fault(
        lambda m: blind(m).members("user10", render="gpu users").leave_render(),
        "error:group-missing",
        ("-aG gpu\\ users user1",),
    ),
    "only a render node is denied": Fault(
        lambda m: blind(m).members("").leave_render().node("kfd", 0o666),
        "error:group-missing",
        ("renderD128: denied",),
        ("/dev/kfd",),
    ),
    "added to the group after logging in": Fault(
        lambda m: blind(m).leave_render(), "error:group-stale", ("log in again",), ("usermod",)
    ),
    "the group may only read": Fault(
        lambda m: blind(m).deny("kfd", 0o040), "error:device-mode", ("udevadm",)
    ),
    "denied though in the group": Fault(
        lambda m: blind(m).deny("kfd"), "error:device-blocked", ("cgroup",), ("usermod",)
    ),
    "a job that was given no GPU": Fault(
        lambda m: blind(m).write(f"{NODES}/1/properties", b""), "error:device-blocked", ("--gres",)
    ),
    "no render node": Fault(
        lambda m: blind(m).remove("dev/dri"), "error:render-node-missing", ("renderD128",)
    ),
    "sudo": Fault(lambda m: m.printing("id", "0").set(SUDO_USER="user1"), "warning:run-with-sudo"),
}

DRIVER = {
    "no card": Fault(
        lambda m: m.unload().remove("sys/bus"), "error:no-amd-gpu", ("setup-toolchain.py",), DRIVER_ADVICE
    ),
    "only an AMD sound device": Fault(
        lambda m: m.unload().pci(0, **{"class": "0x040300"}), "error:no-amd-gpu"
    ),
    "an NVIDIA card": Fault(
        lambda m: m.unload().pci(0, vendor="0x10de").torch(hip=None, cuda="13.0"), "warning:nvidia-only"
    ),
    "not loaded": Fault(
        lambda m: (
            blind(m)
            .unload()
            .write(SECURE_BOOT, b"\6\0\0\0\0")
            .write("etc/modprobe.d/a.conf", "# blacklist amdgpu\nblacklist amdgpu_extra")
        ),
        "error:driver-not-loaded",
        ("sudo modprobe amdgpu",),
    ),
    "blacklisted": Fault(
        lambda m: blind(m).unload().write("etc/modprobe.d/no gpu.conf", "blacklist amdgpu\r"),
        "error:driver-blacklisted",
        ("'/etc/modprobe.d/no gpu.conf'", "update-initramfs"),
    ),
    "a boot option": Fault(
        lambda m: blind(m).unload().write("proc/cmdline", "ro modprobe.blacklist=nouveau,amdgpu quiet"),
        "error:driver-boot-option",
        ("modprobe.blacklist=nouveau,amdgpu",),
    ),
    "Secure Boot": Fault(lambda m: blind(m).unload().write(SECURE_BOOT, b"\6\0\0\0\1"), "error:secure-boot"),
    "a cloud kernel": Fault(
        lambda m: no_module_file(blind(m)).write(SECURE_BOOT, b"\6\0\0\0\1"),
        "error:driver-not-installed",
        (KERNEL,),
    ),
    "a kernel upgrade": Fault(
        lambda m: no_module_file(blind(m)).write("var/lib/dkms/amdgpu/source"), "error:driver-not-built"
    ),
    "no compute device": Fault(lambda m: blind(m).remove("dev/kfd"), "error:kfd-missing"),
    "passed through": Fault(
        lambda m: blind(m).unload().link(f"{m.card(0)}/driver", "../../drivers/vfio-pci"),
        "error:gpu-passed-through",
    ),
    "no address for the memory": Fault(
        lambda m: unstarted(m).pci(0, resource=UNASSIGNED), "error:bar-unassigned", ("Above 4G Decoding",)
    ),
    "a card that did not start": Fault(unstarted, "error:gpu-not-started", ("dmesg",)),
    "one of two did not start": Fault(lambda m: m.pci(1), "warning:gpu-not-started", ("0000:02:00.0",)),
}

CONTAINERS = {
    "no devices passed": Fault(
        lambda m: blind(m).container().remove("dev"),
        "error:container-no-devices",
        ("--device /dev/kfd --device /dev/dri",),
        DRIVER_ADVICE,
    ),
    "only /dev/kfd passed": Fault(
        lambda m: blind(m).write("run/.containerenv").remove("dev/dri"), "error:container-no-devices"
    ),
    "the image's render is not the host's": Fault(
        lambda m: blind(m).container().write("etc/group", "render:x:60109:user1").leave_render(),
        "error:container-group",
        (f"--group-add {RENDER}",),
        ("usermod", "60109"),
    ),
    "rootless": Fault(
        lambda m: (
            blind(m)
            .container()
            .leave_render()
            .printing("stat", "65534 660 65534")
            .write("proc/self/gid_map", "0 1000 1")
        ),
        "error:container-rootless",
        ("keep-groups",),
    ),
    "the host has no driver": Fault(
        lambda m: blind(m).container().unload(), "error:container-host-driver", (), DRIVER_ADVICE
    ),
    "default shared memory": Fault(
        lambda m: m.container().write("proc/mounts", "shm /dev/shm tmpfs rw,size=65536k 0 0"),
        "warning:container-shm",
    ),
    "WSL": Fault(lambda m: m.wsl(), "note:wsl", (), DRIVER_ADVICE),
    "WSL with the native runtime": Fault(
        lambda m: blind(m).wsl(), "error:wsl-runtime note:wsl", (), DRIVER_ADVICE
    ),
    "WSL with no GPU": Fault(lambda m: blind(m).wsl().remove("dev"), "error:wsl-no-gpu", (), DRIVER_ADVICE),
}

VARIABLES = {
    **{
        f"an empty {name}": Fault(
            lambda m, name=name: blind(m).set(**{name: ""}), "error:mask-empty", (f"unset {name}",)
        )
        for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    },
    "a mask past the last GPU": Fault(lambda m: blind(m).set(HIP_VISIBLE_DEVICES="1"), "error:mask-invalid"),
    "a space in a mask": Fault(
        lambda m: eight(m).set(HIP_VISIBLE_DEVICES="0, 1"), "warning:mask-invalid", ("1 of 8",)
    ),
    "the same numbers in both masks": Fault(
        lambda m: blind(eight(m)).set(ROCR_VISIBLE_DEVICES="4,5", HIP_VISIBLE_DEVICES="4,5"),
        "error:masks-stacked",
        ("unset HIP_VISIBLE_DEVICES",),
    ),
    "two masks differ": Fault(
        lambda m: eight(m).set(HIP_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="1"), "warning:masks-disagree"
    ),
    "the integrated GPU first": Fault(
        lambda m: m.gpus(RAPHAEL, RX7900XTX), "warning:integrated-first", ("export HIP_VISIBLE_DEVICES=1",)
    ),
    "an override on an Instinct": Fault(
        lambda m: override(m, MI210, "10.3.0").torch(arch="gfx1030").printing("rocminfo", "Name: gfx1030"),
        "error:override-wrong",
        ("unset HSA_OVERRIDE_GFX_VERSION", "gfx90a"),
    ),
    "an override across generations": Fault(
        lambda m: override(m, RX7900XTX, "10.3.0"), "error:override-wrong"
    ),
    "an override for one node": Fault(
        lambda m: m.gpus(RX9070).set(HSA_OVERRIDE_GFX_VERSION_1="11.0.0"),
        "error:override-wrong",
        ("VERSION_1",),
    ),
    "a target's name as override": Fault(
        lambda m: override(blind(m), RX6600, "gfx1030").torch(targets="gfx1032"), "error:override-malformed"
    ),
    "an override to itself": Fault(lambda m: override(m, MI210, "9.0.10"), "note:override-needless"),
    "the RDNA2 workaround": Fault(lambda m: override(m, RX6600, "10.3.0"), "note:override-workaround"),
}

PYTORCH = {
    "none": Fault(lambda m: m.no_torch(), "warning:torch-missing", ("--index-url",)),
    "a CUDA wheel": Fault(
        lambda m: m.torch(hip=None, cuda="13.0", count=0, targets="sm_90"),
        "error:torch-not-rocm",
        ("CUDA build", "uninstall", "--index-url"),
        ("HSA_OVERRIDE",),
    ),
    "a CPU wheel": Fault(lambda m: m.torch(hip=None, count=0), "error:torch-not-rocm", ("CPU build",)),
    "a CPU wheel and a missing group": Fault(
        lambda m: m.torch(hip=None, count=0).members("").leave_render(),
        "error:group-missing error:torch-not-rocm",
    ),
    "no code for the target": Fault(
        lambda m: m.gpus(MI355X).torch(targets="gfx90a gfx942:xnack-"),
        "error:torch-target-missing",
        ("invalid device function", "gfx950"),
        ("HSA_OVERRIDE",),
    ),
    "code for a relative only": Fault(
        lambda m: m.gpus(RX6600), "error:torch-target-missing", ("unsupported", "VERSION=10.3.0")
    ),
    "a missing library": Fault(
        lambda m: m.torch(on_import="raise ImportError('libamdhip64.so.6')"),
        "error:torch-import-fails",
        ("libamdhip64.so.6",),
    ),
    "a missing dependency": Fault(lambda m: m.torch(on_import="import absent"), "error:torch-import-fails"),
    "a runtime that aborts": Fault(
        lambda m: m.torch(on_start="__import__('os').kill(__import__('os').getpid(), 9)"),
        "error:torch-sees-no-gpu",
        ("signal 9",),
    ),
    "no GPU and no other cause": Fault(
        lambda m: blind(m).tool("rocminfo", "echo 'Call returned HSA_STATUS_ERROR: generic'; exit 8"),
        "error:torch-sees-no-gpu",
        ("HSA_STATUS_ERROR",),
    ),
    "a runtime that hangs": Fault(
        lambda m: m.torch(on_start="__import__('time').sleep(600)"), "error:torch-hangs"
    ),
    "another major HIP": Fault(lambda m: m.torch(hip="6.2.41133"), "warning:torch-rocm-mismatch"),
    "no Python": Fault(lambda m: m.no_tool("python3"), "warning:python-missing"),
    "no Python and a missing group": Fault(
        lambda m: m.no_tool("python3").members("").leave_render(),
        "error:group-missing warning:python-missing",
        ("usermod -aG render user1",),
    ),
    "a Python that dies": Fault(lambda m: m.tool("python3", "exit 0"), "warning:checks-incomplete"),
}

TOOLKIT = {
    "no ROCm": Fault(lambda m: m.no_rocm().write("usr/bin/rocminfo"), "warning:rocm-missing"),
    "older than the card": Fault(
        lambda m: m.gpus(MI355X).rocm("opt/rocm-7.2.0", "6.4.3", "6.4").torch(hip="6.4.1", count=0),
        "error:rocm-too-old",
        ("7.0",),
    ),
    "a variable left by an upgrade": Fault(
        lambda m: m.set(ROCM_PATH="/opt/rocm-6.4.0"), "warning:rocm-path-wrong"
    ),
    "two roots": Fault(lambda m: m.therock("opt/therock"), "warning:rocm-several", ("/opt/therock", "7.2.0")),
    "two roots in use": Fault(
        lambda m: m.therock("opt/sdk").set(ROCM_PATH="/opt/sdk"),
        "warning:rocm-mixed",
        ("export PATH=/opt/sdk/bin",),
    ),
    "a tarball": Fault(
        lambda m: m.no_rocm().therock("home/user1/therock/install").set(HOME="/home/user1"),
        "note:rocm-settings",
        ("ROCM_PATH=/home/user1/therock/install", "HIP_DEVICE_LIB_PATH=", "-DCMAKE_PREFIX_PATH="),
    ),
    "wheels": Fault(lambda m: m.wheels("gfx942"), "note:rocm-settings", ("_rocm_sdk_devel",)),
    "wheels for another card": Fault(
        lambda m: m.wheels("gfx1100"),
        "error:rocm-device-wheel-missing note:rocm-settings",
        ("device-gfx942",),
    ),
    "no bitcode": Fault(lambda m: m.remove("opt/rocm-7.2.0/amdgcn"), "warning:device-libs-missing"),
    "a newer GCC with no headers": Fault(
        lambda m: m.gcc(9).gcc(14, headers=False),
        "warning:host-headers-missing",
        ("'cmath' file not found", "libstdc++-14-dev"),
    ),
    "a small BAR": Fault(
        lambda m: m.gpus(RX9070, RX9070).pci(
            1, mem_info_vis_vram_total=256 << 20, mem_info_vram_total=16 << 30
        ),
        "warning:small-bar",
        ("Resizable BAR", "256 MiB"),
    ),
    "a translating IOMMU": Fault(
        lambda m: eight(m).pci(0, **{"iommu_group/type": "DMA-FQ"}),
        "warning:iommu-translating",
        ("iommu=pt",),
    ),
    "NUMA balancing": Fault(
        lambda m: eight(m).write("proc/sys/kernel/numa_balancing", 1), "note:numa-balancing"
    ),
}

NO_NMS = "raise RuntimeError('operator torchvision::nms does not exist')"


def failing_import(message):
    return lambda m: m.torch(on_import=f"raise ImportError({message!r})")


def strix_halo(machine, **files):
    return machine.gpus(STRIX_HALO).pci(0, **files)


def little_memory(machine):
    bank = f"heap_type 1\nsize_in_bytes {31 << 29}"
    return strix_halo(machine, mem_info_vram_total=96 << 30).write(f"{NODES}/1/mem_banks/0/properties", bank)


LOADER = {
    "an executable stack": Fault(
        failing_import("libamdhip64.so: cannot enable executable stack as shared object requires"),
        "error:torch-import-fails",
        ("glibc 2.41",),
        ("LD_LIBRARY_PATH",),
    ),
    "conda's libstdc++": Fault(
        failing_import("/conda/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found"),
        "error:torch-import-fails",
        ("libstdcxx-ng",),
    ),
    "a system library": Fault(
        failing_import("libnuma.so.1: cannot open shared object file: No such file or directory"),
        "error:torch-import-fails",
        ("cannot find libnuma.so.1",),
        ("uninstall",),
    ),
    "torchvision for CUDA": Fault(
        lambda m: m.package("torchvision", NO_NMS, b"libcudart.so.12"),
        "error:companion-cuda-build",
        ("libcudart.so.12", "install torch torchvision --index-url"),
    ),
    "torchvision for another PyTorch": Fault(
        lambda m: m.package("torchvision", NO_NMS), "error:companion-import-fails", ("not the ROCm build",)
    ),
    "torchaudio crashes": Fault(
        lambda m: m.package("torchaudio", "import os; os.kill(os.getpid(), 9)"),
        "error:companion-import-fails",
        ("signal 9",),
    ),
    "vLLM for CUDA": Fault(
        lambda m: m.package("vllm", "1 / 0", b"libc10_cuda.so"), "warning:companion-cuda-build"
    ),
    "no kernels where rocBLAS is sent": Fault(
        lambda m: m.set(ROCBLAS_TENSILE_LIBPATH="/opt/gone"), "warning:library-path-wrong"
    ),
}

RUNNING = {
    "a card on the radeon driver": Fault(
        lambda m: m.unload().torch(count=0).link(f"{m.card(0)}/driver", "../../drivers/radeon"),
        "error:driver-radeon",
    ),
    "a rocBLAS with a relative's kernels": Fault(
        lambda m: (
            m.gpus(RX6600)
            .no_torch()
            .write("opt/rocm-7.2.0/lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat")
        ),
        "warning:rocblas-target-missing warning:torch-missing",
        ("export HSA_OVERRIDE_GFX_VERSION=10.3.0",),
    ),
    "AITER on a Radeon": Fault(
        lambda m: m.gpus(RX9070).set(SGLANG_USE_AITER="true"), "warning:aiter-on-radeon"
    ),
    "a container with no home": Fault(
        lambda m: m.container().write("opt/home/file").chmod("opt/home", 0o555).set(HOME="/opt/home"),
        "warning:cache-unwritable",
        ("export MIOPEN_USER_DB_PATH=",),
    ),
    "a cache that sudo made": Fault(
        lambda m: m.write("opt/home/.triton/x").chmod("opt/home/.triton", 0o555).set(HOME="/opt/home"),
        "warning:cache-unwritable",
        ("TRITON_CACHE_DIR",),
        ("MIOPEN_USER_DB_PATH",),
    ),
    "Strix Halo on an old kernel": Fault(little_memory, "warning:apu-memory-hidden", ("6.16.9", "15.5 GiB")),
    "MES 0x83": Fault(
        lambda m: strix_halo(m, **{"fw_version/mes_fw_version": "0x00000083"}),
        "error:mes-firmware",
        ("0x83",),
    ),
    "clocks held low": Fault(
        lambda m: m.pci(0, power_dpm_force_performance_level="low"), "warning:clocks-held-low"
    ),
    "legacy IPC on the kernel's own driver": Fault(
        lambda m: (
            eight(m).container().remove("sys/module/amdgpu/version").set(HSA_ENABLE_IPC_MODE_LEGACY="1")
        ),
        "warning:ipc-legacy-mode",
        ("export HSA_ENABLE_IPC_MODE_LEGACY=0",),
    ),
    "legacy IPC on AMD's driver": Fault(
        lambda m: eight(m).container().set(HSA_ENABLE_IPC_MODE_LEGACY="1"), "note:ipc-legacy-mode"
    ),
    "another cluster's interface": Fault(
        lambda m: m.write("sys/class/net/eno1/mtu").set(NCCL_SOCKET_IFNAME="ib,eth0"),
        "warning:rccl-interface-missing",
        ("eno1",),
    ),
    "RDMA with little locked memory": Fault(
        lambda m: m.write("dev/infiniband/uverbs0").write(
            "proc/self/limits", "Max locked memory  65536  65536"
        ),
        "warning:memlock-small",
    ),
}

FAULTS = LOADER | RUNNING | ACCESS | DRIVER | CONTAINERS | VARIABLES | PYTORCH | TOOLKIT
