"""Conversions to and from FP8, FP6 and FP4, against PyTorch's types and the OCP formats' tables."""

import pytest
import torch

from emulator import formats
from emulator.device_code import BARE, launch


def call(arch, builtin, arguments, *inputs, result_bytes=4):
    """Runs one builtin in 64 lanes. In `arguments`, a, b and c stand for the lane's share of each input."""
    body = f"Any a{{x}}, b{{y}}, c{{z}}; put(out, __builtin_amdgcn_{builtin}({arguments}));"
    out = torch.zeros(64, result_bytes, dtype=torch.uint8)
    text = f"{BARE}KERNEL k(void* out, void* x, void* y, void* z) {{ {body} }}"
    launch(text, arch, "k", out, *[*(x.contiguous() for x in inputs), None, None][:3])
    return out


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


def nearest_codes(values, name):
    """Saturating, with ties going to the even code."""
    table = formats.values_of(name)
    half = len(table) // 2
    distances = (values.abs()[..., None].double() - table[:half]).abs() + torch.arange(half) % 2 * 1e-12
    return distances.argmin(-1) + half * values.signbit()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["fp8", "bf8"])
def test_fp8_is_the_targets_own_kind(arch, name):
    codes = torch.arange(256, dtype=torch.uint8).view(64, 4)
    pairs = [call(arch, f"cvt_pk_f32_{name}", f"a, {word}", codes, result_bytes=8) for word in (0, 1)]
    table = formats.values_of(name, arch)
    assert_same(torch.cat(pairs, 1).view(torch.float32).flatten(), table)

    steps = table[table.isfinite()].unique()
    ties = ((steps[1:] + steps[:-1]) / 2)[torch.randperm(len(steps) - 1)[:64]]
    values = torch.stack([ties, torch.randn(64) * 2.0 ** torch.randint(-12, 6, (64,))], 1)
    packed = call(arch, f"cvt_pk_{name}_f32", "a, b, 0x1234, 1", *values.T)
    assert (packed[:, :2] == torch.tensor([0x34, 0x12])).all()
    assert torch.equal(packed[:, 2:], values.to(formats.fp8_dtype(name, arch)).view(torch.uint8))


def test_fp8_overflows_to_nan(arch):
    packed = call(arch, "cvt_pk_fp8_f32", "a, 0, 0, 0", torch.full((64,), 1000.0))
    assert formats.values_of("fp8", arch)[packed[:, 0].long()].isnan().all()


def test_stochastic_rounding_goes_up_in_proportion():
    seeds = (torch.arange(64) << 26).to(torch.uint32)
    packed = call("gfx942", "cvt_sr_fp8_f32", "a, b, 0, 2", torch.full((64,), 1 + 1 / 32), seeds)
    assert formats.values_of("fp8", "gfx942")[packed[:, 2].long()].tolist() == [1] * 48 + [1.125] * 16


def test_fp4_with_a_scale_of_which_only_the_exponent_counts():
    values = torch.randint(-60, 60, (64, 2)) / 2
    packed = call("gfx950", "cvt_scalef32_pk_fp4_f32", "0, a, b, 5.0f, 3", *values.T)
    codes = formats.unpack(packed, 4, 8)[:, 6:]
    assert torch.equal(codes, nearest_codes(values / 4, "fp4"))
    back = call("gfx950", "cvt_scalef32_pk_bf16_fp4", "a, 4.0f, 3", packed)
    assert_same(back.view(torch.bfloat16).float(), 4 * formats.values_of("fp4")[codes])


@pytest.mark.parametrize("name", ["fp6", "bf6"])
def test_32_values_of_six_bits(name):
    values = torch.randint(-500, 500, (64, 32)) / 16
    packed = call("gfx950", f"cvt_scalef32_pk32_{name}_f16", "a, 2.0f", values.half(), result_bytes=32)
    codes = formats.unpack(packed, 6, 32)
    assert torch.equal(codes, nearest_codes(values / 2, name))
    halves = values[:, ::2], values[:, 1::2]
    interleaved = call("gfx950", f"cvt_scalef32_2xpk16_{name}_f32", "a, b, 2.0f", *halves, result_bytes=32)
    assert torch.equal(interleaved[:, :24], packed[:, :24])
    back = call("gfx950", f"cvt_scalef32_pk32_f32_{name}", "a, 2.0f", packed, result_bytes=128)
    assert_same(back.view(torch.float32), 2 * formats.values_of(name)[codes])


def test_packed_integers_saturate():
    values = torch.randint(-70000, 70000, (64, 2), dtype=torch.int32)
    assert torch.equal(
        call("gfx942", "cvt_pk_i16", "a, b", *values.T).view(torch.int16), values.clamp(-(2**15), 2**15 - 1)
    )
    shifted = call("gfx950", "ashr_pk_u8_i32", "a, b, 7", *values.T, result_bytes=2)
    assert torch.equal(shifted, (values >> 7).clamp(0, 255))
    reals = torch.randn(64, 2)
    normalised = call("gfx942", "cvt_pknorm_i16", "a, b", *reals.T).view(torch.int16)
    assert torch.equal(normalised, (reals.double().clamp(-1, 1) * 32767).round())


def test_a_negative_float_wraps_in_an_unsigned_byte():
    """C++ leaves it undefined, but AITER's MXFP4 quantiser relies on the GPU's v_cvt_i32_f32."""
    values, result = torch.arange(64.0) - 32, torch.zeros(64, dtype=torch.uint8)
    launch(f"{BARE}KERNEL k(float* x, unsigned char* y) {{ y[T] = x[T]; }}", "gfx942", "k", values, result)
    assert torch.equal(result, values.long() % 256)
