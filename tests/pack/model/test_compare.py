"""compare_model.py passes a right patch, and names what is wrong with each kind of bad one."""

import json
import shutil

import pytest

from amdkernel.model import record

PATCH = """
import time, torch
from unittest import mock

@torch.library.custom_op("test::silu", mutates_args=())
def silu(x: torch.Tensor) -> torch.Tensor:
    y = (x.float() * x.float().sigmoid()).to(x.dtype)
    {kernel}
    return y

silu.register_fake(torch.empty_like)

def apply(model):
    {swap}
"""
SWAP = "return mock.patch.object(model.act, 'forward', silu)"


@pytest.fixture
def compare(run, model, tmp_path):
    def compare(*arguments, kernel="", swap=SWAP):
        (tmp_path / "patch.py").write_text(PATCH.format(kernel=kernel, swap=swap))
        done = run("compare_model.py", "--model", model, "--patch", "patch.py", "--json", *arguments)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, json.loads(done.stdout)

    return compare


def test_a_right_patch_is_timed_against_the_original_and_torch_compile(compare, tmp_path):
    code, result = compare("--compile")
    assert (code, result["kernels"]) == (0, [{"name": "test::silu", "calls": 2, "launched": []}]), result
    assert [(race["candidate"], race["baseline"]) for race in result["races"]] == [
        ("patched", "original"),
        ("patched", "torch.compile"),
        ("patched and compiled", "torch.compile"),
    ]
    assert all(
        0 < each["low"] <= each["value"] <= each["high"] for each in (r["speedup"] for r in result["races"])
    )
    assert [output["name"] for output in result["outputs"]][::2] == [
        "output.all",
        "output.all under torch.compile",
    ]
    table = record.report_blocks(tmp_path / "agent_output")[2]
    assert [row[2] for row in table.rows] == ["original", "torch.compile", "torch.compile"]


def test_a_missed_goal_is_exit_1(compare):
    code, result = compare("--goal", "1000")
    assert (code, result["verdict"], result["notes"][-1]) == (1, "right", "The goal of 1000x is MISSED.")


@pytest.mark.parametrize(
    ("failure", "patch"),
    [
        ("did-not-run", {"swap": "return mock.patch.object(model, 'unused', silu, create=True)"}),
        ("outputs", {"kernel": "y *= 1.05"}),
        ("outputs", {"kernel": "y[0, 0] = 0"}),
        ("outputs", {"kernel": "y[0, 0, 0] = torch.nan"}),
        ("crash", {"kernel": "y[99]"}),
        ("not-undone", {"swap": "model.act.forward = silu; return lambda: None"}),
    ],
)
def test_a_bad_patch_is_exit_1_and_gets_no_time(compare, failure, patch):
    code, result = compare(**patch)
    assert (code, result["failure"], result["races"]) == (1, failure, []), result


def test_every_expected_operator_must_run(compare):
    code, result = compare("--expect", "silu", "--expect", "rotary")
    assert (code, result["failure"], result["reason"].split()[0]) == (1, "did-not-run", "rotary")


def test_a_tolerance_admits_lower_precision(compare):
    assert compare("--tolerance", "0.1", kernel="y *= 1.05")[0] == 0


def test_a_patch_that_cannot_be_undone_is_exit_2_and_saves_nothing(compare, tmp_path):
    code, result = compare(swap="model.act.forward = silu")
    assert (code, "must be a context manager" in result["error"]) == (2, True)
    assert not (tmp_path / "agent_output").exists()


def test_a_step_that_leaves_the_gpu_idle_is_blamed_on_the_host():
    race = record.Race("original", "patched", 50, 45, None)
    assert "kernels take 25 ms of a 45 ms step, and the original's take 37 ms" in race.host_notes(37, 25)[0]
    assert race.host_notes(48, 43) == race.host_notes(0, 0) == []


def test_a_damaged_record_is_left_out_of_the_report(tmp_path, capsys):
    (tmp_path / record.RECORD).write_text('{"model": 3')
    assert record.report_blocks(tmp_path) == []
    assert "is damaged" in capsys.readouterr().err


CHECK_OPERATOR = """
import sys
from pathlib import Path
sys.path.append(sys.argv[1])
from amdkernel.harness.machine import Machine
from amdkernel.model.emulation import Emulation
from amdkernel.toolchain.fake_driver import fake_driver
from amdkernel.hardware import typical_product
import torch
Emulation(Machine("cpu", "gfx942"), Path.cwd())
with fake_driver(typical_product("gfx942"), torch.device("cpu"), None):
    from operator_template import check
    print(check("cpu"))
"""


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("", "", "['opcheck', 'gradients', 'torch.compile']"),
        ("x.new_empty(x.shape)", "torch.empty_like(x)", "OpCheckError"),
        ("(scaled - normed", "(scaled + normed", "not close"),
    ],
)
def test_the_operator_template_passes_its_checks_and_a_wrong_copy_fails(
    run, repo, tmp_path, old, new, outcome
):
    shutil.copy(repo / "templates/triton_kernel_template.py", tmp_path)
    text = (repo / "templates/operator_template.py").read_text()
    (tmp_path / "operator_template.py").write_text(text.replace(old, new))
    (tmp_path / "check.py").write_text(CHECK_OPERATOR)
    done = run(tmp_path / "check.py", repo / "scripts")
    assert (done.returncode, outcome in done.stdout + done.stderr) == (bool(old), True), done.stderr
