"""All three kernels, swapped into a Llama. It needs the Triton, operator and swap templates beside it.

The two operators here are for inference: they have no backward, so training through them raises an error.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any
from unittest import mock

import mlp
import rope
import swap_template
import torch
from transformers.models.llama import modeling_llama

EXPECT = [*swap_template.EXPECT, "my_kernels::rotate", "my_kernels::swiglu"]

rotate = torch.library.custom_op("my_kernels::rotate", rope.rotate, mutates_args=())
rotate.register_fake(lambda x, cos, sin: x.new_empty(x.transpose(1, 2).shape).transpose(1, 2))
swiglu = torch.library.custom_op("my_kernels::swiglu", mlp.swiglu, mutates_args=())
swiglu.register_fake(lambda gate, up: gate.new_empty(gate.shape))


def mlp_forward(module: Any, x: torch.Tensor) -> torch.Tensor:
    return module.down_proj(swiglu(module.gate_proj(x), module.up_proj(x)))


def apply_rotary(q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> Any:
    return rotate(q, cos, sin), rotate(k, cos, sin)


@contextmanager
def apply(model: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(swap_template.apply(model))
        # A function is swapped where it is looked up, and so for every Llama in this process.
        undo.enter_context(mock.patch.object(modeling_llama, "apply_rotary_pos_emb", apply_rotary))
        for module in model.modules():
            if isinstance(module, modeling_llama.LlamaMLP) and module.config.hidden_act == "silu":
                undo.enter_context(mock.patch.object(module, "forward", MethodType(mlp_forward, module)))
        yield
