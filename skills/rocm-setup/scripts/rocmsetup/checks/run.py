"""Run the checks for check-rocm.sh, and write its records: five fields, each ended by a NUL."""

from __future__ import annotations

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from amdkernel.text import decode
from rocmsetup import cross_checks, topology
from rocmsetup.checks import (
    caches,
    communication,
    firmware,
    logs,
    override,
    pytorch,
    toolkit,
    tuning,
    visibility,
)
from rocmsetup.checks.findings import Finding, Machine
from rocmsetup.installations import find_installations
from rocmsetup.system import System, without_colours
from rocmsetup.topology import Device

_LARGEST_LOG_BYTES = 32 << 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--root", "--gpu-state", "--python", "--timeout"):
        parser.add_argument(option, required=True)
    for flag in ("--no-torch", "--container"):
        parser.add_argument(flag, action="store_true")
    for option in ("--log", "--message"):
        parser.add_argument(option, action="append", default=[])
    parser.add_argument("--found", nargs="*", default=[], help="the ids that the host's checks reported")
    arguments = parser.parse_args()
    log = "\n".join([*map(read_log, dict.fromkeys(arguments.log)), *arguments.message]).strip()
    machine = read_machine(arguments)
    for name, value in facts(machine):
        _write("fact", name, value)
    findings = diagnose(machine)
    for finding in findings:
        _write_finding(finding)
    if log:
        found = {id: id for id in arguments.found}
        found |= {id: finding.id for finding in findings for id in (finding.id, finding.cause) if id}
        explanation = logs.explain(log, machine, found)
        for id, line in explanation.confirmed.items():
            _write("explains", id, line)
        for finding in explanation.findings:
            _write_finding(finding)
            if not finding.id.startswith("message-"):
                _write("inferred", finding.id)
    for subject in not_checked(machine, bool(log)):
        _write("unchecked", subject)
    _write("end")


def read_log(name: str) -> str:
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
        data = file.read(_LARGEST_LOG_BYTES + 1)
    text = without_colours(decode(data))
    if len(data) > _LARGEST_LOG_BYTES:
        problem = f"is larger than {_LARGEST_LOG_BYTES >> 20} MiB; pass the part around the first error"
    elif text.count("\ufffd") + text.count("\0") > len(text) / 10:
        problem = "is a binary file, not text; unpack it if it is compressed"
    elif not text.strip():
        problem = "is empty; most errors go to stderr, so capture it with 2>&1"
    else:
        return text
    _write("refuse", f"--log {name} {problem}")
    sys.exit()


def read_machine(arguments: argparse.Namespace) -> Machine:
    system = System(arguments.root)
    devices = topology.read_devices(system)
    torch = None
    if not arguments.no_torch and arguments.gpu_state != "absent":
        torch = cross_checks.ask_torch(arguments.python, int(arguments.timeout), with_companions=True)
    return Machine(
        system=system,
        environment=os.environ,
        gpu_state=arguments.gpu_state,
        in_container=arguments.container,
        devices=topology.reachable(system, devices) or devices,
        installations=find_installations(system, os.environ, arguments.python),
        torch=torch,
    )


def diagnose(machine: Machine) -> list[Finding]:
    """From the lowest layer upwards."""
    if machine.gpu_state == "absent":
        return list(toolkit.check(machine))
    findings = [*visibility.check(machine), *override.check(machine), *toolkit.check(machine)]
    explained = machine.gpu_state == "blocked" or any(found.severity == "error" for found in findings)
    return [
        *firmware.check(machine),
        *findings,
        *pytorch.check(machine, explained),
        *caches.check(machine),
        *communication.check(machine),
        *tuning.check(machine),
    ]


def facts(machine: Machine) -> Iterator[tuple[str, str]]:
    if machine.devices:
        yield "gpus", describe_gpus(machine.devices)
        if len(machine.visible) < len(machine.devices):
            yield "visible", f"{len(machine.visible)} of {len(machine.devices)}"
    if machine.installations:
        yield "rocm", machine.installations[0].label
    if machine.torch and machine.torch.version:
        yield "pytorch", f"{machine.torch.version} ({machine.torch.build})"


def describe_gpus(devices: list[Device]) -> str:
    """Counts cards, so that 32 partitions are not taken for 32 GPUs."""
    cards: dict[object, list[Device]] = {}
    for device in devices:
        cards.setdefault(device.pci or device.node, []).append(device)
    kinds = Counter(
        " ".join(filter(None, [parts[0].label, parts[0].compute_partition]))
        + (f" in {len(parts)} partitions each" if len(parts) > 1 else "")
        for parts in cards.values()
    )
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items())


def not_checked(machine: Machine, has_log: bool) -> Iterator[str]:
    """What may still be wrong when nothing is found."""
    if not has_log:
        yield "your program's own error: pass it with --log FILE or --message TEXT"
    if machine.gpu_state == "absent":
        yield "everything that needs an AMD GPU: the driver, masks, PyTorch and caches"
        return
    if not (machine.torch and machine.torch.version):
        yield "PyTorch and its companion packages"
    copies = ", and copies between GPUs" if len(machine.workers) > 1 else ""
    yield f"running a kernel{copies}: smoke-test.py does that"
    yield "the kernel's log, with resets and hardware errors: save `sudo dmesg`, and pass it with --log"
    yield "other users, services, containers and Python environments than this one"


def _write_finding(found: Finding) -> None:
    _write(found.severity, found.id, found.summary, found.evidence, found.fix)


def _write(
    kind: str, name: str = "", text: str = "", evidence: Sequence[str] = (), fix: Sequence[str] = ()
) -> None:
    """A line break inside a path or a message must not start a new line of a fix."""
    for lines in ([kind], [name], [text], evidence, fix):
        field = "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
        sys.stdout.buffer.write(field.encode() + b"\0")
