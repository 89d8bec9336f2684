"""The set-up references say what the scripts do."""

import re
import shlex

import pytest

from amdkernel import hardware
from pagecheck import troubleshooting
from rocm.faults import FAULTS
from rocmsetup import masks, targets
from rocmsetup.checks import catalogue
from rocmsetup.checks.pytorch import WHEEL_INDEX
from rocmsetup.system import numbers_in
from rocmsetup.topology import Device

# In bash `report SEVERITY some-id "..`; in Python the id follows the severity in a Finding.
REPORTED = re.compile(r'\breport \S+ ([a-z-]+) "|(?:Finding|known)\(\s*[^,]+,\s*"([a-z-]+)"')


@pytest.fixture(scope="module")
def page(repo):
    return lambda name: (repo / "references/setup" / f"{name}.md").read_text()


def rows(text, heading):
    """The rows of every table whose header starts so, as cells without their backticks."""
    tables = re.findall(rf"^\| {re.escape(heading)} .*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    assert tables
    return [
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for table in tables
        for line in table.splitlines()
    ]


def test_every_finding_is_tested_and_in_the_catalogue(repo):
    files = [
        path for path in (repo / "skills/rocm-setup/scripts").rglob("*") if path.suffix in (".py", ".sh")
    ]
    reported = {"".join(match) for path in files for match in REPORTED.findall(path.read_text())}
    tested = {name.partition(":")[2] for fault in FAULTS.values() for name in fault.findings.split()}
    assert reported - tested == {"cache-full"}  # test_logs.py has it
    checked = {cause.id for cause in catalogue.causes().values() if cause.checked}
    assert checked - {"message-unknown", "message-unexplained"} == reported


def test_the_troubleshooting_page_is_current(page):
    text = page("troubleshooting")
    assert troubleshooting.updated(text) == text, "run tools/write-troubleshooting"


def test_the_gpu_tables_match_the_data(page):
    listed = rows(page("supported-gpus"), "Product")
    products = {(gpu.name, gpu.target.name, str(gpu.memory_gib)) for gpu in hardware.PRODUCTS.values()}
    assert {tuple(row[:3]) for row in listed} == products
    earliest = {
        target: min((row[3] for row in listed if row[1] == target), key=numbers_in)
        for _, target, _ in products
    }
    assert earliest == {name: target.first_rocm for name, target in hardware.TARGETS.items()}
    for _, target, integrated in rows(page("supported-gpus"), "GPU"):
        assert targets.is_integrated(target) == (integrated == "yes")


def test_the_mask_examples_hold(page):
    devices = [Device("gfx942", "kfd", node=index) for index in range(8)]
    for setting, seen in rows(page("environment-variables"), "Setting"):
        environment = dict(word.split("=") for word in shlex.split(setting))
        assert (", ".join(str(gpu.node) for gpu in masks.visible(devices, environment)) or "none") == seen, (
            setting
        )


def test_the_override_examples_hold(page):
    for target, value, result in rows(page("environment-variables"), "GPU"):
        assert targets.can_pose_as(target, targets.target_name(numbers_in(value))) == result.startswith(
            "can work"
        )


def test_the_checker_names_the_documented_index(page):
    assert f"--index-url {WHEEL_INDEX}\n" in page("pytorch")
