"""Each hazard's cost, reason and fix. The scanner's findings and the compiler's errors share these."""

from __future__ import annotations

from dataclasses import dataclass

WRONG, NO_BUILD, SLOWER = "wrong-results", "will-not-compile", "slower"
GRADES = (WRONG, NO_BUILD, SLOWER)  # by risk: a compiler reports the second, and nothing reports the first
EDIT, REWORK, REDESIGN = "edit", "rework", "redesign"
EFFORT_POINTS = {EDIT: 1, REWORK: 5, REDESIGN: 25}

_WAVE = "references/porting/wave64.md"
_PTX = "references/porting/ptx-to-amdgcn.md"
_API = "references/porting/api-and-libraries.md"
_BUILD = "references/porting/build-systems.md"


@dataclass(frozen=True)
class Rule:
    grade: str
    effort: str
    reference: str
    reason: str
    fix: str


@dataclass(frozen=True)
class Hit:
    """One place where a rule applies. `what` names what was seen there."""

    offset: int
    rule: str
    what: str
    fix: str = ""  # in place of the rule's


# fmt: off
RULES = {
    "mask-32": Rule(NO_BUILD, EDIT, _WAVE,
        "HIP's *_sync functions take only a 64-bit mask.",
        "Pass __activemask(), or ~0ull when all 64 lanes make the call. 0xffffffffull does not fix it."),
    "half-mask": Rule(WRONG, EDIT, _WAVE,
        "The mask leaves out lanes 32 to 63, and HIP asserts that it names exactly the calling lanes.",
        "Pass __activemask(), or ~0ull when all 64 lanes make the call."),
    "ballot-32": Rule(WRONG, EDIT, _WAVE,
        "A lane mask has 64 bits, so lanes 32 to 63 are lost with no warning.",
        "Keep it in unsigned long long, and use __popcll, __ffsll, __clzll and __brevll. "
        "Among groups of 32, keep the 32 bits and write __ballot(vote) >> (__lane_id() & 32)."),
    "shuffle-arguments": Rule(WRONG, EDIT, _WAVE,
        "A shuffle with no _sync takes no mask, so it shuffles the mask and takes the value for a lane.",
        "Drop the mask, or call the _sync form with a 64-bit one."),
    "host-pass": Rule(WRONG, EDIT, _WAVE,
        "Only the device pass defines a target's macros, so the launch does not fit the kernel.",
        "On the host, read hipDeviceProp_t::warpSize or gcnArchName, and dispatch on that."),
    "constant-warp-size": Rule(NO_BUILD, EDIT, _WAVE,
        "It follows warpSize, which from ROCm 7 is not a compile-time constant.",
        "Size arrays for 32 lanes and count with warpSize, or make the width a template parameter."),
    "removed-macro": Rule(WRONG, EDIT, _WAVE,
        "An #if reads it as 0 and takes the other branch, and other uses do not compile.",
        "Use warpSize, or in device code a constant that is 64 under __GFX9__ and otherwise 32."),
    "block-too-large": Rule(WRONG, EDIT, _WAVE,
        "A block has at most 1,024 threads. The launch fails, and if unchecked leaves its output unwritten.",
        "Halve the number of warps in a block where a wave has 64 lanes."),
    "mixed-width": Rule(WRONG, REWORK, _WAVE,
        "One part works on a fixed number of lanes, and the other on the wave's.",
        "Use warpSize throughout, or 32 throughout with width 32 on each shuffle."),
    "warp-array": Rule(WRONG, EDIT, _WAVE,
        "With waves of another width and number, it is overrun or read where nothing was written.",
        "Size it for either width, and count its entries with warpSize."),
    "shuffle-width": Rule(WRONG, EDIT, _WAVE,
        "Lanes count from the start of the wave, so the upper 32 read the lower group's value.",
        "Pass 32 as the shuffle's width."),
    "warp-synchronous": Rule(WRONG, EDIT, _WAVE,
        "Lanes exchange values in shared memory with no barrier, so the compiler may reorder the accesses.",
        "Use shuffles, or put __syncwarp() between each read and write. Widening 32 to 64 fixes nothing."),
    "volatile-tail": Rule(SLOWER, EDIT, _WAVE,
        "It stays right, since a wave moves in lockstep, but each volatile step waits for LDS.",
        "Leave it, or use shuffles. Do not widen 32 to 64: that fixes nothing."),
    "spin-lock": Rule(WRONG, REWORK, _WAVE,
        "Lanes of a wave do not progress independently, so one that waits for its neighbour's lock hangs.",
        "Let one lane take the lock, or use an atomic in its place."),
    "half-wave-block": Rule(SLOWER, EDIT, _WAVE,
        "The block is no multiple of 64, so a wave runs half empty and a full mask names absent lanes.",
        "Launch a multiple of 64 threads, if the kernel allows it."),
    "inline-ptx": Rule(NO_BUILD, REWORK, _PTX,
        "hipify copies PTX unchanged, and AMD's assembler does not know it.",
        "Write it in C++ or with a builtin."),
    "tensor-core": Rule(NO_BUILD, REDESIGN, _PTX,
        "AMD's matrix instructions span 64 lanes, with other shapes and layouts.",
        "Call hipBLASLt, or rewrite with rocWMMA, CK or MFMA builtins."),
    "async-copy": Rule(NO_BUILD, REWORK, _PTX,
        "HIP has no counterpart of cp.async, TMA or their barriers on these targets.",
        "Load to registers, store to LDS and call __syncthreads(); prefetch once that is right."),
    "cluster": Rule(NO_BUILD, REDESIGN, _PTX,
        "These targets have no block clusters or distributed shared memory.",
        "Exchange through global memory, or merge the blocks."),
    "static-lds": Rule(NO_BUILD, REWORK, _API,
        "A workgroup cannot have more LDS than a CU holds.",
        "Shrink the tile or the number of stages; registers are more plentiful than on NVIDIA."),
    "dynamic-lds": Rule(WRONG, REWORK, _API,
        "Past the limit the launch fails, and an unchecked launch leaves its output unwritten.",
        "Choose the tile from sharedMemPerBlock, and check hipGetLastError()."),
    "launch-bounds": Rule(SLOWER, EDIT, _API,
        "HIP reads the second argument as waves per SIMD, not as blocks per multiprocessor.",
        "Pass blocks * threads / 256, or drop it, and look for spills."),
    "fp8-format": Rule(WRONG, REWORK, "references/hardware/number-formats.md",
        "gfx942 computes in FNUZ, where the same byte is half the value and E4M3 ends at 240, not 448.",
        "Choose the type and its largest value by target, and convert stored weights and scales."),
    "fp8-maximum": Rule(WRONG, EDIT, "references/hardware/number-formats.md",
        "E4M3 ends at 240 in FNUZ and at 448 in OCP, so values are clipped or half of the range is unused.",
        "Choose the largest value together with the type, for each target."),
    "other-target": Rule(NO_BUILD, REDESIGN, _PTX,
        "Instinct GPUs have MFMA and Radeon GPUs have WMMA, with other shapes and layouts.",
        "Guard it with the target's macro and add another path, or use rocWMMA, which has both."),
    "build-file": Rule(NO_BUILD, EDIT, _BUILD,
        "hipify does not translate the build.",
        "port_cuda.py translates what it can, and lists the rest."),
    "host-arithmetic": Rule(WRONG, EDIT, _API,
        "On the host HIP has only the int form, where CUDA has one for each type.",
        "Call std::min or std::max, with the type that CUDA's form would return."),
    "cuda-arch": Rule(WRONG, EDIT, _API,
        "HIP does not define __CUDA_ARCH__, so device code silently loses this branch or takes the other.",
        "Test __HIP_DEVICE_COMPILE__ as well, or __gfx942__ and __gfx950__ for a feature."),
    "cuda-arch-fallback": Rule(SLOWER, EDIT, _API,
        "HIP does not define __CUDA_ARCH__, so it compiles the path for the oldest GPUs.",
        "Keep the fallback until a profile blames it; then add a branch for __HIP_PLATFORM_AMD__."),
    "compute-capability": Rule(WRONG, EDIT, _API,
        "AMD GPUs pass for recent NVIDIA ones: gfx942 reports 9.4, and gfx1100 11.0.",
        "Test gcnArchName."),
    "texture": Rule(NO_BUILD, REWORK, _API,
        "These targets have no texture or surface instructions.",
        "Read through a pointer, and write out the clamping and filtering."),
    "missing-intrinsic": Rule(NO_BUILD, EDIT, _PTX,
        "HIP does not declare it.",
        "Write it in C++ or with a builtin."),
    "device-launch": Rule(NO_BUILD, REDESIGN, _API,
        "HIP has no dynamic parallelism.",
        "Launch from the host, or keep a work queue in one persistent kernel."),
    "library": Rule(NO_BUILD, EDIT, _API,
        "Its counterpart has the same interface, but the build must find and link it.",
        "Install the counterpart and add it to the build."),
    "library-differs": Rule(NO_BUILD, REWORK, _API,
        "hipify does not give working code for it.",
        "Move the calls to its counterpart by hand."),
    "library-missing": Rule(NO_BUILD, REDESIGN, _API,
        "ROCm has nothing with its interface.",
        "Replace the feature, or leave it out of the AMD build."),
    # Only the compiler finds these.
    "untranslated": Rule(NO_BUILD, EDIT, _API,
        "This hipify has no entry for the name.",
        "Look for it with a hip prefix in HIP's headers, or try a newer hipify."),
    "missing-header": Rule(NO_BUILD, EDIT, _BUILD,
        "The header is not on the include path.",
        "Pass its folder with -I. ROCm's libraries keep theirs in a folder, as in hipblas/hipblas.h."),
    "stricter-compiler": Rule(NO_BUILD, EDIT, _BUILD,
        "clang refuses some C++ that nvcc takes, and a macro of your build may be missing.",
        "Fix what the message names, and pass the build's -D flags."),
}
# fmt: on
