"""Whole programs, and which verdict a source that does not build gets."""

import subprocess

import pytest

from amdkernel import emulator, lanes
from emulator.device_code import KERNELS

REDUCTION = KERNELS / "reduction.hip"


def test_mixing_32_with_warp_size_is_right_on_32_lanes():
    done = lanes.run_program([REDUCTION], wave_size=32)
    assert (done.returncode, done.stdout) == (7, "<<<256 256 256>>>(\n")


def test_it_loses_half_on_64_lanes_and_the_other_sums_stay_right(tmp_path):
    program = emulator.build_program([REDUCTION], tmp_path / "reduction")
    assert subprocess.run([program], capture_output=True, text=True).stdout == "<<<128 256 256>>>(\n"


def test_a_programs_fault_is_raised():
    with pytest.raises(emulator.KernelFault, match="at byte 12 of a buffer of 12 bytes"):
        emulator.run_program([REDUCTION], ["overrun"])


def test_a_hang_ends():
    with pytest.raises(emulator.CannotRun, match="it hangs"):
        emulator.run_program([REDUCTION], ["hang"], timeout=0.2)


def test_device_code_computes_what_the_same_host_code_does():
    assert emulator.run_program([KERNELS / "host_and_device.hip"]).stdout == "60 checked\n"


def test_the_runtime_api_and_workgroups_that_wait_for_each_other():
    assert emulator.run_program([KERNELS / "runtime.hip"], arch="gfx950").stdout.splitlines() == [
        "gfx950 64 163840",
        "100 99",
        "700 808",
        "20",
        "thread 0 has 1.5 here",
        "thread 1 has 1.5 here",
    ]
    with pytest.raises(emulator.KernelFault, match="needs hipLaunchCooperativeKernel"):
        emulator.run_program([KERNELS / "runtime.hip"], ["plain launch"], arch="gfx950")


def test_library_gemms():
    assert emulator.run_program([KERNELS / "blas.hip"]).stdout.splitlines() == [
        "0: 36 46 47 60",
        "3: 36 46 47 60",
        "0: 6 8 12 16",
        "0: 35 44 44 56",
        "0: 105 132 132 168",
    ]
    with pytest.raises(emulator.KernelFault, match="a GEMM's matrix of 32 bytes runs past the end"):
        emulator.run_program([KERNELS / "blas.hip"], ["too deep"])


def test_utf16_files_with_awkward_names_are_rebuilt_when_a_header_changes(tmp_path):
    source = tmp_path / 'a "é" b.hip'
    text = """#include <hip/hip_runtime.h>
        #include "a value.h"
        __global__ void count(int* n) { atomicAdd(n, __shfl_xor(VALUE, 32)); }
        int main() { int* n; hipMallocManaged(&n, 4); *n = 0; count<<<1, 64>>>(n); return *n; }"""
    source.write_text(text, encoding="utf-16", newline="\r\n")
    for value in (2, 3):
        (tmp_path / "a value.h").write_text(f"#define VALUE {value}\n", encoding="utf-16")
        assert emulator.run_program([source]).returncode == 64 * value


def program(body, host=""):
    return f"// HIP's header is implied.\n__global__ void kernel(float* x) {{ {body} }} int main() {{{host}}}"


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (program("x[0] = missing;"), emulator.BuildFailed, r"bad\.hip:2:.*missing"),
        (
            program("__builtin_amdgcn_mfma_f32_16x16x32_f16({}, {}, {}, 0, 0, 0);"),
            emulator.BuildFailed,
            "gfx950",
        ),
        (
            program("__shared__ volatile float s[20000]; *x = s[int(*x)];"),
            emulator.BuildFailed,
            "local memory",
        ),
        (program('asm volatile("no_such_instruction");'), emulator.BuildFailed, "invalid instruction"),
        ('#include "mine.h"', emulator.BuildFailed, r"mine\.h"),
        ("#include <rocwmma/absent.hpp>", emulator.CannotRun, r"lacks the header rocwmma/absent\.hpp"),
        ('#error "unsupported target: use gfx950"', emulator.CannotRun, "^unsupported target: use gfx950$"),
        ("void blas(); int main() { blas(); }", emulator.CannotRun, r"nothing defines blas\(\)"),
        (program("*(void**)x = malloc(4);", "kernel<<<1, 1>>>(0);"), emulator.CannotRun, "malloc or new"),
        (program("", "hipGraph_t g; hipGraphCreate(&g, 0);"), emulator.CannotRun, "function hipGraphCreate"),
    ],
    ids=[
        "a typo",
        "another target",
        "LDS",
        "assembly",
        "own header",
        "library header",
        "target",
        "symbol",
        "malloc",
        "API",
    ],
)
def test_a_wrong_source_is_told_from_a_gap(tmp_path, text, error, message):
    (tmp_path / "bad.hip").write_text(text)
    with pytest.raises(error, match=message):
        emulator.run_program([tmp_path / "bad.hip"])


def test_bad_arguments_and_a_broken_toolchain_reach_no_verdict(tmp_path, monkeypatch):
    with pytest.raises(emulator.CannotRun, match="does not exist"):
        emulator.run_program([tmp_path / "absent.hip"])
    with pytest.raises(emulator.CannotRun, match=r"choose from .*gfx942"):
        emulator.run_program([REDUCTION], arch="gfx9000")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(emulator.CannotRun, match=r"setup-toolchain\.py"):
        emulator.run_program([REDUCTION])
