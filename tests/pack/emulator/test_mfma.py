"""Every dense MFMA that the compiler has for a target, on registers laid out by the CDNA manuals' formulas.

test_triton.py checks the layouts against Triton's own code, and the CK recipe's tests against CK's.
"""

import functools
import itertools
import math
import re
import subprocess

import pytest
import torch

from amdkernel.toolchain.compiler import find_compiler
from emulator import formats
from emulator.device_code import BARE, launch

DTYPES = {"f64": torch.float64, "f32": torch.float32, "xf32": torch.float32, "f16": torch.float16}
DTYPES |= {"bf16": torch.bfloat16, "i8": torch.int8, "i32": torch.int32}
SUFFIXES = ["f64", "f32", "f16", "bf16", "bf16_1k", "i8", "_i8", "_xf32", "_f16", "_bf16"]
SUFFIXES += [f"_{a}_{b}" for a in ("fp8", "bf8") for b in ("fp8", "bf8")]
SCALED_FORMATS = ["fp8", "bf8", "fp6", "bf6", "fp4"]


@functools.cache
def builtins_of(arch):
    """Asks the compiler about every name that an MFMA could have."""
    parts = itertools.product(("f32", "f64", "i32"), (4, 16, 32), (1, 2, 4, 8, 16, 32, 64), SUFFIXES)
    names = [f"{result}_{side}x{side}x{depth}{suffix}" for result, side, depth, suffix in parts]
    text = "".join(f"#if __has_builtin(__builtin_amdgcn_mfma_{name})\n{name}\n#endif\n" for name in names)
    command = [
        *find_compiler().hip_command(arch),
        "--cuda-device-only",
        "-nogpuinc",
        "-E",
        "-P",
        "-",
        "-o",
        "-",
    ]
    found = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout.split()
    # The front end also accepts these, for which the back end has no instruction.
    dropped = r"\dbf16$|32x32x8i8|16x16x16i8"
    absent = {"gfx90a": "xf32|_i8", "gfx942": dropped, "gfx950": f"{dropped}|xf32"}[arch]
    return [name for name in found if not re.search(absent, name)]


def place_operand(matrices):
    """[block, row, k] as [lane, item]."""
    blocks, side, depth = matrices.shape
    per_lane = depth * side * blocks // 64
    registers = torch.zeros(64, per_lane, dtype=matrices.dtype)
    b, i, k = torch.meshgrid(*map(torch.arange, matrices.shape), indexing="ij")
    registers[i + side * (b + blocks * (k // per_lane)), k % per_lane] = matrices
    return registers


def place_result(matrices, height=4):
    blocks, side, _ = matrices.shape
    blocks_an_item = math.ceil(64 / (side * side / height))
    rows_an_item = 64 // blocks_an_item // side
    groups = side // (height * rows_an_item)
    registers = torch.zeros(64, blocks * side * side // 64, dtype=matrices.dtype)
    b, i, j = torch.meshgrid(*map(torch.arange, matrices.shape), indexing="ij")
    lane = j + side * (i // height % rows_an_item + rows_an_item * (b % blocks_an_item))
    if height == 1 and blocks > 1:
        lane = j + side * (b + blocks * i)
    registers[lane, i % height + height * (i // (height * rows_an_item) + groups * (b // blocks_an_item))] = (
        matrices
    )
    return registers


def block_count(side, depth, kind):
    if kind == "f64":
        return 4 if side == 4 else 1
    per_lane = {"f32": 1, "old bf16": 2}.get(kind, 4)
    return max(64 * per_lane // (side * depth), 1) if kind != "xf32" else 1


def source(names, modifiers="0, 0, 0"):
    return BARE + "".join(
        f"KERNEL {name}(void* a, void* b, void* c) {{"
        f" put(c, __builtin_amdgcn_mfma_{name}(Any{{a}}, Any{{b}}, Any{{c}}, {modifiers})); }}\n"
        for name in names
    )


def small_integers(*shape):
    return torch.randint(-7, 8, shape)


@pytest.mark.parametrize(("target", "count"), [("gfx90a", 27), ("gfx942", 32), ("gfx950", 36)])
def test_every_dense_mfma_multiplies(target, count):
    torch.manual_seed(0)
    names = builtins_of(target)
    assert len(names) == count, names
    for name in names:
        result, side, depth, kinds = re.fullmatch(r"(\w+)_(\d+)x\d+x(\d+)_?(\w+?)(?:_1k)?", name).groups()
        side, depth, kinds = int(side), int(depth), (kinds.split("_") * 2)[:2]
        blocks = block_count(side, depth, "old bf16" if re.search(r"\dbf16$", name) else kinds[0])
        a, b, c = (small_integers(blocks, side, width) for width in (depth, depth, side))
        dtypes = [DTYPES.get(kind) or formats.fp8_dtype(kind, target) for kind in kinds]
        operands = [place_operand(x).to(dtype) for x, dtype in zip((a, b), dtypes, strict=True)]
        height = 1 if result == "f64" else 4
        sums = place_result(c, height).to(DTYPES[result])
        launch(source(names), target, name, *operands, sums)
        assert torch.equal(sums.long(), place_result(a @ b.mT + c, height)), name


def test_cbsz_and_abid_share_one_blocks_a_and_blgp_one_quarters_b():
    torch.manual_seed(0)
    name, a, b = "f32_16x16x1f32", small_integers(4, 16, 1), small_integers(4, 16, 1)
    sums = torch.zeros(64, 16)
    launch(
        source([name], "1, 1, 6"), "gfx942", name, place_operand(a).float(), place_operand(b).float(), sums
    )
    assert torch.equal(sums.long(), place_result(a[[1, 1, 3, 3]] @ b[[2, 2, 2, 2]].mT))


def test_xf32_ignores_the_low_bits():
    name, sums = "f32_16x16x8_xf32", torch.zeros(64, 4)
    launch(source([name]), "gfx942", name, torch.full((64, 2), 1 + 2**-10 + 2**-11), torch.ones(64, 2), sums)
    assert (sums == 8 * (1 + 2**-10)).all()


SCALED = BARE + "".join(
    f"KERNEL scaled_{side}_{a}_{b}(void* a, void* b, void* c, void* sa, void* sb) {{"
    f" put(c, __builtin_amdgcn_mfma_scale_f32_{side}x{side}x{2048 // side}_f8f6f4("
    f"Any{{a}}, Any{{b}}, Any{{c}}, {a}, {b}, 1, Any{{sa}}, 3, Any{{sb}})); }}\n"
    for side, a, b in itertools.product((16, 32), range(5), range(5))
)


def scaled_operand(name, side, scale_byte):
    """Its values, its registers, and its register of scales."""
    depth, values = 2048 // side, formats.values_of(name)
    usable = ((values.abs() <= 8) & (values * 8 % 1 == 0)).nonzero()[:, 0]
    codes = usable[torch.randint(len(usable), (side, depth))]
    exponents = torch.randint(-1, 2, (side, depth // 32))
    halves = codes.chunk(2 if formats.BITS[name] == 8 else 1, dim=1)
    lanes = torch.cat([place_operand(half[None]) for half in halves], dim=1)
    scales = torch.randint(256, (64, 4), dtype=torch.uint8)
    scales[:, scale_byte] = place_operand(exponents[None] + 127)[:, 0]
    matrix = values[codes] * (2.0**exponents).repeat_interleave(32, dim=1)
    return matrix.double(), formats.pack(lanes, formats.BITS[name], 32), scales


@pytest.mark.parametrize("side", [16, 32])
def test_every_pair_of_block_scaled_formats(side):
    torch.manual_seed(0)
    for first, second in itertools.product(range(5), repeat=2):
        a, a_lanes, a_scales = scaled_operand(SCALED_FORMATS[first], side, 1)
        b, b_lanes, b_scales = scaled_operand(SCALED_FORMATS[second], side, 3)
        sums = torch.ones(64, side * side // 64)
        launch(
            SCALED, "gfx950", f"scaled_{side}_{first}_{second}", a_lanes, b_lanes, sums, a_scales, b_scales
        )
        assert torch.equal(sums, place_result((a @ b.T + 1)[None]).float()), (first, second)
