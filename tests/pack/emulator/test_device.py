"""Cross-lane functions, LDS and faults, against what HIP's headers and the ISA define."""

import pytest
import torch

from amdkernel import emulator
from emulator import device_code

INDICES = torch.arange(128.0)
TWO_WAVES = ("reverse", "block_vote", "atomic_ticket", "direct_load", "overwritten")


def launch(name, values=INDICES, **shape):
    results = torch.full_like(values, torch.nan)
    shape = {"block": 128 if name.startswith(TWO_WAVES) else 64, "lds_bytes": 512, **shape}
    device_code.launch(device_code.kernel_file("device.hip"), "gfx942", name, values, results, **shape)
    return results


LANE_RESULTS = {
    "shuffle": lambda lane: 3,
    "shuffle_in_16": lambda lane: lane // 16 * 16 + 3,
    "shuffle_up": lambda lane: lane - 5 if lane >= 5 else lane,
    "shuffle_down": lambda lane: lane + 5 if lane < 59 else lane,
    "shuffle_down_in_32": lambda lane: lane + 5 if lane % 32 < 27 else lane,
    "shuffle_xor": lambda lane: lane ^ 33,
    "shuffle_from_inactive": lambda lane: 0 if lane < 32 else -1,
    "first_active_lane": lambda lane: 7 if lane >= 7 else -1,
    "ballot": lambda lane: 32,
    "ballot_in_32_bits": lambda lane: 16,
    "block_vote": lambda lane: 10,
    "atomic_ticket": lambda lane: 1,
    "swizzle_xor": lambda lane: lane ^ 4,
    "swizzle_quad": lambda lane: lane ^ 3,
    "dpp_quad": lambda lane: lane ^ 3,
    "dpp_shift_keeps_old": lambda lane: lane - 2 if lane % 16 >= 2 else -1,
    "dpp_shift_gives_zero": lambda lane: lane + 2 if lane % 16 < 14 else 0,
    "dpp_masked": lambda lane: lane ^ 15 if 16 <= lane < 20 else -1,
    "dpp_sum": lambda lane: sum(range(lane + 1)),
    "reverse": lambda lane: 127 - lane,
    "reverse_by_assembly": lambda lane: 127 - lane,
    "buffer_load": lambda lane: lane if lane < 10 else 0,
    "buffer_store": lambda lane: lane if lane < 10 else -1,
    "reverse_dynamic": lambda lane: 127 - lane,
    "direct_load": lambda lane: 127 - lane,
    "junk_is_discarded": lambda lane: lane if lane < 5 else -1,
    "sum_by_assembly": lambda lane: 2 * lane - 1 if lane % 16 else lane,
    "tile_sum": lambda lane: 120 + 257 * (lane // 16),
}


@pytest.mark.parametrize("name", LANE_RESULTS)
def test_each_lane_gets_its_value(name):
    assert launch(name)[:64].tolist() == [LANE_RESULTS[name](lane) for lane in range(64)]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("to_half", torch.float16), ("to_bfloat16", torch.bfloat16), ("to_native_bfloat16", torch.bfloat16)],
)
def test_rounding_is_pytorchs(name, dtype):
    values = torch.randn(64, generator=torch.Generator().manual_seed(0))
    ties = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11]
    values[:9] = torch.tensor([*ties, 65520, 3.4e38, 1e-7, -torch.inf, torch.nan])
    torch.testing.assert_close(launch(name, values), values.to(dtype).float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        (
            "write_past_end",
            {},
            r"device.hip:\d+, block \(0, 0, 0\), thread \(0, 0, 0\): a store of 4 bytes out",
        ),
        ("write_before_start", {}, "at byte -4 of a buffer of 512 bytes"),
        ("copy_before_start", {}, "a load of 4 bytes out of bounds, at byte -4"),
        ("read_past_end", {}, "at byte 512 of a buffer of 512 bytes"),
        (
            "lds_past_end",
            {},
            r"thread \(32, 0, 0\): a store out of bounds, at byte 128 of the 128 bytes of an LDS",
        ),
        ("local_past_end", {}, r"thread \(8, 0, 0\).* the 1200 bytes of a local array"),
        ("unwritten_lds", {}, r"a stored value depends on a read of unwritten LDS at device.hip:\d+"),
        ("reverse_without_barrier", {}, "A barrier is missing|unwritten LDS"),
        ("overwritten_too_soon", {}, "A barrier is missing"),
        ("direct_load_without_wait", {}, "before the direct-to-LDS load|A barrier is missing"),
        ("direct_load_without_barrier", {}, "A barrier is missing|unwritten LDS"),
        ("half_mask", {}, "assertion|trap"),
        ("failed_assertion", {}, r"thread \(10, 0, 0\): .*assertion"),
        ("divide_by_zero", {}, "division by zero"),
        ("half_wave_mfma", {}, "an MFMA needs all 64 lanes"),
        ("reverse_dynamic", {"lds_bytes": 256}, "the 256 bytes of dynamic LDS"),
        ("reverse_dynamic", {"lds_bytes": 65540}, "gfx942 has 65536"),
        ("writes_nothing", {"block": (64, 32)}, "a block of 2048 threads"),
        ("writes_nothing", {"grid": 0}, "an empty grid"),
    ],
)
def test_a_fault_is_named_in_either_order_of_waves_and_the_next_launch_works(name, shape, message):
    for _ in range(2):
        with pytest.raises(emulator.KernelFault, match=message):
            launch(name, **shape)
    assert launch("reverse").tolist() == INDICES.flip(0).tolist()


def test_what_is_not_modelled_stops_only_a_kernel_that_reaches_it():
    assert launch("assembly_with_a_label", INDICES + 1)[0] == 1
    with pytest.raises(emulator.CannotRun, match=r"inline assembly \(s_cbranch_scc1.*no verdict"):
        launch("assembly_with_a_label")


@pytest.mark.parametrize(
    "line", ["%x = add i32 1, one", "%x = fadd fp128 %y, %y", "call void @llvm.new.thing()"]
)
def test_ir_that_cannot_be_read_is_never_the_kernels_fault(line):
    ir = f"define amdgpu_kernel void @k() {{\n  {line}\n  ret void\n}}\n"
    with pytest.raises(emulator.CannotRun, match="no verdict"):
        emulator.launch_ir(ir, "k", [1], [64], [], arch="gfx942")
