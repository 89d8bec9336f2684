"""Small number formats for the tests, from PyTorch's types and the OCP Microscaling specification."""

import torch

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
E2M3 = [m / 8 for m in range(8)] + [2**e * (1 + m / 8) for e in range(3) for m in range(8)]
E3M2 = [m / 16 for m in range(4)] + [2.0**e * (1 + m / 4) for e in range(-2, 5) for m in range(4)]
BITS = {"fp8": 8, "bf8": 8, "fp6": 6, "bf6": 6, "fp4": 4}


def fp8_dtype(name, arch):
    if arch == "gfx942":
        return {"fp8": torch.float8_e4m3fnuz, "bf8": torch.float8_e5m2fnuz}[name]
    return {"fp8": torch.float8_e4m3fn, "bf8": torch.float8_e5m2}[name]


def values_of(name, arch="gfx950"):
    """The value of each code."""
    if BITS[name] == 8:
        return torch.arange(256, dtype=torch.uint8).view(fp8_dtype(name, arch)).float()
    positive = torch.tensor({"fp6": E2M3, "bf6": E3M2, "fp4": E2M1}[name])
    return torch.cat([positive, -positive])


def pack(codes, bits, size):
    """Each row's codes, low bits first, in `size` bytes."""
    words = [sum(code << bits * at for at, code in enumerate(row)) for row in codes.tolist()]
    return torch.tensor([list(word.to_bytes(size, "little")) for word in words], dtype=torch.uint8)


def unpack(data, bits, count):
    words = [int.from_bytes(bytes(row), "little") for row in data.view(torch.uint8).tolist()]
    return torch.tensor([[word >> bits * at & 2**bits - 1 for at in range(count)] for word in words])
