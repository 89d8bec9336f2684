"""check-rocm.sh with a log or a message, and the catalogue behind it."""

import gzip
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from rocm import simulated as sim
from rocm.faults import FAULTS, eight, strix_halo
from rocmsetup.checks import caches, catalogue
from rocmsetup.system import System

FAULT = "Memory access fault by GPU node-1 (Agent handle: 0x1) on address (nil). Reason: Page not present"


def ids(report):
    return [found["id"] for found in report["findings"]]


def test_every_wording_is_found_as_its_own_message():
    for message in catalogue.messages():
        for wording in message.wordings:
            line = "[rank0]: " + re.sub(r"\*|\{\w+\}", "x", wording).upper()
            assert [match.message.name for match in catalogue.search(line)] == [message.name], wording


def test_a_cause_that_no_check_finds_has_a_message():
    named = {cause.id for message in catalogue.messages() for cause in message.causes}
    assert [id for id, cause in catalogue.causes().items() if not cause.checked and id not in named] == []


def test_every_fix_is_valid_shell():
    lines = [line for cause in catalogue.causes().values() for line in cause.shell_lines]
    subprocess.run(["bash", "-n"], input="\n".join(lines), text=True, check=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (FAULTS["MES 0x83"].change, "mes-firmware"),
        (FAULTS["an override across generations"].change, "override-wrong"),
        (strix_halo, "apu-kernel-queues"),
        (lambda m: m, "kernel-bug"),
    ],
)
def test_the_machine_decides_between_a_messages_causes(machine, change, cause):
    change(machine)
    code, report = machine.json("check-rocm.sh", "--message", FAULT)
    first = report["findings"][0]
    assert (code, ids(report)) == (2, [cause])
    assert first["evidence"][0] == f"the log says: {FAULT}"
    assert first["summary"].startswith("Likely") == (catalogue.causes()[cause].checked is None)


def test_what_explains_the_log_comes_before_graver_findings(machine):
    eight(machine).set(HSA_ENABLE_IPC_MODE_LEGACY="1").torch(hip=None, count=0)
    report = machine.json("check-rocm.sh", "--message", "NCCL WARN hipIpcGetMemHandle failed")[1]
    assert ids(report) == ["ipc-legacy-mode", "torch-not-rocm"]
    assert report["findings"][0]["severity"] == "warning"


def test_an_import_error_is_not_reported_twice(machine):
    FAULTS["an executable stack"].change(machine)
    report = machine.json("check-rocm.sh", "--message", "cannot enable executable stack")[1]
    assert ids(report) == ["torch-import-fails"]


def test_another_machines_log_is_read_with_its_own_target(machine):
    machine.unload().remove("sys/bus")
    report = machine.json("check-rocm.sh", "--message", f"Device 0: gfx1151\n{FAULT}")[1]
    assert ids(report) == ["mes-firmware", "no-amd-gpu"]


@pytest.mark.parametrize(
    ("message", "id"),
    [
        ("Unable to open /dev/kfd read-write: Permission denied", "message-unexplained"),
        ("step 1\nValueError: changing $(x) `y`\ndone", "message-unknown"),
    ],
)
def test_a_message_with_no_cause_is_never_healthy(machine, message, id):
    code, report = machine.json("check-rocm.sh", "--message", message)
    assert (code, ids(report)) == (1, [id])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_log_as_people_save_it(machine, encoding):
    log = machine.folder / "-the log.txt"
    text = f"caf\xe9 {'x' * 5000}\r\n\x1b[31mModule\x1b[0m amdgpu  not found\r\nSegmentation fault\r\n"
    log.write_bytes(text.encode(encoding))
    assert ids(machine.json("check-rocm.sh", "--log", log)[1]) == ["dkms-kernel-unsupported"]


def test_a_log_on_standard_input(machine):
    script = 'echo "PCI rejects atomics" | bash "$0" --root "$1" --log -'
    checker = machine.stage / "scripts/check-rocm.sh"
    result = machine.execute(machine.folder / "bin/bash", "-c", script, checker, machine.root)
    assert result.stdout.startswith("ERROR [pcie-atomics] Likely")


@pytest.mark.parametrize(
    ("content", "said"), [(None, "no file"), (b" \n", "empty"), (gzip.compress(bytes(range(256))), "binary")]
)
def test_an_unreadable_log_is_refused(machine, content, said):
    if content:
        (machine.folder / "log").write_bytes(content)
    code, report = machine.json("check-rocm.sh", "--log", machine.folder / "log")
    assert (code, said in report["error"]) == (2, True)


def test_a_full_disk_under_a_cache(monkeypatch, tmp_path):
    machine = SimpleNamespace(system=System(), environment={"HOME": str(tmp_path)}, in_container=False)
    assert list(caches.check(machine)) == []
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=1 << 40, free=0))
    assert [found.id for found in caches.check(machine)] == ["cache-full"]


def test_out_of_memory_names_the_other_processes(machine):
    machine.gpus(sim.MI300X).pci(0, mem_info_vram_total=192 << 30, mem_info_vram_used=190 << 30)
    assert ids(machine.json("check-rocm.sh", "--message", "HIP out of memory.")[1]) == ["memory-in-use"]


def test_a_missing_library_is_looked_for_and_not_blamed_on_an_absent_pytorch(machine):
    machine.no_torch().write("opt/rocm-7.2.0/lib/libamd_comgr.so.3")
    message = (
        "rocminfo: error while loading shared libraries: libamd_comgr.so.2: cannot open shared object file"
    )
    first = machine.json("check-rocm.sh", "--message", message)[1]["findings"][0]
    assert first["id"] == "rocm-library-missing"
    assert "/opt/rocm-7.2.0/lib holds libamd_comgr.so.3" in first["evidence"]
