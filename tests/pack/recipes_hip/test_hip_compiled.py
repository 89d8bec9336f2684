"""What the real compiler makes of the HIP recipes, for their targets."""

import functools
import itertools
import re
from pathlib import Path

import pytest

from amdkernel import emulator, hardware
from amdkernel.inspection import inspect_kernel
from amdkernel.toolchain.hip import compile_hip, compile_object

RECIPES = Path(__file__).resolve().parents[3] / "templates" / "recipes" / "hip"
NAMES = sorted(folder.name for folder in RECIPES.iterdir())
ONLY_FOR = {"gemm_fp8": "gfx942", "gemm_mxfp4": "gfx950"}
BUILDS = [(name, arch) for name in NAMES for arch in ("gfx942", "gfx950") if ONLY_FOR.get(name, arch) == arch]
TORCH_FLAGS = ["-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1"]
NATIVE_MFMA = {"gfx942": "v_mfma_f32_16x16x16", "gfx950": "v_mfma_f32_16x16x32"}
# The lanes whose ds_read_b128 share a cycle, as the first of each four. Lanes 32 to 63 repeat the pattern.
READ_PHASES = {
    "gfx942": [(0, 20), (4, 16), (8, 28), (12, 24)],
    "gfx950": [(0, 12, 20, 24), (4, 8, 16, 28)],
}


@functools.cache
def kernels(name, arch):
    build = compile_hip(RECIPES / name / "kernel.hip", arch, TORCH_FLAGS)
    assert build.ok and build.kernels, build.log
    return build.kernels


def is_scalar_fallback(kernel):
    return bool(re.search(r", 1[,>]", kernel.name))


@pytest.mark.parametrize("name", NAMES)
def test_the_host_code_compiles_too(name, tmp_path):
    build = compile_object(
        RECIPES / name / "kernel.hip",
        ONLY_FOR.get(name, "gfx950"),
        tmp_path / "kernel.o",
        ["-Wall", "-Werror"],
    )
    assert build.ok, build.log


@pytest.mark.parametrize(("name", "arch"), BUILDS)
def test_every_kernel_fits_and_does_not_spill(name, arch):
    for kernel in kernels(name, arch):
        assert (kernel.scratch_bytes, kernel.vgpr_spills, kernel.sgpr_spills) == (0, 0, 0), kernel.name
        resources = kernel.vgprs, kernel.sgprs, kernel.lds_bytes, kernel.workgroup_size
        assert hardware.occupancy(hardware.TARGETS[arch], *resources).workgroups_per_cu, kernel.name


@pytest.mark.parametrize(("name", "arch"), BUILDS)
def test_loads_are_128_bits_wide_except_in_the_fallback_for_odd_widths(name, arch):
    for kernel in kernels(name, arch):
        widths = kernel.widths("load", hot=name in ONLY_FOR)
        if name == "gemm_mxfp4":
            assert widths == {128: 8, 64: 2}  # the values, and each operand's scales
        else:
            assert (set(widths) == {128}) != is_scalar_fallback(kernel), kernel.name


@pytest.mark.parametrize(
    ("name", "mfma"),
    [("gemm_fp8", "v_mfma_f32_16x16x32_fp8_fp8"), ("gemm_mxfp4", "v_mfma_scale_f32_16x16x128_f8f6f4")],
)
def test_the_narrow_gemms_use_their_own_mfma_and_two_workgroups_share_a_cu(name, mfma):
    (kernel,) = kernels(name, ONLY_FOR[name])
    assert set(kernel.mfma()) == {mfma}
    assert inspect_kernel(kernel, ONLY_FOR[name]).occupancy.workgroups_per_cu == 2


@pytest.mark.parametrize(
    ("name", "arch"), [("gemm_fp8", "gfx950"), ("gemm_mxfp4", "gfx942"), ("gemm_pingpong", "gfx1100")]
)
def test_a_recipe_says_when_it_does_not_suit_a_target(run_script, name, arch):
    done = run_script("scripts/inspect_kernel.py", RECIPES / name / "kernel.hip", "--arch", arch)
    assert done.returncode == 2 and "unsupported target: this recipe" in done.stderr


def test_layernorm_starts_all_loads_of_a_row_before_it_waits(arch):
    for kernel in itertools.filterfalse(is_scalar_fallback, kernels("layernorm", arch)):
        before_wait = itertools.takewhile(lambda each: "vmcnt" not in each.operands, kernel.instructions)
        assert sum(each.accesses("load") == [128] for each in before_wait) == 4, kernel.name


def test_the_gemm_uses_the_targets_own_mfma(arch):
    used = {mnemonic for kernel in kernels("gemm_pingpong", arch) for mnemonic in kernel.mfma()}
    assert used == {f"{NATIVE_MFMA[arch]}_bf16", f"{NATIVE_MFMA[arch]}_f16"}


def test_memory_and_matrix_turns_alternate_and_loads_outlive_the_barriers(arch):
    letters = {"global_load": "G", "ds_": "L", "v_mfma": "M", "s_barrier": "|"}
    for kernel in kernels("gemm_pingpong", arch):
        loop = "".join(
            "w" if "vmcnt" in each.operands else letter * each.mnemonic.startswith(prefix)
            for each in kernel.instructions
            for prefix, letter in letters.items()
            if each.loop_depth
        )
        assert re.fullmatch(r"[wL]+[GL]+\|M+\|(L+\|M+\|)?", loop), loop
        assert set(kernel.widths("lds_read")) == set(kernel.widths("lds_write")) == {128}


@pytest.mark.parametrize(
    ("name", "arch", "place"),
    [
        ("gemm_pingpong", "gfx942", "slot(row, chunk)"),
        ("gemm_pingpong", "gfx950", "slot(row, chunk)"),
        ("gemm_fp8", "gfx942", "slot(row, chunk)"),
        ("gemm_mxfp4", "gfx950", "row * kChunks + swizzle(row, chunk)"),
    ],
)
def test_the_swizzle_leaves_no_two_lanes_of_a_read_phase_on_one_bank(name, arch, place, tmp_path):
    (tmp_path / "slots.hip").write_text(f"""#include "{RECIPES / name / "kernel.hip"}"
        __global__ void print_slots() {{
          printf("%d", kChunks);
          for (int part = 0; part < kChunks / 4; ++part)
            for (int lane = 0; lane < 64; ++lane) {{
              const int row = lane % 16, chunk = 4 * part + lane / 16;
              printf(" %d", {place});
            }}
        }}
        int main() {{
          print_slots<<<1, 1>>>();
          return hipDeviceSynchronize();
        }}""")
    chunks, *slots = map(int, emulator.run_program([tmp_path / "slots.hip"], arch=arch).stdout.split())
    chunks_across_banks = hardware.TARGETS[arch].lds_banks // 4

    def conflict_free(places):
        halves = itertools.product(range(0, len(places), 32), READ_PHASES[arch])
        phases = [[places[half + first + i] for first in phase for i in range(4)] for half, phase in halves]
        return all(len({place % chunks_across_banks for place in phase}) == len(phase) for phase in phases)

    assert slots and conflict_free(slots)
    assert not conflict_free([lane % 16 * chunks + lane // 16 for lane in range(64)])
