"""Treat the gradients of a task's inputs as further outputs, for the reference and the kernel alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from amdkernel.harness.results import KernelError
from amdkernel.harness.tensors import Tensor, as_outputs


def inputs_that_need_gradients(inputs: Sequence[Any]) -> list[int]:
    """Their positions. Weights borrowed from an nn.Module do not by themselves ask for a backward pass."""
    positions = [at for at, x in enumerate(inputs) if isinstance(x, torch.Tensor) and x.requires_grad]
    return positions if any(_has_plain_leaf(inputs[at]) for at in positions) else []


class WithGradients:
    """Calls `function` and its backward pass. The gradients of the outputs are the same in every process."""

    def __init__(
        self, function: Callable[..., Any], positions: Sequence[int], mutated: Sequence[int] = ()
    ) -> None:
        self.function, self.positions, self.mutated = function, positions, mutated
        self._upstream: dict[Any, tuple[Tensor, Tensor]] = {}

    def __call__(self, *inputs: Any) -> list[Any]:
        with torch.enable_grad():
            leaves = {at: inputs[at].detach().requires_grad_() for at in self.positions}
            given = [leaves.get(at, x) for at, x in enumerate(inputs)]
            for at in leaves.keys() & set(self.mutated):  # autograd refuses to change a leaf in place
                given[at] = given[at].clone()
            outputs = as_outputs(self.function(*given))
            roots = {at: y for at, y in enumerate(outputs) if isinstance(y, torch.Tensor) and y.requires_grad}
            if not roots:
                raise KernelError(
                    "gradient",
                    "the task's inputs require gradients, and no output has a backward pass. Wrap the "
                    "kernels in a torch.autograd.Function, or detach the inputs in make_inputs to check "
                    "the forward pass alone.",
                )
            upstream = [self._gradient_of(at, output) for at, output in roots.items()]
            found = torch.autograd.grad(
                list(roots.values()), list(leaves.values()), upstream, allow_unused=True
            )
        pairs = zip(leaves.values(), found, strict=True)
        return [*outputs, *(torch.zeros_like(x) if gradient is None else gradient for x, gradient in pairs)]

    def restore(self) -> None:
        """A backward pass may overwrite the gradient that it is given. Call this between timed runs."""
        for original, given in self._upstream.values():
            given.copy_(original)

    def _gradient_of(self, position: int, output: Tensor) -> Tensor:
        """Multiples of 1/32 up to 2, which every format of 16 bits or more holds exactly."""
        key = (position, output.shape, output.dtype)
        if key not in self._upstream and output.is_meta:
            return torch.empty_like(output)
        if key not in self._upstream:
            generator = torch._C.Generator().manual_seed(position)
            steps = torch.randint(-64, 65, output.shape, generator=generator, dtype=torch.int8, device="cpu")
            values = steps.to(device=output.device, dtype=output.dtype) / 32
            self._upstream[key] = (values, values.clone())
        return self._upstream[key][1]


def _has_plain_leaf(tensor: Tensor) -> bool:
    leaves, nodes = [tensor] if tensor.is_leaf else [], [tensor.grad_fn]
    for node in filter(None, nodes):
        leaves += [node.variable] if hasattr(node, "variable") else []
        nodes += [parent for parent, _ in node.next_functions if parent not in nodes]
    return any(not isinstance(leaf, torch.nn.Parameter) for leaf in leaves)
