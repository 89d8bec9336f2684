"""The references' lane layouts and HIP examples give right answers in the CPU emulator."""

import re

import pytest
import torch

from amdkernel import lanes
from hardware.pages import block, compile_kernels, function, hold, listing, table

DPP = table("isa/cross-lane", "Assembly")
EXAMPLES = """
#include <hip/hip_runtime.h>
#include <torch/extension.h>
namespace mfma {{ {mfma} }}
namespace cross {{ {cross} }}
namespace stream {{ {stream} }}
template <int control>
__global__ void sources(int* x) {{
  x[threadIdx.x] = __builtin_amdgcn_update_dpp(-1, int(threadIdx.x), control, 0xf, 0xf, false);
}}
void run(int64_t which, int64_t n, torch::Tensor a, torch::Tensor b, torch::Tensor c) {{
  void *x = a.data_ptr(), *y = b.data_ptr(), *z = c.data_ptr();
  if (which == 0) mfma::tile_product<<<1, 64>>>((mfma::Chunk*)x, (mfma::Chunk*)y, (mfma::Sums*)z, n);
  if (which == 1) cross::max_of_each_wave<<<1, n>>>((float*)x);
  if (which == 2) stream::scale<<<(n + 1023) / 1024, 256>>>((stream::Chunk*)x, (stream::Chunk*)y, n, 3.f);
  {dpp_launches}
}}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {{ module.def("run", &run); }}
"""


def integers(*shape):
    return torch.randint(-9, 9, shape, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def example(arch, tmp_path_factory):
    source = tmp_path_factory.mktemp("examples") / "examples.hip"
    text = EXAMPLES.format(
        mfma=block("isa/mfma", "tile_product"),
        cross=block("isa/cross-lane", "wave_max"),
        stream=block("optimization/memory-bound", "kInFlight"),
        dpp_launches="".join(
            f"if (which == 3 && n == {control}) sources<{control}><<<1, 64>>>((int*)x);"
            for control in DPP.column("Control")
        ),
    )
    source.write_text(text)
    run = lanes.load_extension(source, arch=arch)
    names = ["tile_product", "wave_max", "scale", "sources"]
    return lambda name, n, *tensors: run(
        names.index(name), n, *tensors, *[torch.zeros(1)] * (3 - len(tensors))
    )


def test_tile_product(example):
    a, w = integers(2, 16, 96).half()
    out = torch.empty(16, 16)
    example("tile_product", 96, a.clone(), w.clone(), out)
    assert torch.equal(out, a.float() @ w.float().T)
    assert not torch.equal(out, out.T)


def test_wave_max_finds_a_negative_maximum_in_any_lane(example):
    for first in range(0, 64, 16):
        waves = torch.eye(64)[first : first + 16] - 5
        example("wave_max", waves.numel(), waves)
        assert waves.eq(-4).all()


def test_scale_stays_inside_a_ragged_end(example):
    values = integers(1300, 4).float()
    out = torch.empty_like(values)
    example("scale", len(values), values, out)
    assert torch.equal(out, values * 3)


def test_dpp_sources(example):
    def sources(control):
        found = torch.empty(64, dtype=torch.int32)
        example("sources", int(control, 16), found)
        return [None if lane < 0 else lane for lane in found.tolist()]

    observed = [sources(control) for control in DPP.column("Control")]
    for index, formula in enumerate(DPP.column("Lane l reads lane")):
        claimed = [eval(formula, {"l": lane}) for lane in range(64)]
        assert [claimed == one for one in observed] == [other == index for other in range(len(observed))]


def test_dpp_controls(arch):
    body = "x[LANE] = __builtin_amdgcn_update_dpp(0, x[LANE], {}, 0xf, 0xf, false);"
    controls = DPP.column("Control")
    kernels = compile_kernels(
        [f"__global__ void k{c}(int* x) {{ {body.format(c)} }}" for c in controls], arch
    )
    spelled = [re.search(r"_dpp v\d+, v\d+ (\S+)", "\n".join(listing(kernel)))[1] for kernel in kernels]
    hold(DPP, lambda row: {"Assembly": spelled[controls.index(row[1])]})


def test_layout_functions_multiply_matrices(repo):
    source = repo / "tests/pack/hardware/mfma.hip"
    run = lanes.load_extension(source, arch="gfx950")
    dtypes = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i8": torch.int8}

    def multiplies(which, name, operand_element, result_element):
        *shape, dtype = re.search(r"x(\d+)x(\d+)_?(b?f\d+|i8)", name).groups()
        size, depth = map(int, shape)
        a, b = integers(2, size, depth)
        operands = [gather(m, operand_element, size, depth).to(dtypes[dtype]) for m in (a, b)]
        result = torch.zeros(64, size * size // 64, dtype=torch.int32 if dtype == "i8" else torch.float32)
        run(which, *operands, result)
        return torch.equal(result.long(), gather(a @ b.T, result_element, size))

    cases = list(enumerate(re.findall(r"^  CASE\((\w+)", source.read_text(), re.MULTILINE)))
    operand, result = (function("isa/mfma", name) for name in ("operand_element", "result_element"))
    assert cases
    for case in cases:
        assert multiplies(*case, operand, result), case
        assert not multiplies(*case, lambda lane, *rest: operand(lane ^ 1, *rest), result)
        assert not multiplies(*case, operand, lambda lane, item, size: result(lane, item ^ 1, size))


def gather(matrix, element, *shape):
    """What each lane holds of a matrix."""
    places = torch.tensor(
        [[element(lane, i, *shape) for i in range(matrix.numel() // 64)] for lane in range(64)]
    )
    return matrix[places[..., 0], places[..., 1]]


def test_a_result_is_laid_out_as_the_next_b_operand():
    operand, result = (function("isa/mfma", name) for name in ("operand_element", "result_element"))
    places = [(lane, item) for lane in range(64) for item in range(4)]
    assert [result(*place, 16) for place in places] == [operand(*place, 16, 16)[::-1] for place in places]
