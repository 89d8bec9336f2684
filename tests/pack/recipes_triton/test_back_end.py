"""What references/toolchain/triton-amd.md says of Triton's AMD back end."""

import dataclasses
import inspect
import re

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.amd.compiler import HIPOptions

from amdkernel.toolchain.triton_capture import LaunchError, capture
from recipecheck.launches import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
PAGE = (FOLDER.parents[1] / "references/toolchain/triton-amd.md").read_text()


@triton.jit
def copy(source, target, stride, STRIDE: tl.constexpr = 0):
    offsets = tl.program_id(0) * (STRIDE if STRIDE else stride) + tl.arange(0, 2048)
    tl.store(target + offsets, tl.load(source + offsets))


@triton.jit
def scaled_product(a, b, scales, out):
    rows = tl.arange(0, 64)[:, None]
    x, y = tl.load(a + rows * 64 + rows.T), tl.load(b + rows * 64 + rows.T)
    scale = tl.load(scales + rows * 4 + tl.arange(0, 4)[None, :])
    tl.store(out + rows * 64 + rows.T, tl.dot_scaled(x, scale, "e2m1", y, scale, "e2m1"))


def launch(arch, kernel, *arguments, **options):
    with capture(arch) as kernels:
        kernel[(1,)](*arguments, **options)
    return kernels[0]


def tensor(size=4096, dtype=torch.bfloat16):
    return torch.empty(size, dtype=dtype, device="meta")


def section(title):
    return PAGE.split(f"## {title}\n")[1].split("\n## ")[0]


def test_the_options_and_their_defaults_are_the_back_ends():
    listed = dict(re.findall(r"^\| `(\w+)` \| (\d+) \|", section("Launch options"), re.M))
    defaults = {field.name: str(field.default) for field in dataclasses.fields(HIPOptions)}
    assert len(listed) == 5 and listed.items() <= defaults.items()


def test_live_variables_are_read_and_dead_ones_are_not():
    knobs = inspect.getsource(triton.knobs)
    live = re.findall(r"`([A-Z]+_[A-Z_]+)", section("Environment variables"))
    assert live and [name for name in live if f'"{name}"' not in knobs] == []
    dead = re.findall(r"`([A-Z]+_[A-Z_]+)", section("Advice that no longer holds"))
    assert dead and [name for name in dead if name in knobs] == []


@pytest.mark.parametrize("option", ["maxnreg", "instruction_sched_variant"])
def test_options_from_elsewhere_are_refused(option):
    with pytest.raises(LaunchError) as raised:
        launch("gfx942", copy, tensor(), tensor(), 2048, **{option: 1})
    assert "unrecognised" in str(raised.value.__cause__)


@pytest.mark.parametrize(("stride", "constant", "bits"), [(2064, 0, 128), (2056, 0, 16), (2056, 2056, 128)])
def test_a_stride_needs_to_be_a_multiple_of_16_or_a_constant(arch, stride, constant, bits):
    assert set(launch(arch, copy, tensor(), tensor(), stride, constant).widths("load")) == {bits}


@pytest.mark.parametrize(("storage", "load"), [(4096, "buffer_load.*"), (1 << 30, "global_load.*")])
def test_a_view_of_2_gib_loses_buffer_loads(arch, storage, load):
    assert launch(arch, copy, tensor(storage)[:4096], tensor(), 2048).count(load)


def test_scaled_products_are_native_on_gfx950_only(arch):
    packed = tensor(dtype=torch.uint8)
    (mfma,) = launch(arch, scaled_product, packed, packed, packed, tensor(dtype=torch.float32)).mfma()
    assert re.fullmatch({"gfx942": "v_mfma_f32_.*_bf16", "gfx950": "v_mfma_scale_f32_.*_f8f6f4"}[arch], mfma)
