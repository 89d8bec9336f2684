"""The layers of eight served models, as one GPU sees them.

The sizes are those of `op_tests/op_benchmarks/triton/model_benchmarking_tool/model_shapes.json` in ROCm/aiter
at e4048607. Llama 3 8B and GPT-OSS 120B fit on one card. The other models' weights are divided over eight.
"""

from __future__ import annotations

Shape = tuple[int, ...]

# (N, K)
LINEAR_BY_MODEL = {
    "Llama 3 405B": [(13312, 16384), (16384, 6656), (2304, 16384), (16384, 2048)],
    "Llama 3 70B": [(7168, 8192), (8192, 3584), (1280, 8192), (8192, 1024)],
    "Llama 3 8B": [(28672, 4096), (4096, 14336), (6144, 4096), (4096, 4096)],
    "GPT-OSS 120B": [(128, 2880), (5120, 2880), (2880, 4096)],
    "DeepSeek-R1 and Kimi-K2": [
        (4608, 7168),
        (7168, 2304),
        (512, 7168),
        (7168, 256),
        (2112, 7168),
        (256, 7168),
    ],
    "DeepSeek-R1": [(3072, 1536), (4096, 512), (7168, 2048)],
    "Kimi-K2": [(1536, 1536), (2048, 512), (7168, 1024)],
    "Llama 4 Maverick": [(4096, 5120), (5120, 2048), (2048, 5120), (5120, 1024), (896, 5120), (5120, 640)],
    "Llama 4 Maverick's router": [(128, 5120)],
    "Qwen3-235B": [(1152, 4096), (4096, 1024), (128, 4096)],
}
LINEAR: list[Shape] = [layer for layers in LINEAR_BY_MODEL.values() for layer in layers]
NORMS: list[Shape] = [(width,) for width in (128, 512, 1536, 2880, 4096, 5120, 7168, 8192, 16384)]
# (heads, key and value heads, head size), of the whole model. The recipes take no head size of 88 or 192.
PREFILL: list[Shape] = [(128, 8, 128), (64, 8, 128), (32, 8, 128), (64, 8, 64), (40, 8, 128), (64, 4, 128)]
# The same with a window, and also as one of eight GPUs has them. Every other layer of GPT-OSS has a window.
DECODE: list[Shape] = [
    *((*layer, 0) for layer in PREFILL),
    *((heads, 1, 128, 0) for heads in (5, 8, 16)),
    (8, 1, 64, 128),
    (64, 8, 64, 128),
]
MLA: list[Shape] = [(8,), (16,)]  # query heads
# (experts, top k, hidden, inner)
_EXPERTS = [
    (128, 4, 2880, 2880),
    (256, 8, 7168, 256),
    (384, 8, 7168, 256),
    (128, 1, 5120, 1024),
    (128, 8, 4096, 192),
]
# (experts, N, K, top k), for the up and the down projection
MOE: list[Shape] = [
    (experts, n, k, top_k)
    for experts, top_k, hidden, inner in _EXPERTS
    for n, k in ((2 * inner, hidden), (hidden, inner))
]

GEMM_ROWS = (1, 8, 32, 128, 512, 2048, 8192)
NORM_ROWS = (1, 64, 2048, 16384)
MOE_TOKENS = (1, 16, 128, 1024, 8192)
BATCH_AND_LENGTH = ((8, 1024), (2, 4096), (1, 16384))
BATCH_AND_MEGABYTES = ((8, 320), (64, 320), (256, 320), (64, 1280))  # of cache read


def half(layers: list[Shape], name: str) -> list[Shape]:
    """Sorted layers go to the halves in turn. Settings are chosen on "tune", and judged on "report"."""
    return sorted(layers)[{"tune": 0, "report": 1}[name] :: 2]


def decode_sizes(token_bytes: int, window: int) -> list[tuple[int, int]]:
    """(batch, context) pairs. The tasks fill three quarters of a context. A window needs a large batch."""
    if window:
        return [(megabytes * 10**6 // (window * token_bytes), 4 * window) for megabytes in (320, 1280)]
    return [(batch, size * 10**6 * 4 // (3 * batch * token_bytes)) for batch, size in BATCH_AND_MEGABYTES]
