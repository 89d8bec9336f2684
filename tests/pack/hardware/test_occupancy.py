"""The occupancy tables, hardware.occupancy and the compiler agree, on both sides of every step."""

from dataclasses import replace

import pytest

from amdkernel.hardware import TARGETS, occupancy
from hardware.pages import compile_kernels, hold, number, table

PAGE = "isa/registers-and-occupancy"
REGISTERS = table(PAGE, "Most registers, AGPRs included")
LDS = table(PAGE, "Workgroups per CU")


def compile_uses(uses, arch):
    """For each (registers to occupy, LDS bytes, threads), a kernel that uses just that."""
    definitions = []
    for index, (registers, lds, threads) in enumerate(uses):
        clobbers = ", ".join(f'"{name}"' for name in registers)
        shared = f'__shared__ char held[{lds}]; asm volatile("" :: "v"(held));' if lds else ""
        size = f"__attribute__((amdgpu_flat_work_group_size({threads}, {threads})))"
        definitions.append(
            f'__global__ void {size} k{index}() {{ {shared} asm volatile("" ::: {clobbers}); }}'
        )
    return compile_kernels(definitions, arch)


def vector_registers(count):
    return [f"v{count - 1}"] if count <= 256 else ["v255", f"a{count - 257}"]


def modelled(target, kernel):
    found = occupancy(target, kernel.vgprs, kernel.sgprs, kernel.lds_bytes, kernel.workgroup_size)
    return found.waves_per_simd


def test_register_table(arch):
    steps = [int(row[0]) for row in REGISTERS.rows]
    counts = [*steps, *(step + 1 for step in steps[:-1])]
    kernels = compile_uses([(vector_registers(count), 0, 256) for count in counts], arch)
    assert [kernel.vgprs for kernel in kernels] == counts
    waves = {kernel.vgprs: kernel.compiler_occupancy for kernel in kernels}
    hold(REGISTERS, lambda row: {"Waves per SIMD": waves[int(row[0])]})
    assert all(waves[step + 1] == waves[step] - 1 for step in steps[:-1])

    assert [modelled(TARGETS[arch], kernel) for kernel in kernels] == list(waves.values())
    for wrong in ({"register_granule": 16}, {"registers_per_lane": 256}, {"max_waves_per_simd": 7}):
        assert [modelled(replace(TARGETS[arch], **wrong), kernel) for kernel in kernels] != list(
            waves.values()
        )


def test_lds_table(arch):
    target, title = TARGETS[arch], f"Most bytes on {arch}"

    def most_bytes(groups):
        sizes = range(target.lds_bytes, 0, -128)
        return next(size for size in sizes if occupancy(target, 1, 0, size).workgroups_per_cu >= groups)

    hold(LDS, lambda row: {title: f"{most_bytes(int(row[0])):,}"})

    sizes = [int(number(cell)) for cell in LDS.column(title)]
    beyond = [size + target.lds_granule_bytes for size in sizes[:-1]]
    kernels = compile_uses([([], size, 256) for size in sizes + beyond], arch)
    waves = [kernel.compiler_occupancy for kernel in kernels]
    groups = [int(row[0]) for row in LDS.rows]
    assert waves == groups + [count - 1 for count in groups[:-1]]


def test_the_compiler_ignores_the_lds_block_and_the_model_does_not():
    (kernel,) = compile_uses([([], 32768, 256)], "gfx950")
    assert (kernel.compiler_occupancy, modelled(TARGETS["gfx950"], kernel)) == (5, 4)


def test_model_on_other_limits(arch):
    block = TARGETS[arch].lds_granule_bytes
    uses = [
        ([], blocks * block, threads) for threads in (64, 128, 192, 512, 768, 1024) for blocks in (0, 9, 43)
    ]
    uses += [([name], 0, 256) for name in ("s93", "s94", "s99")] + [(["v64", "a63"], 0, 256)]
    kernels = compile_uses(uses, arch)
    assert [modelled(TARGETS[arch], k) for k in kernels] == [k.compiler_occupancy for k in kernels]
    assert [(k.sgprs, k.compiler_occupancy) for k in kernels[-4:-2]] == [(100, 8), (101, 7)]


@pytest.mark.parametrize("name", ["gfx90a", "gfx1100", "gfx1201"])
def test_model_on_the_other_targets(name):
    uses = [([], lds, threads) for threads in (32, 64, 256, 1024) for lds in (0, 4096, 22016, 65536)]
    uses += [([f"v{count - 1}"], 0, 256) for count in (64, 65, 96, 97, 120, 121, 144, 145, 240, 241, 256)]
    kernels = compile_uses(uses, name)
    assert [modelled(TARGETS[name], k) for k in kernels] == [k.compiler_occupancy for k in kernels]


def test_only_whole_workgroups_are_resident():
    found = occupancy(TARGETS["gfx942"], 168, workgroup_size=512)
    assert (found.waves_per_simd, found.workgroups_per_cu, found.limited_by) == (3, 1, "vgprs")


@pytest.mark.parametrize("use", [{"vgprs": 129, "workgroup_size": 1024}, {"vgprs": 1, "lds_bytes": 65537}])
def test_what_cannot_launch_has_no_waves(use):
    found = occupancy(TARGETS["gfx942"], **use)
    assert (found.waves_per_simd, found.workgroups_per_cu) == (0, 0)


@pytest.mark.parametrize(
    ("name", "vgprs", "threads", "cause"),
    [("gfx942", -1, 64, "negative"), ("gfx942", 8, 2048, "1 to 1024")],
)
def test_bad_input(name, vgprs, threads, cause):
    with pytest.raises(ValueError, match=cause):
        occupancy(TARGETS[name], vgprs, workgroup_size=threads)
