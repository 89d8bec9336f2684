"""Swap new kernels into a model, reversibly. compare_model.py takes this file as its --patch.

    with apply(model):
        model(...)  # runs the new kernels; afterwards the model is exactly as it was

To keep them for the life of a program, call `ExitStack().enter_context(apply(model))` and hold on to that
stack. Swap before torch.compile and before a graph is captured. This one replaces the RMSNorm of Llama, Qwen
and Mistral in `transformers`. Weights, their names and checkpoints are untouched.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any
from unittest import mock

import torch
from operator_template import rmsnorm
from triton_kernel_template import EPSILON

# compare_model.py fails unless each of these runs in the model.
EXPECT = ["my_kernels::rmsnorm"]
# Name classes exactly: GemmaRMSNorm, for one, multiplies by 1 + weight.
CLASSES = ("LlamaRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm", "MistralRMSNorm")


def rmsnorm_forward(module: Any, hidden_states: torch.Tensor) -> torch.Tensor:
    """Whatever the kernel was not verified for goes to the original code."""
    if module.variance_epsilon != EPSILON or module.weight.dtype != hidden_states.dtype:
        return type(module).forward(module, hidden_states)
    return rmsnorm(hidden_states, module.weight)


@contextmanager
def apply(model: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        for module in model.modules():
            if type(module).__name__ in CLASSES:
                undo.enter_context(mock.patch.object(module, "forward", MethodType(rmsnorm_forward, module)))
        yield
