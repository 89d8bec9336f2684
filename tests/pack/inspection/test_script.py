"""inspect_kernel.py as its user meets it."""

import json

import pytest

SCRIPT = "scripts/inspect_kernel.py"
# Without HIP's headers, this compiles in a tenth of the time.
BARE = """\
extern "C" __attribute__((global)) void fill(float* out) { out[0] = VALUE; }
extern "C" __attribute__((global)) void other(float* out) { out[1] = 2; }
"""
NO_HEADERS = ("--flag=-nogpuinc", "--flag=-nogpulib")
CK = """\
#include <ck_tile/core.hpp>
#include <ck_tile/host/flush_icache.hpp>
__global__ void convert(ck_tile::bf16_t* out, const float* in) {
  out[threadIdx.x] = ck_tile::type_convert<ck_tile::bf16_t>(in[threadIdx.x]);
}
"""


@pytest.fixture
def inspect(run_script, tmp_path):
    def run(name, source, *arguments, env=None):
        (tmp_path / name).write_text(source)
        return run_script(SCRIPT, name, "--arch", "gfx942", *arguments, env=env)

    return run


def test_text_report_filter_and_assembly(inspect, tmp_path):
    result = inspect("a b.hip", BARE, *NO_HEADERS, "-DVALUE=1", "--kernel", "fill", "--asm", "out.s")
    assert result.returncode == 0, result.stdout
    assert "nothing was run or timed" in result.stdout
    assert "  stores     1 x 32-bit" in result.stdout
    assert "\nother\n" not in result.stdout
    assert "global_store_dword" in (tmp_path / "out.s").read_text()


def test_a_product_names_its_target_and_lds_decides_the_exit(inspect):
    arguments = (*NO_HEADERS, "-DVALUE=1", "--dynamic-lds", 100_000, "--json")
    small, large = inspect("k.hip", BARE, *arguments), inspect("k.hip", BARE, *arguments, "--arch", "MI355X")
    assert (small.returncode, large.returncode) == (1, 0)
    assert json.loads(small.stdout)["kernels"][0]["advice"][0]["rule"] == "lds-overflow"
    assert json.loads(large.stdout)["arch"] == "gfx950"


def test_a_source_error_exits_1_with_its_line(inspect):
    result = inspect("k.hip", BARE, *NO_HEADERS)
    assert result.returncode == 1
    assert "k.hip:1:" in result.stdout
    assert result.stdout.endswith("DOES NOT BUILD\n")


def test_a_kernel_that_refuses_the_target_is_not_a_failed_build(inspect):
    result = inspect("k.hip", '#error "unsupported target: needs WMMA"\n', *NO_HEADERS)
    assert (result.returncode, "for gfx942: unsupported target: needs WMMA" in result.stderr) == (2, True)


def test_a_ck_file(inspect):
    result = inspect("k.cpp", CK, "--json")
    assert [kernel["name"] for kernel in json.loads(result.stdout)["kernels"]] == ["convert"]


@pytest.mark.parametrize(
    ("name", "source", "arguments", "said"),
    [
        ("k.txt", BARE, (), "cannot tell the language"),
        ("k.hip", "\x7fELF\2\1\1\0\0\0\0\0", (), "binary file"),
        ("k.hip", "", NO_HEADERS, "found no kernel"),
        ("k.hip", "#include <rocwmma/rocwmma.hpp>", NO_HEADERS, "lacks rocwmma/rocwmma.hpp"),
        ("k.hip", BARE, (*NO_HEADERS, "-DVALUE=1", "--kernel", "gemm"), "has fill, other"),
        ("k.hip", BARE, (*NO_HEADERS, "-DVALUE=1", "--asm", "k.hip"), "will not write"),
        ("k.hip", BARE, ("--flag=-no-such-flag",), "no-such-flag"),
        ("k.hip", BARE, ("--shape", "4,4"), "do not apply"),
        ("k.hip", BARE, ("--arch", "gfx803"), "invalid choice"),
        ("k.hip", BARE, ("--dynamic-lds", "-1"), "whole number"),
        ("k.py", "", ("-DX",), "do not apply"),
        ("k.py", "", ("--shape", "4,,4"), "list of sizes"),
        ("k.py", "", ("--task", "nowhere.py"), "does not exist"),
        ("k.s", "s_endpgm", (), "whole listing"),
    ],
)
def test_bad_input_exits_2_and_loses_nothing(inspect, tmp_path, name, source, arguments, said):
    result = inspect(name, source, *arguments)
    assert (result.returncode, said in result.stderr) == (2, True), result.stderr
    assert (tmp_path / name).read_text() == source


@pytest.mark.parametrize("variable", ["ROCM_PATH", "HIPCXX", "CK_PATH"])
def test_a_missing_toolchain_is_not_the_kernels_fault(inspect, tmp_path, variable):
    result = inspect("k.hip", BARE, "--json", env={variable: tmp_path / "nothing"})
    assert result.returncode == 2
    assert variable in json.loads(result.stdout)["error"]


def test_triton_compiles_even_when_the_interpreter_is_on(run_script, repo):
    kernel = repo / "tests/pack/toolchain/triton_kernels.py"
    result = run_script(SCRIPT, kernel, "--arch", "gfx942", env={"TRITON_INTERPRET": "1"})
    assert result.returncode == 0, result.stdout + result.stderr
    assert "error lds-overflow" in result.stdout
    assert result.stdout.endswith("the autotuner will pass over: 1.\n")


def test_a_compiler_that_aborts_is_a_failed_build(inspect):
    result = inspect("k.py", "import os\nos.abort()")
    assert (result.returncode, "status -6" in result.stdout) == (1, True)


def test_a_compiler_that_ends_in_another_way_gives_no_verdict(inspect):
    result = inspect("k.py", "import os\nos._exit(7)")
    assert (result.returncode, "status 7" in result.stderr) == (2, True)
