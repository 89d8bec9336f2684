"""Whole programs, and which verdict a source that does not build gets."""

import shutil
import subprocess
from pathlib import Path

import pytest

from amdkernel import lanes

REDUCTION = Path(__file__).parent / "kernels" / "reduction.hip"


def test_mixing_32_with_warp_size_is_right_on_32_lanes():
    done = lanes.run_program([REDUCTION], wave_size=32)
    assert (done.returncode, done.stdout) == (7, "<<<256 256 256>>>(\n")


def test_it_loses_half_on_64_lanes_and_the_other_sums_stay_right(tmp_path):
    program = lanes.build_program([REDUCTION], tmp_path / "reduction")
    assert subprocess.run([program], capture_output=True, text=True).stdout == "<<<128 256 256>>>(\n"


def test_a_programs_fault_is_raised():
    with pytest.raises(lanes.KernelFault, match="just after a buffer of 12 bytes"):
        lanes.run_program([REDUCTION], ["overrun"])


def test_a_hang_ends():
    with pytest.raises(lanes.CannotRun, match="it hangs"):
        lanes.run_program([REDUCTION], ["hang"], timeout=0.2)


def test_gcc_builds_a_utf16_file_with_an_awkward_name(tmp_path, monkeypatch):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    monkeypatch.setenv("LANES_CXX", "g++")
    (tmp_path / "value.h").write_text("#define VALUE 2\n")
    source = tmp_path / 'a "é" b.hip'
    text = """#include "value.h"
        __global__ void count(int* n) { atomicAdd(n, __shfl_xor(VALUE, 32)); }
        int main() { int* n; hipMallocManaged(&n, 4); *n = 0; count<<<1, 64>>>(n); return *n; }"""
    source.write_text(text, encoding="utf-16", newline="\r\n")
    assert lanes.run_program([source]).returncode == 128


def kernel(body):
    return f"__global__ void kernel(float* x) {{\n{body}\n}}\nint main() {{}}\n"


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (kernel("x[0] = missing;"), lanes.BuildFailed, r"bad\.hip:2:.*missing"),
        (kernel("__shfl_sync(0xffffffff, *x, 0);"), lanes.BuildFailed, "must be a 64-bit integer"),
        (kernel("__shared__ float s[warpSize];"), lanes.BuildFailed, "does not compile"),
        (kernel("__builtin_amdgcn_mfma_f32_16x16x32_f16({}, {}, {}, 0, 0, 0);"), lanes.BuildFailed, "gfx950"),
        ('#include "mine.h"', lanes.BuildFailed, r"mine\.h"),
        (kernel('asm volatile("s_nop 0\\n s_endpgm");'), lanes.CannotRun, "inline assembly"),
        (kernel("__builtin_amdgcn_s_memtime();"), lanes.CannotRun, "s_memtime"),
        ('#include "ck_tile/core.hpp"', lanes.CannotRun, r"the header ck_tile/core\.hpp"),
    ],
)
def test_a_wrong_source_is_told_from_a_gap_in_the_stand_in(tmp_path, text, error, message):
    (tmp_path / "bad.hip").write_text(text)
    with pytest.raises(error, match=message):
        lanes.run_program([tmp_path / "bad.hip"])


def test_bad_arguments_reach_no_verdict(tmp_path, monkeypatch):
    with pytest.raises(lanes.CannotRun, match="does not exist"):
        lanes.run_program([tmp_path / "absent.hip"])
    with pytest.raises(lanes.CannotRun, match="choose from gfx942"):
        lanes.run_program([REDUCTION], arch="gfx9000")
    monkeypatch.setenv("LANES_CXX", "no-such-compiler")
    with pytest.raises(lanes.CannotRun, match="LANES_CXX names no-such-compiler"):
        lanes.run_program([REDUCTION])
