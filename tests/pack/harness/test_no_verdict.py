"""What cannot run exits 2, never 0 or 1, and says why."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import forked, samples
from harness.forked import edited
from harness.samples import SOFTMAX, softmax_task

ASSEMBLY = "tl.inline_asm_elementwise('v_frexp_mant_f32 $0, $1', '=v,v', [x], tl.float32, True, 1)"
TASK = softmax_task()
NEVER_ALLOCATED = samples.task(
    "randn(*shape) if device == 'meta' else __import__('os')._exit(70)", "torch.sin", "[(65536, 65536)]"
)
CASES = {
    "no-such-kernel": (TASK, Path("absent.py"), [], "does not exist"),
    "no-gpu": (TASK, SOFTMAX, ["--device", "cuda"], "sees no GPU"),
    "no-such-dtype": (TASK, SOFTMAX, ["--dtype", "fp8"], "only float32"),
    "task-lacks-a-name": (edited(TASK, "reference =", "ref ="), SOFTMAX, [], "lacks reference"),
    "task-has-no-shapes": (softmax_task(shapes="[]"), SOFTMAX, [], "SHAPES must be a list"),
    "task-names-dtypes": (edited(TASK, "[torch.float32]", "['fp32']"), SOFTMAX, [], "DTYPES holds 'fp32'"),
    "reference-raises": (edited(TASK, "softmax(-1)", "softmax(7)"), SOFTMAX, [], "the reference for shape"),
    "inputs-ignore-the-seed": (
        samples.task(
            "randn(*shape) + next(counter)", "torch.sin", "[(4, 64)]", extra="counter = iter(range(99))"
        ),
        SOFTMAX,
        [],
        "different inputs under one seed",
    ),
    "too-large-for-the-cpu": (NEVER_ALLOCATED, SOFTMAX, [], "BENCH_SHAPE"),
    "unsuited-target": (TASK, "def run(x): raise NotImplementedError('no tiles')", [], "no tiles"),
    "unpaired-shapes": (TASK + "BENCH_SHAPES = [(4, 64)]", SOFTMAX, [], "(shape, weight) pairs"),
    "source-for-python": (TASK, SOFTMAX, ["--source", "a.hip"], "for HIP"),
    "no-run": (TASK, "def main(x): return x", [], "neither run"),
    "missing-module": (TASK, "import a_library_that_is_absent", [], "a_library_that_is_absent"),
    "package-asks-for-a-module": (TASK, "raise ImportError('Please install zoo')", [], "Please install zoo"),
    "needs-a-stream": (TASK, "import torch\ndef run(x): torch.cuda.Stream()", [], "needs a GPU"),
    "inline-assembly": (
        TASK,
        edited(SOFTMAX, "x - tl.max(x)", ASSEMBLY),
        [],
        "v_frexp_mant_f32",
    ),
    "only-a-fall-back-ran": (
        TASK,
        edited(SOFTMAX, "assert x.is_cuda", "if x.numel() < 2**20: return x.softmax(-1)"),
        [],
        "launched none",
    ),
}


@pytest.mark.parametrize(("task", "kernel", "arguments", "words"), CASES.values(), ids=CASES)
def test_exits_2(tmp_path, task, kernel, arguments, words):
    done = forked.run("verify_correctness.py", tmp_path, "--json", *arguments, task=task, kernel=kernel)
    assert done.code == 2, done.out
    assert words in (done.json.get("error") or done.json["reason"])


def test_a_slow_interpreter_is_not_called_a_hang(tmp_path):
    kernel = edited(SOFTMAX, "    softmax[", "    while True: softmax[")
    done = forked.run("verify_correctness.py", tmp_path, "--timeout", 3, task=TASK, kernel=kernel)
    assert done.code == 2
    assert "still making progress" in done.out


def test_a_reference_that_hangs_times_out(tmp_path):
    task = samples.task("randn(*shape)", "lambda x: __import__('time').sleep(1e6)", "[(4, 64)]")
    done = forked.run("verify_correctness.py", tmp_path, "--timeout", 1, task=task, kernel=SOFTMAX)
    assert (done.code, "the reference for shape" in done.err, "--timeout" in done.err) == (2, True, True)


def test_a_triton_that_compiles_nothing_is_not_the_kernels_fault(tmp_path):
    broken = """
from triton.backends.amd.compiler import HIPBackend
def no_linker(*_):
    raise Exception("ROCm linker ld.lld not found")
HIPBackend.make_hsaco = staticmethod(no_linker)
"""
    kernel = forked.save(
        tmp_path, "kernel", edited(SOFTMAX, "def softmax(", "def uncached(") + "softmax = uncached" + broken
    )
    done = forked.run("inspect_kernel.py", tmp_path, kernel, "--arch", "gfx942", task=TASK)
    assert done.code == 2
    assert "ld.lld not found" in done.err and "setup-toolchain.py" in done.err


def test_sigterm_leaves_no_process_folder_or_round(tmp_path):
    scratch, pipe = tmp_path / "tmp", tmp_path / "pipe"
    scratch.mkdir()
    os.mkfifo(pipe)
    kernel = "import subprocess\ndef run(x): subprocess.run('(echo up; sleep 600) > pipe', shell=True)"
    files = [
        f"--{name}={forked.save(tmp_path, name, text)}" for name, text in (("task", TASK), ("kernel", kernel))
    ]
    command = [sys.executable, forked.REPO / "scripts/run_round.py", "--op=a", "--backend=b", *files]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "TMPDIR": str(scratch)}) as script:
        with pipe.open() as output:
            assert output.readline() == "up\n"
            script.terminate()
            assert output.read() == ""  # it returns once the kernel's child has gone
        assert script.wait() == 128 + signal.SIGTERM
    assert not list(scratch.glob("amdkernel-*"))
    assert not (tmp_path / "agent_output").exists()
