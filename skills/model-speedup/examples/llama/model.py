"""A model file: a Llama with random weights, reading a batch of prompts. Copy it for your own model.

On a GPU it has the sizes of Llama 3.2 1B. On the CPU it is tiny, so that every step can be rehearsed.
"""

from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

SIZES = {
    "cuda": {
        "layers": 16,
        "hidden": 2048,
        "mlp": 8192,
        "heads": 32,
        "vocabulary": 128256,
        "batch": (8, 1000),
    },
    "cpu": {"layers": 2, "hidden": 256, "mlp": 320, "heads": 8, "vocabulary": 256, "batch": (3, 5)},
}


def make_model(device: str) -> torch.nn.Module:
    size: dict[str, Any] = SIZES[device]
    config = LlamaConfig(
        num_hidden_layers=size["layers"],
        hidden_size=size["hidden"],
        intermediate_size=size["mlp"],
        num_attention_heads=size["heads"],
        num_key_value_heads=size["heads"] // 4,
        vocab_size=size["vocabulary"],
        tie_word_embeddings=True,
    )
    with torch.device(device):
        model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
    for name, weight in model.named_parameters():
        if "norm" in name:  # they start as ones, which would hide a kernel that ignores them
            torch.nn.init.uniform_(weight, 0.5, 1.5)
    return model


def make_inputs(device: str) -> torch.Tensor:
    size: dict[str, Any] = SIZES[device]
    return torch.randint(size["vocabulary"], size["batch"], device=device)


def run(model: torch.nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    """One step. What it returns is compared. Without this function, a step is `model(*inputs)`."""
    return model(tokens, use_cache=False, logits_to_keep=4).logits
