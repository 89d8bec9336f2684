"""Who wrote a kernel: a library, Inductor, or the user. It is judged by kernel and operator names."""

from __future__ import annotations

import re
from functools import cache

LIBRARY, INDUCTOR, USER = "library", "inductor", "user"
_BY_KERNEL = {
    "hipBLASLt or rocBLAS": r"^(?:Custom_)?Cijk_|rocblas|hipblaslt",
    "RCCL or NCCL": r"(?i:[nr]ccl)|mscclKernel",
    "AITER": r"aiter|paged_attention_ll4mi",
    "vLLM": r"vllm|^kernel_unified_attention|^fused_moe_kernel|wvSplitK",
    "SGLang": r"sgl_(?:hip|kernel)|sglang|^create_flashinfer_kv_indices",
    "Composable Kernel": r"ck_tile|\bck::|_ZN2ck",
    "MIOpen": r"(?i:miopen)|^igemm_|^naive_conv|^batched_transpose_|^SubTensorOp",
    "triton_kernels": r"^_(?:(?:p_)?matmul_ogs|topk_forward|combined_routing|sum_bitmatrix|finalize_matmul)",
    "AOTriton": r"^attn_fwd$|^bwd_kernel_d|^bwd_preprocess",
    "FlashAttention": r"flash_(?:fwd|bwd)|flash::|fmha_cutlass",
    "FlashInfer": r"flashinfer|tensorrt_llm|^fmhaSm\d|moe::dev::",
    "cuDNN": r"cudnn",
    "cuBLAS": r"cublas|^nvjet_|xmma_gemm|^(?:ampere|turing|volta)_|cutlass::Kernel|\bgemv\w*<|\bgemv2",
    "PyTorch": r"\bat::|_ZN2at|rocprim|\bcub::",
    "the GPU runtime": r"^Mem(?:cpy|set)|^__amd_rocclr",
}
_BY_NAMESPACE = {
    "PyTorch": r"aten|prims|c10d|_c10d_functional|symm_mem",
    "AITER": r"aiter",
    "vLLM": r"vllm|_C|_C_\w+|_rocm_C|_moe_C",
    "SGLang": r"sglang\w*|sgl_kernel",
    "FlashAttention": r"flash_attn\w*",
    "torchvision": r"torchvision",
}
_INDUCTOR = re.compile(
    r"triton_(?:poi|red|per|tem|for|spl|unk)_|triton_$|triton__\d|(?:graph_\d+_)?cpp_fused"
)


@cache
def classify(kernel: str, operators: tuple[str, ...]) -> tuple[str, str]:
    """The origin, and the library's name. `operators` are those around the launch, innermost first."""
    if _INDUCTOR.match(kernel):
        return INDUCTOR, ""
    for library, pattern in _BY_KERNEL.items():
        if re.search(pattern, kernel):
            return LIBRARY, library
    namespace = next((name.partition("::")[0] for name in operators if "::" in name), "")
    for library, pattern in _BY_NAMESPACE.items():
        if re.fullmatch(pattern, namespace):
            return LIBRARY, library
    return USER, ""


@cache
def short_name(kernel: str) -> str:
    """Without its return type, template arguments and parameters."""
    name = kernel.replace("(anonymous namespace)::", "")
    count = 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)", "", name)
    return (
        name.split()[-1] if name.split() and "::" in name else name.removeprefix("void ").strip()
    ) or kernel


@cache
def is_collective(kernel: str) -> bool:
    return bool(re.search(r"(?i)[nr]ccl|mscclKernel|all_?reduce|cross_device_reduce", kernel))
