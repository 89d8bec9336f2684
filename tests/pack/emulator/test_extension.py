"""Tensors and numbers on their way through a PyTorch extension's `run`."""

import pytest
import torch

from amdkernel import emulator, lanes
from amdkernel.toolchain.real_binding import compile_extension
from emulator.device_code import KERNELS

X = torch.arange(70.0).view(7, 10)


@pytest.fixture(scope="module")
def run():
    return lanes.load_extension(KERNELS / "binding.hip")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_a_strided_view_goes_in_and_a_tuple_comes_out(run, dtype):
    x = X.to(dtype)[1:, ::2].T
    y, _, count = run(x, torch.zeros(1))
    assert (y.dtype, count) == (dtype, 30)
    assert torch.equal(y, x * 2)


def test_given_arguments_replace_defaults(run):
    assert torch.equal(run(X, torch.zeros(1), X, 3)[0], X * 4)


def test_a_write_to_an_input_is_seen_and_a_returned_input_is_that_input(run):
    calls = torch.zeros(3)
    returned = run(X, calls[1:])[1]
    assert calls.tolist() == [0, 1, 0]
    assert returned.data_ptr() == calls[1:].data_ptr()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[0], X), r"x must be a matrix, not \[10\]"),
        ((X.int(), X), "not implemented for 'Int'"),
        ((X, X.half()), "expected scalar type Float but found Half"),
        ((X, 1.5), "incompatible function arguments"),
        ((X, X, X[0].clone()), r"binding.hip:\d+.* of a buffer of 40 bytes"),
    ],
)
def test_wrong_arguments_are_explained(run, arguments, message):
    with pytest.raises(emulator.KernelFault, match=message):
        run(*arguments)


def test_a_file_with_no_run_is_told_what_to_add(tmp_path):
    (tmp_path / "bare.hip").write_text("int nothing;\n")
    with pytest.raises(emulator.BuildFailed, match="exports no `run`: add PYBIND11_MODULE"):
        emulator.load_extension(tmp_path / "bare.hip")


def test_inspection_turns_to_pytorchs_own_headers_when_declarations_fall_short(tmp_path):
    (tmp_path / "k.cu").write_text(
        """#include <cuda_runtime.h>
        #include <torch/types.h>
        #include <ATen/AccumulateType.h>
        template <class T> __global__ void square(T* x) { at::acc_type<T, true> v = *x; *x = v * v; }
        void run(torch::Tensor x, cudaStream_t s) { square<<<1, 1, 0, s>>>(x.data_ptr<at::Half>()); }"""
    )
    (kernel,) = compile_extension(tmp_path / "k.cu", "gfx942").kernels
    assert kernel.name == "square<c10::Half>" and kernel.widths("load") == {16: 1}
