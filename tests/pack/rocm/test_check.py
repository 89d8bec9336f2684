"""check-rocm.sh on simulated machines, as an ordinary user."""

import contextlib
import json
import os
import struct

import pytest

from rocm import simulated as sim
from rocm.faults import FAULTS, eight, little_memory, strix_halo

EXIT_CODES = {"note": 0, "warning": 1, "error": 2}


def grant_by_acl(machine):
    """Where ACLs cannot be set, a rule that makes the user the owner gives the same access with no group."""
    for node in machine.members("").leave_render().nodes():
        machine.node(str(node.relative_to(machine.root / "dev")), owner=sim.UID)
        entries = [(1, 6, -1), (2, 6, sim.UID), (4, 6, -1), (16, 6, -1), (32, 0, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        with contextlib.suppress(OSError):
            os.setxattr(node, "system.posix_acl_access", acl)
            os.chown(node, 0, -1)


HEALTHY = {
    "eight MI300X": lambda m: eight(m).pci(0, **{"iommu_group/type": "identity"}),
    "64 partitions": lambda m: m.gpus(*[sim.MI300X] * 8, partitions=8),
    "MI100": lambda m: m.gpus(sim.MI100),
    "RX 9070": lambda m: m.gpus(sim.RX9070),
    "an APU alone": lambda m: m.gpus(sim.STRIX_HALO),
    "the integrated GPU second": lambda m: m.gpus(sim.RX7900XTX, sim.RAPHAEL),
    "the integrated GPU hidden": lambda m: m.gpus(sim.RAPHAEL, sim.RX7900XTX).set(HIP_VISIBLE_DEVICES="1"),
    "an ACL and no group": grant_by_acl,
    "a udev rule and no group": lambda m: (
        m.members("").leave_render().node("kfd", 0o666).node("dri/renderD128", 0o666)
    ),
    "masks that compose": lambda m: eight(m).set(ROCR_VISIBLE_DEVICES="4,5", HIP_VISIBLE_DEVICES="1"),
    "a container with one of eight": lambda m: (
        eight(m).container().remove("dev/dri/renderD13?", "dev/dri/*128")
    ),
    "a job with one of two": lambda m: (
        m.gpus(sim.MI210, sim.MI210).write(f"{sim.NODES}/1/properties", b"").deny("dri/renderD128")
    ),
    "another maker's denied node": lambda m: m.deny("dri/renderD200"),
    "a blacklisted driver, loaded later": lambda m: m.write("etc/modprobe.d/a.conf", "blacklist amdgpu"),
    "HIP 7.17 inside ROCm 10.2": lambda m: m.therock_packages().torch(hip="7.17.0"),
    "a generic target": lambda m: m.gpus(sim.RX6600).torch(targets="gfx10-3-generic"),
    "an older GCC with no headers": lambda m: m.gcc(9, headers=False).write(
        "usr/lib/gcc/x86_64-linux-gnu/15/x"
    ),
    "companions for ROCm": lambda m: m.package(
        "torchvision", "__version__ = '0.26+rocm7.2'", b"libamdhip64.so"
    ),
    "good MES firmware": lambda m: strix_halo(m, **{"fw_version/mes_fw_version": "0x00000086"}),
    "a small heap on a new kernel": lambda m: little_memory(m).write("proc/sys/kernel/osrelease", "6.18.4"),
    "legacy IPC with one GPU": lambda m: m.set(HSA_ENABLE_IPC_MODE_LEGACY="1"),
    "interfaces by prefix": lambda m: m.write("sys/class/net/eth0/mtu").set(
        NCCL_SOCKET_IFNAME="ib,eth", GLOO_SOCKET_IFNAME="eth0"
    ),
    "AITER on an Instinct, with its rocBLAS": lambda m: m.set(VLLM_ROCM_USE_AITER="1").write(
        "opt/rocm-7.2.0/lib/rocblas/library/TensileLibrary_lazy_gfx942.dat"
    ),
    "fixed clocks": lambda m: m.pci(0, power_dpm_force_performance_level="perf_determinism"),
    "a PyTorch that chatters": lambda m: m.torch(on_import="print('{banner', end='')"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_first_and_alone(machine, name):
    fault = FAULTS[name]
    fault.change(machine)
    code, report = machine.json("check-rocm.sh", "--timeout", "2" if "hangs" in name else "60")

    assert [f"{found['severity']}:{found['id']}" for found in report["findings"]] == fault.findings.split()
    first = report["findings"][0]
    assert code == EXIT_CODES[first["severity"]]
    text = "\n".join([first["summary"], *first["evidence"], *first["mend"]])
    assert [words for words in fault.says if words not in text] == []
    assert [words for words in fault.never if words in text] == []
    assert first["evidence"]
    assert first["mend"]
    assert machine.execute(machine.folder / "bin/bash", "-nc", "\n".join(first["mend"])).returncode == 0


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_machine_raises_nothing(machine, name):
    HEALTHY[name](machine)
    code, report = machine.json("check-rocm.sh")
    assert (code, report["status"], report["findings"]) == (0, "healthy", [])
    assert report["facts"]["pytorch"].startswith("2.11.0")
    assert any("smoke-test.py" in subject for subject in report["not_checked"])


def test_partitions_are_counted_by_card(machine):
    facts = machine.gpus(*[sim.MI300X] * 8, partitions=4).json("check-rocm.sh")[1]["facts"]
    assert facts["gpus"] == "8 x MI300X (gfx942) QPX in 4 partitions each"


def test_the_text_leads_with_the_cause_and_nothing_is_written(machine):
    FAULTS["in video only, with eight cards"].change(machine)
    before = sim.snapshot(machine.folder)
    lines = machine.run("check-rocm.sh").stdout.splitlines()
    assert (
        lines[0]
        == "ERROR [group-missing] user1 is not in the group that owns the GPU's device nodes: render."
    )
    assert "    sudo usermod -aG render user1" in lines
    assert "gpus       8 x MI300X (gfx942)" in lines
    after = sim.snapshot(machine.folder)
    assert [path for path in after if after[path] != before.get(path) and "bin" not in path.parts] == []


@pytest.mark.parametrize("name", ["a space in a mask", "the integrated GPU first", "two roots in use"])
def test_the_printed_fix_works(machine, name):
    FAULTS[name].change(machine)
    first = machine.json("check-rocm.sh")[1]["findings"][0]
    script = "\n".join([*first["mend"], 'bash "$0" --json --root "$1"'])
    result = machine.execute(
        machine.folder / "bin/bash", "-c", script, machine.stage / "scripts/check-rocm.sh", machine.root
    )
    assert first["id"] not in [found["id"] for found in json.loads(result.stdout)["findings"]]


def test_odd_text_stays_text(machine):
    machine.set(HIP_VISIBLE_DEVICES='"\\\n$(x)\x1b\udcff語').members("", render='a"\\$(x)').leave_render()
    findings = machine.json("check-rocm.sh")[1]["findings"]
    assert [found["id"] for found in findings] == ["group-missing", "mask-invalid"]
    assert findings[0]["mend"][0] == r"sudo usermod -aG a\"\\\$\(x\) user1"
    assert len(findings[1]["evidence"]) == 2


def test_another_interpreter_and_no_torch(machine):
    machine.tool("other python", 'PYTHONPATH= exec python3 "$@"')
    assert (
        machine.json("check-rocm.sh", "--python", "other python")[1]["findings"][0]["id"] == "torch-missing"
    )
    assert machine.torch(on_import="1 / 0").json("check-rocm.sh", "--no-torch")[0] == 0


@pytest.mark.parametrize(
    "arguments", [["--rot"], ["--root"], ["--root=/no/such"], ["--timeout", "soon"], ["--python", "absent"]]
)
def test_bad_arguments_are_refused(machine, arguments):
    code, report = machine.json("check-rocm.sh", *arguments)
    assert code == 2
    assert arguments[0].partition("=")[0] in report["error"]


def test_partitions_are_not_counted_as_cards(machine):
    machine.gpus(*[sim.MI308X] * 8, partitions=4)
    facts = machine.json("check-rocm.sh", "--no-torch")[1]["facts"]
    assert facts["gpus"] == "8 x MI308X (gfx942) in 4 partitions each"
