"""A model file that needs only PyTorch. Its norm has the name and the code of Llama's."""

import functools

import torch

# Inductor's C++ build would take a minute.
torch.compile = functools.partial(torch.compile, backend="aot_eager")


class LlamaRMSNorm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.variance_epsilon = torch.nn.Parameter(torch.rand(160) + 0.5), 1e-6

    def forward(self, x):
        wide = x.float()
        scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + self.variance_epsilon)
        return self.weight * (wide * scale).to(x.dtype)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear, self.act = LlamaRMSNorm(), torch.nn.Linear(160, 160), torch.nn.SiLU()

    def forward(self, x):
        for _ in range(2):
            x = x + self.act(self.linear(self.norm(x)))
        return {"all": x, "last": self.norm(x[:, -1])}


def make_model(device):
    return Model().to(device, torch.bfloat16)


def make_inputs(device):
    return torch.randn(2, 6, 160, device=device, dtype=torch.bfloat16)
