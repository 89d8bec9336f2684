"""A kernel as a PyTorch operator, so that autograd, torch.compile and graph capture can use it.

This one wraps the RMSNorm of triton_kernel_template.py. Copy it beside your kernel, and change the import,
the name, the fake and the backward. Run the file to check the registration: python3 operator_template.py
"""

from typing import Any

import torch
from triton_kernel_template import EPSILON, run


# List in mutates_args every input that the kernel writes. An output must never be an input, or a view of one.
@torch.library.custom_op("my_kernels::rmsnorm", mutates_args=())
def rmsnorm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """A graph can capture it only if it never waits for the GPU: no .item(), .cpu() or printed tensor."""
    return run(x, weight)


@rmsnorm.register_fake
def _fake(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The real output's sizes, dtype and strides. Compiled code trusts these, so they must be exact."""
    torch._check(weight.shape == x.shape[-1:])
    return x.new_empty(x.shape)


def _save(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Plain PyTorch, which torch.compile can fuse. A kernel used here must be an operator too."""
    x, weight = ctx.saved_tensors
    wide, gradient = x.float(), gradient.float()
    inverse_rms = torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + EPSILON)
    normed, scaled = wide * inverse_rms, gradient * weight.float()
    x_gradient = (scaled - normed * (scaled * normed).mean(dim=-1, keepdim=True)) * inverse_rms
    weight_gradient = (gradient * normed).reshape(-1, x.shape[-1]).sum(dim=0)
    return x_gradient.to(x.dtype), weight_gradient.to(weight.dtype)


rmsnorm.register_autograd(_backward, setup_context=_save)


def check(device: str) -> list[str]:
    """Raises when the registration is wrong, and returns what was checked. It does not judge the kernel."""

    def inputs() -> tuple[torch.Tensor, torch.Tensor]:
        x = torch.randn(96, 6, device=device).t()  # not contiguous, which shows a fake's wrong strides
        return x.requires_grad_(), torch.randn(96, device=device).requires_grad_()

    def with_gradients(function: Any) -> tuple[torch.Tensor, ...]:
        output = function(x, weight)
        return output, *torch.autograd.grad(output, (x, weight), gradient)

    x, weight = inputs()
    gradient = torch.randn(x.shape, device=device)
    with torch.enable_grad():
        torch.library.opcheck(rmsnorm, (x, weight))
        # opcheck never looks at whether the backward's formula is right.
        expected = with_gradients(lambda x, weight: torch.rms_norm(x, x.shape[-1:], weight, EPSILON))
        for function in (rmsnorm, torch.compile(rmsnorm, fullgraph=True, backend=_backend(device))):
            torch.testing.assert_close(with_gradients(function), expected, rtol=1e-4, atol=1e-4)
    if device == "cpu":
        return ["opcheck", "gradients", "torch.compile"]
    with torch.no_grad():
        graph = torch.cuda.CUDAGraph()  # the calls above have autotuned it, which a capture cannot do
        with torch.cuda.graph(graph):
            captured = rmsnorm(x, weight)
        x.copy_(inputs()[0])
        graph.replay()
        torch.testing.assert_close(captured, rmsnorm(x, weight))
    return ["opcheck", "gradients", "torch.compile", "graph capture"]


def _backend(device: str) -> str:
    """On the CPU, Inductor would need a C++ compiler."""
    return "aot_eager" if device == "cpu" else "inductor"


if __name__ == "__main__":
    print("Passed:", ", ".join(check("cuda")))
