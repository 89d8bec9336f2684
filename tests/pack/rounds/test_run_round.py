"""The whole loop with no GPU, on the templates as they ship."""

import json

import pytest

from harness import forked
from harness.forked import TEMPLATES, edited
from harness.samples import SOFTMAX, in_pytorch, softmax_task

TASK, TRITON = TEMPLATES / "task_template.py", TEMPLATES / "triton_kernel_template.py"
FILES = {"kernel.py", "task.py", "correctness.log", "benchmark.log", "summary.md", "round.json"}


def run_round(folder, task, kernel, *arguments, op="norm"):
    return forked.run(
        "run_round.py", folder, "--op", op, "--backend", "b", *arguments, task=task, kernel=kernel
    )


def test_a_failed_round_a_fixed_one_and_the_next_task(tmp_path):
    parent = tmp_path / "agent_output/norm/b"
    first = run_round(
        tmp_path, TASK, edited(TRITON, "mask=columns < width, ", "mask=columns <= width, "), "--goal", "25%"
    )
    assert first.code == 1
    assert "Round 1: wrong (out-of-bounds)" in first.out
    assert "attempt 2 of 3" in first.out
    kept = {path.name: path.read_bytes() for path in (parent / "round-1").iterdir()}
    assert set(kept) == FILES

    second = run_round(
        tmp_path, TASK, TRITON, "--json", "--note", "mask with <", "--lesson", "rows fit in L2"
    )
    assert (second.code, second.json["best_round"], second.json["goal"]) == (0, 2, 1.25)
    assert (second.json["timing"], second.json["next"]["action"]) == (None, "measure")
    assert (second.json["compiled"]["arch"], second.json["compiled"]["ok"]) == ("gfx942", True)
    assert (parent / "round-2/kernel.py").read_bytes() == TRITON.read_bytes()
    assert (parent / "round-2/benchmark.log").read_text().startswith("NOT MEASURED")
    assert "waves_per_eu=4" in (parent / "round-2/compile.log").read_text()
    assert {path.name: path.read_bytes() for path in (parent / "round-1").iterdir()} == kept

    other = run_round(tmp_path, softmax_task(), in_pytorch("lambda x: x.softmax(-1)"), op="softmax")
    assert "rows fit in L2 (from norm, b, round 2, CPU)" in other.out
    assert "out-of-bounds failure: mask with <" in other.out


def test_the_hip_template_passes_and_compiles_without_warnings(tmp_path):
    done = run_round(tmp_path, TASK, TEMPLATES / "hip_kernel_template.cpp", "--json", "--arch", "gfx950")
    assert (done.code, done.json["mode"]) == (0, "hip-stand-in")
    assert [done.json["compiled"][key] for key in ("arch", "ok", "warnings")] == ["gfx950", True, []]


def test_what_only_the_interpreter_accepts_is_wrong(tmp_path):
    done = run_round(tmp_path, softmax_task(), edited(SOFTMAX, "num_warps=4", "maxnreg=64"), "--json")
    assert (done.code, done.json["failure"]) == (1, "build")
    assert "maxnreg" in done.json["reason"]


def test_the_benchmark_template_runs_from_a_copy(tmp_path, run_script, repo):
    copy = forked.save(tmp_path, "sweep", (TEMPLATES / "benchmark_template.py").read_text())
    assert "export SKILL_DIR" in run_script(copy, env={"SKILL_DIR": None}).stderr
    arguments = ("--task", TASK, "--kernel", TRITON, "--shape", "64,8192", "--dtype", "bf16", "--json")
    done = run_script(copy, *arguments, env={"SKILL_DIR": repo})
    (row,) = json.loads(done.stdout)["rows"]
    assert (done.returncode, row["shape"], row["verification"]["verdict"]) == (0, [64, 8192], "right")


@pytest.mark.parametrize(
    "arguments",
    [("--op", "../up"), ("--goal", "nan"), ("--goal", "0"), ("--baseline", "fastest"), ("--out", TASK)],
    ids=str,
)
def test_bad_arguments_write_nothing(tmp_path, arguments):
    assert run_round(tmp_path, TASK, TRITON, *arguments).code == 2
    assert not list(tmp_path.iterdir())


def test_a_broken_task_costs_no_round(tmp_path):
    assert run_round(tmp_path, "SHAPES = [1]", TRITON).code == 2
    assert not (tmp_path / "agent_output").exists()
