"""Rules about what NVIDIA's hardware, headers and libraries have, and AMD's lack or do otherwise."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from amdkernel.hardware import Target
from cudaport import constants
from cudaport.preprocessor import DIRECTIVE
from cudaport.rules import Hit
from cudaport.source import Source, word_start

# One finding for each function that uses any of these: the function is the unit of work.
FEATURES = {
    "tensor-core": r"wmma::\w+",
    "async-copy": r"(?:cuda|cg|cooperative_groups)::memcpy_async|__pipeline_\w+|cuda::(?:make_)?pipeline\w*"
    r"|cuda::barrier|CUtensorMap|cuTensorMapEncode\w+",
    "cluster": r"__cluster_dims__|this_cluster|cudaLaunchAttributeClusterDimension",
    "texture": r"(?:tex(?:[123]D|Cubemap)(?:fetch|Layered|Lod|Grad|gather)*"
    r"|surf(?:[123]D|Cubemap)(?:Layered)?(?:read|write))(?=\s*[(<])",
}
_COMPAT = "Copy this skill's include/cuda_compat.h into the port and include it"
_CONVERT = "Convert through float or double."
INTRINSICS = {
    r"__ld(?:cs|lu)": f"{_COMPAT}, or use __builtin_nontemporal_load.",
    r"__ld(?:ca|cg|cv)": "Use a plain load, or an atomic one if another block writes the value.",
    r"__stcs": f"{_COMPAT}, or use __builtin_nontemporal_store.",
    r"__st(?:cg|wb|wt)": "Use a plain store.",
    r"__dp4a": "Use __builtin_amdgcn_sdot4 or __builtin_amdgcn_udot4.",
    r"__dp2a_(?:lo|hi)|__v(?:abs|add|avg|cmp|hadd|max|min|neg|sad|set|sub)[a-z]*[24]": "",
    r"__nanosleep": "Use __builtin_amdgcn_s_sleep, which counts in 64s of clocks.",
    r"__trap": "Use __builtin_trap.",
    r"__cvta_\w+": "Keep the ordinary pointer.",
    r"atomic[A-Z]\w+_block": "Drop the suffix, which widens the scope.",
    r"__[fd](?:add|sub|mul|div|rcp|sqrt)_r[zud]|__fmaf?_r[zud]": "Only rounding to nearest is declared.",
    r"__(?:u?ll|uint|u?short)2bfloat16_r[nzud]|__int2bfloat16_r[zud]|__float2bfloat16_r[nzud]": _CONVERT,
    r"__bfloat162(?:u?ll|u?int|u?short|u?char)_r[nzud]|__half2u?char_rz|__double2half": _CONVERT,
    r"__floats?2bfloat162_rn|make_bfloat162": "Construct the pair from two __float2bfloat16 values.",
    r"__hfma2?_relu|__hcmadd|__hm(?:ax|in)2_nan|__h(?:eq|ne|[gl][te])u?2_mask": "Compute each half in float.",
    r"__tanhf|h2?tanh(?:_approx)?": "Use tanhf.",
    r"__fmaf_ieee_r[nzud]|__f(?:add|mul|fma)2_r[nzud]": "",
    r"__vi(?:add|b)?m(?:ax|in)3?_[su](?:32|16x2)(?:_relu)?": "Use min and max.",
    r"__is(?:Global|Shared|Constant|Local|GridConstant)": "Use __builtin_amdgcn_is_shared or _is_private.",
    r"__brkpt|__prof_trigger|__uni_sync": "",
    r"__maxnreg__": "Set the register budget with __launch_bounds__.",
}
# A header's pattern, its library, the rule, and what takes its place.
LIBRARIES = (
    (r"cublasLt\.h", "cuBLASLt", "library", "hipBLASLt"),
    (r"cublas(?:_v2|_api)?\.h", "cuBLAS", "library", "hipBLAS"),
    (r"cufft(?:Xt|w)?\.h", "cuFFT", "library", "hipFFT"),
    (r"curand\w*\.h", "cuRAND", "library", "hipRAND"),
    (r"cusparseLt\.h", "cuSPARSELt", "library", "hipSPARSELt"),
    (r"cusparse(?:_v2)?\.h", "cuSPARSE", "library", "hipSPARSE"),
    (r"cusolver\w+\.h", "cuSOLVER", "library", "hipSOLVER"),
    (r"nccl\.h", "NCCL", "library", "RCCL"),
    (r"thrust/.+", "Thrust", "library", "rocThrust"),
    (r"cub/.+", "CUB", "library", "hipCUB"),
    (r"nvrtc\.h", "NVRTC", "library", "hipRTC"),
    (r"cudnn\w*\.h", "cuDNN", "library-differs", "MIOpen"),
    (r"mma\.h", "WMMA", "library-differs", "rocWMMA"),
    (r"(?:nvtx3/)?(?:nvToolsExt\w*\.h|nvtx3\.hpp)", "NVTX", "library-differs", "ROCTx"),
    (r"nvml\.h", "NVML", "library-differs", "AMD SMI"),
    (r"cupti\w*\.h", "CUPTI", "library-differs", "ROCprofiler-SDK"),
    (r"nvjpeg\.h", "nvJPEG", "library-differs", "rocJPEG"),
    (r"nvshmemx?\.h", "NVSHMEM", "library-differs", "rocSHMEM"),
    (r"cutensor\.h", "cuTENSOR", "library-differs", "hipTensor"),
    (r"npp\w*\.h", "NPP", "library-differs", "RPP"),
    (r"cuda/(?:std/.+|atomic|semaphore)", "libcu++", "library-differs", "libhipcxx or HIP's own atomics"),
    (
        r"cooperative_groups/(?:reduce|scan)\.h",
        "cg::reduce and the scans",
        "library-differs",
        "this skill's include/cuda_compat.h",
    ),
    (r"cutlass/.+|cute/.+", "CUTLASS", "library-missing", "CK Tile, Triton or hipBLASLt"),
    (r"NvInfer\w*\.h", "TensorRT", "library-missing", "MIGraphX"),
    (r"optix\w*\.h", "OptiX", "library-missing", ""),
    (r"cudla\.h", "cuDLA", "library-missing", ""),
    (r"nvsci\w+\.h", "NvSci", "library-missing", ""),
    (
        r"nvvm\.h|nvJitLink\.h|nvPTXCompiler\.h",
        "NVIDIA's PTX tools",
        "library-missing",
        "hipRTC, from source",
    ),
)
_FEATURE = re.compile(
    r"(?=[wc_Cts])\b(?:" + "|".join(f"({pattern})" for pattern in FEATURES.values()) + r")\b"
)
_INTRINSIC = re.compile(
    r"(?=__|atomic|make_b|h2?t)\b(?:" + "|".join(f"({pattern})" for pattern in INTRINSICS) + r")(?=\s*\()"
)
_ASM = re.compile(r"(?:a(?<!\wa)sm|_(?<!\w_)_asm(?:__)?)\b(?:\s|volatile|__volatile__)*\(")
_PTX = re.compile(r"\b[a-z]\w*(?:\.[\w:]+)+|\b(?:trap|exit|brkpt)(?=\s*;)")
_PTX_FAMILIES = {
    "tensor-core": r"w?g?mma\b|ldmatrix|stmatrix|movmatrix|tcgen05",
    "async-copy": r"cp\.(?:async|reduce)|mbarrier",
    "cluster": r"barrier\.cluster|mapa",
}
_NEWER_THAN = re.compile(r">=?\s*\w*(?:CC|SM|ARCH)_(?:VOLTA|TURING|AMPERE|ADA|HOPPER|BLACKWELL)\w*")
_VENDOR = re.compile(r"(?i)nvidia|amd|rocm|(?<![a-z])hip")
_LONGEST_GUARD = 2000
_LONGEST_ASSEMBLY = 20000
_STATIC_SHARED = re.compile(r"(?=[e_])(extern\s+)?\b__shared__\s+([^;\[=]{1,100}?)\s+(\w+\s*\[[^;]{1,400});")


def scan(source: Source) -> Iterator[Hit]:
    targets = source.project.targets
    yield from _assembly(source)
    yield from _named_features(source)
    yield from _matrix_builtins(source)
    yield from _intrinsics(source)
    yield from _libraries(source)
    yield from _versions(source)
    yield from _launch_bounds(source)
    yield from _launches(source, targets)
    yield from _shared_memory(source, targets)


def library_of(header: str) -> tuple[str, str, str] | None:
    """The library's name, its rule and its counterpart."""
    return next((row[1:] for row in LIBRARIES if re.fullmatch(row[0], header)), None)


def _assembly(source: Source) -> Iterator[Hit]:
    for statement in _ASM.finditer(source.code):
        end = re.compile(r"[:()]|\Z").search(
            source.code, statement.end(), statement.end() + _LONGEST_ASSEMBLY
        )
        template = source.text[statement.end() : end.start() if end else None]
        text = " ".join(re.findall(r'"((?:\\.|[^"\\])*)"', template)).replace("\\n", " ").replace("\\t", " ")
        function = source.function_at(statement.start())
        mnemonics = _PTX.findall(text)
        if (
            mnemonics
            and not text.startswith("llvm.")
            and (not function or function.on_device or source.path.suffix in (".cu", ".cuh"))
        ):
            families = (
                (rule, name)
                for rule, family in _PTX_FAMILIES.items()
                for name in mnemonics
                if re.match(family, name)
            )
            rule, name = next(families, ("inline-ptx", mnemonics[0]))
            yield Hit(statement.start(), rule, f"inline PTX ({name})")


def _named_features(source: Source) -> Iterator[Hit]:
    seen = set()
    for use in _FEATURE.finditer(source.code):
        rule = list(FEATURES)[(use.lastindex or 1) - 1]
        place = (rule, source.function_at(use.start()))
        is_rocwmma = rule == "tensor-core" and any("rocwmma" in name for _, name in source.includes)
        if place not in seen and not is_rocwmma:
            seen.add(place)
            yield Hit(use.start(), rule, use[0])


def _matrix_builtins(source: Source) -> Iterator[Hit]:
    """MFMA is CDNA's and WMMA is RDNA's. A template may never be instantiated, so it is passed over."""
    seen = set()
    for use in re.finditer(word_start("__builtin_amdgcn_") + r"(mfma|wmma)_\w+", source.code):
        function = source.function_at(use.start())
        if not function or function in seen or "template" in function.words:
            continue
        for target in source.project.targets:
            if target.matrix_instructions != use[1] and source.is_live(use.start(), target.name):
                seen.add(function)
                yield Hit(use.start(), "other-target", f"{use[0]} on {target.name}")


def _intrinsics(source: Source) -> Iterator[Hit]:
    """A project may define its own."""
    for use in _INTRINSIC.finditer(source.code):
        if use[0] not in source.project.functions and use[0] not in source.project.homes:
            fix = list(INTRINSICS.values())[(use.lastindex or 1) - 1]
            yield Hit(use.start(), "missing-intrinsic", use[0], fix)


def _libraries(source: Source) -> Iterator[Hit]:
    seen = set()
    own = {header.name for header in source.rank}
    for offset, header in source.includes:
        if header not in own and (library := library_of(header)) and library not in seen:
            seen.add(library)
            name, rule, counterpart = library
            fixes = {
                "library": f"Install {counterpart} and add it to the build.",
                "library-differs": f"Move the calls to {counterpart}.",
                "library-missing": counterpart and f"Rebuild that part on {counterpart}.",
            }
            fix = f"{_COMPAT} in place of this." if header.startswith("cooperative") else fixes[rule]
            yield Hit(offset, rule, f"{name} ({header})", fix)


def _versions(source: Source) -> Iterator[Hit]:
    for branch in source.conditionals.arch_branches:
        rule = "cuda-arch-fallback" if branch.has_fallback else "cuda-arch"
        if DIRECTIVE.match(source.code, branch.offset):
            yield Hit(branch.offset, rule, "a branch on __CUDA_ARCH__")
    # The first test on each line stands for the rest.
    for test in {
        source.line_of(m.start()): m for m in reversed(list(_NEWER_THAN.finditer(source.code)))
    }.values():
        if not (function := source.function_at(test.start())):
            continue
        before = source.code[max(function.start, test.start() - _LONGEST_GUARD) : test.start()]
        line = source.line_text(source.line_of(test.start()))
        if not line.startswith("#") and not _VENDOR.search(before + line):
            what = f"{' '.join(test[0].split())}, with no test of the vendor"
            yield Hit(test.start(), "compute-capability", what, "Test that the GPU is NVIDIA's first.")
    if "major" not in source.code.lower():
        return
    # A test for an older generation mostly turns old cards away, and passing it does no harm.
    for test in re.finditer(r"(?i)\b\w*prop\w*(?:\.|->)major\s*(?:[<>]=?|[=!]=)\s*(?:9|1\d)\b", source.code):
        yield Hit(test.start(), "compute-capability", test[0])


def _launch_bounds(source: Source) -> Iterator[Hit]:
    for bounds in re.finditer(word_start("__launch_bounds__") + r"\s*\(", source.code):
        arguments = source.arguments(bounds.end())
        if len(arguments) > 2:
            yield Hit(bounds.start(), "cluster", "a third launch bound, for the cluster's size")
        # One block of 256 threads is one wave on each of a CU's four SIMDs, so both readings agree.
        elif len(arguments) == 2:
            threads, blocks = (source.value(argument, bounds.start()) for argument in arguments)
            if threads != 256 and blocks not in (0, 1):
                yield Hit(bounds.start(), "launch-bounds", f"__launch_bounds__({', '.join(arguments)})")


def _launches(source: Source, targets: Sequence[Target]) -> Iterator[Hit]:
    for launch in re.finditer(r"<<<(?<!operator<<<)", source.code):
        at = launch.start()
        sizes = [source.value(argument, at) for argument in source.arguments(launch.end(), ">>>")]
        function = source.function_at(at)
        if sizes and function and re.search(r"\b__(?:global|device)__\b", function.text.partition("{")[0]):
            yield Hit(at, "device-launch", f"{function.name} launches a kernel from the device")
        if len(sizes) > 1 and (sizes[1] or 0) % source.project.wave_size == 32 and sizes[0] != 1:
            yield Hit(at, "half-wave-block", f"a launch of {sizes[1]} threads a block")
        if len(sizes) > 2 and (excess := _past_lds(sizes[2] or 0, targets)):
            yield Hit(at, "dynamic-lds", excess)


def _shared_memory(source: Source, targets: Sequence[Target]) -> Iterator[Hit]:
    for call in re.finditer(r"(?:c(?<!\wc)u(?:da)?|h(?<!\wh)ip)FuncSetAttribute\s*\(", source.code):
        arguments = source.arguments(call.end())
        if len(arguments) >= 3 and re.search("MaxDynamicShared|MAX_DYNAMIC_SHARED", arguments[-2]):
            size = source.value(arguments[-1], call.start())
            unknown = (
                f"{arguments[-1]} may pass NVIDIA's default of 48 KiB; check it against {_limits(targets)}"
            )
            if what := unknown if size is None else _past_lds(size, targets):
                yield Hit(call.start(), "dynamic-lds", what)
    for function in source.functions:
        total = 0
        for array in _STATIC_SHARED.finditer(function.text) if "__shared__" in function.text else ():
            offset = function.start + array.start()
            for extents in re.findall(r"(?:\[[^\]]*\]\s*)+", "" if array[1] else array[3]):
                counts = [
                    source.value(extent, offset) or 0 for extent in re.findall(r"\[([^\]]*)\]", extents)
                ]
                total += math.prod(counts) * (constants.type_bytes(array[2]) or 1)
            live = [target for target in targets if source.is_live(offset, target.name)]
            if excess := _past_lds(total, live):
                yield Hit(offset, "static-lds", excess)
                break


def _past_lds(size: int, targets: Sequence[Target]) -> str:
    small = [target for target in targets if size > target.lds_bytes]
    return f"{size:,} bytes of shared memory exceed {_limits(small)}" if small else ""


def _limits(targets: Sequence[Target]) -> str:
    return " and ".join(f"{target.name}'s {target.lds_kib} KiB" for target in targets)
