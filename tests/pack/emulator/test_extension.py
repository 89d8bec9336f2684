"""Tensors and numbers on their way through a PyTorch extension's `run`."""

from pathlib import Path

import pytest
import torch

from amdkernel import lanes

X = torch.arange(70.0).view(7, 10)


@pytest.fixture(scope="module")
def run():
    return lanes.load_extension(Path(__file__).parent / "kernels" / "binding.hip")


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
    ("arguments", "error", "message"),
    [
        ((X[0], X), lanes.KernelFault, r"x must be a matrix, not \[10\]"),
        ((X.int(), X), lanes.KernelFault, "not implemented for 'Int'"),
        ((X, X.half()), lanes.KernelFault, "expected scalar type Float but found Half"),
        ((X,), lanes.KernelFault, "takes 4 arguments, but was given 1"),
        ((X, 1.5), lanes.KernelFault, "wants a tensor"),
        ((X, "text"), lanes.CannotRun, "an argument of type str"),
        ((X.to(torch.float8_e4m3fnuz), X), lanes.CannotRun, "float8_e4m3fnuz"),
    ],
)
def test_wrong_arguments_are_explained(run, arguments, error, message):
    with pytest.raises(error, match=message):
        run(*arguments)


def test_a_file_with_no_run_is_told_what_to_add(tmp_path):
    (tmp_path / "bare.hip").write_text("__global__ void kernel() {}\n")
    with pytest.raises(lanes.BuildFailed, match="exports no `run`: add PYBIND11_MODULE"):
        lanes.load_extension(tmp_path / "bare.hip")
