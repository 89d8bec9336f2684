import torch
import triton

from ._k import k


def run(x):
    y = torch.empty_like(x)
    k[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), 1024)
    return y
