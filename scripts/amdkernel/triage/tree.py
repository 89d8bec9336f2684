"""The profiling decision tree. The tables in profiling-decision-tree.md are generated from `BRANCHES`.

Every threshold is this pack's own heuristic. None is AMD's, and none was calibrated on hardware.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}


@dataclass(frozen=True)
class Condition:
    metric: str
    comparison: str
    threshold: float

    def fails(self, metrics: Mapping[str, float]) -> bool:
        """False while the metric is unknown: a condition that cannot be tested rules nothing out."""
        compare = _COMPARISONS[self.comparison]
        return self.metric in metrics and not compare(metrics[self.metric], self.threshold)


@dataclass(frozen=True)
class Leaf:
    id: str
    when: tuple[Condition, ...]
    bottleneck: str
    action: str
    reference: str
    last_resort: bool = False  # true of many kernels, so it is reported only when nothing above it is
    optional: bool = False  # rare, so its counters are used when they are there and do not hold up a verdict
    is_final: bool = False  # the later leaves do not apply to such a kernel
    covered_by: tuple[str, ...] = ()  # earlier leaves that explain it, after which it is not listed
    unless: tuple[str, ...] = ()  # metrics that could refute it, so that it is provisional without them


@dataclass(frozen=True)
class Branch:
    title: str
    when: tuple[Condition, ...]
    leaves: tuple[Leaf, ...]


@dataclass(frozen=True)
class Match:
    leaf: Leaf
    conditions: tuple[Condition, ...]  # the branch's and the leaf's


@dataclass(frozen=True)
class Walk:
    matches: list[Match]  # the first is the verdict
    unknown: set[str]  # metrics that could put another leaf ahead of it


def walk(metrics: Mapping[str, float]) -> Walk:
    """Try each leaf in order. One that cannot be tested is passed over, and its metrics are asked for."""
    matches: list[Match] = []
    unknown: set[str] = set()
    for branch in BRANCHES:
        for leaf in branch.leaves:
            conditions = branch.when + leaf.when
            if any(condition.fails(metrics) for condition in conditions):
                continue
            lacking = {condition.metric for condition in conditions} - metrics.keys()
            if lacking:
                if not (matches or leaf.optional):
                    unknown |= lacking
            elif any(match.leaf.id in leaf.covered_by for match in matches):
                continue
            elif not (leaf.last_resort and (matches or unknown)):
                if not matches:
                    unknown |= set(leaf.unless) - metrics.keys()
                matches.append(Match(leaf, conditions))
                if leaf.is_final:
                    return Walk(matches, unknown)
    return Walk(matches, unknown)


_MEMORY = "references/optimization/memory-bound.md"
_COMPUTE = "references/optimization/compute-bound.md"
_OCCUPANCY = "references/isa/registers-and-occupancy.md"
_PIPELINING = "references/optimization/pipelining.md"
_SCHEDULING = "references/optimization/xcd-scheduling.md"
_THREAD_TRACE = "references/toolchain/rocprofv3.md"

_NEAR_BANDWIDTH_PEAK = 65
_LARGE_TRAFFIC_MIB = 64
# About half the rate at which an MI300X's vector units would take as long as its memory.
_STREAMS = Condition("valu_per_kib", "<", 60)

_ANY_KERNEL = (
    Leaf(
        "communication",
        (Condition("collective", "=", 1),),
        "Communication between GPUs. Its time includes waiting for the slowest rank",
        "Compare the ranks' traces to find a late one, then overlap or shrink the transfers. "
        "It leaves CUs free on purpose, so do not tune it as a kernel.",
        "references/libraries/rccl.md",
        optional=True,
        is_final=True,
    ),
    Leaf(
        "matrix-roof",
        (Condition("mfma_util", ">=", 70),),
        "Compute-bound: the matrix cores are nearly always busy",
        "Only less matrix work helps: a narrower type, skipping masked tiles, "
        "or on gfx950 the double-K shapes.",
        _COMPUTE,
    ),
    Leaf(
        "bandwidth-roof",
        (Condition("bandwidth_util", ">=", _NEAR_BANDWIDTH_PEAK),),
        "Memory-bound, near the bandwidth that a copy reaches",
        "Move fewer bytes. If the traffic exceeds the tensors' size, improve the reuse; otherwise fuse with "
        "a neighbour or store a narrower type.",
        _MEMORY,
    ),
    Leaf(
        "launch-bound",
        (Condition("duration_us", "<", 5),),
        "Launch-bound: too short for its code to matter",
        "Fuse it with a neighbour, batch the calls, or replay them from a HIP graph.",
        _MEMORY,
    ),
    Leaf(
        "small-grid",
        (Condition("workgroups_per_cu", "<", 0.6),),
        "Too few workgroups: many CUs get no work",
        "Use smaller tiles, or split the reduction (split-K, split-KV) until every CU has a workgroup.",
        _SCHEDULING,
    ),
    Leaf(
        "spills",
        (Condition("scratch_bytes", ">", 0),),
        "Scratch memory: spilled registers, or a private array indexed at run time",
        "Shrink the tile or the unrolling, or ask for fewer waves, until inspect_kernel.py shows no scratch.",
        _OCCUPANCY,
    ),
    Leaf(
        "unaligned-lds",
        (Condition("lds_unaligned", ">=", 35), Condition("lds_util", ">=", 20)),
        "Unaligned LDS accesses",
        "Align each access to its own width: pad rows by a multiple of 8 or 16 bytes, not by one element.",
        "references/isa/lds.md",
        optional=True,
    ),
    Leaf(
        "lds-same-address",
        (Condition("lds_same_address", ">=", 35), Condition("lds_util", ">=", 20)),
        "Many lanes update one LDS address, as atomics do",
        "Reduce within the wave first, or give each wave its own copy of the counters.",
        "references/isa/cross-lane.md",
        optional=True,
    ),
    Leaf(
        "bank-conflicts",
        (Condition("lds_conflicts", ">=", 25), Condition("lds_util", ">=", 20)),
        "LDS bank conflicts",
        "Swizzle or pad the LDS layout for this target's bank count and the width of the reads.",
        "references/optimization/bank-conflicts.md",
    ),
    Leaf(
        "lds-bound",
        (Condition("lds_util", ">=", 60),),
        "LDS bandwidth",
        "Reuse each LDS read more: give a wave a larger tile, read 128 bits at a time, keep one operand in "
        "registers.",
        _COMPUTE,
        covered_by=("unaligned-lds", "lds-same-address", "bank-conflicts"),
        unless=("lds_unaligned", "lds_same_address"),
    ),
    Leaf(
        "address-bound",
        (Condition("address_util", ">=", 60), Condition("bytes_per_lane", "<", 8)),
        "Too many narrow or scattered global accesses keep the address unit busy",
        "Load and store 16 contiguous bytes per lane, and stage strided or reused data through LDS.",
        _MEMORY,
        optional=True,
    ),
    Leaf(
        "scalar-bound",
        (Condition("scalar_util", ">=", 60),),
        "Compute-bound on the scalar unit, which a CU's waves share",
        "Unroll the loop, and move uniform address arithmetic and branches out of it.",
        _COMPUTE,
        optional=True,
    ),
)

_MATRIX_KERNEL = (
    Leaf(
        "vector-heavy",
        (Condition("valu_per_mfma", ">=", 6), Condition("valu_util", ">=", 30)),
        "Vector work (softmax, conversions, addressing) keeps the matrix cores waiting",
        "Hoist address and mask arithmetic out of the loop, and overlap the rest with another wave's MFMAs.",
        _COMPUTE,
    ),
    Leaf(
        "poor-reuse",
        (Condition("l2_hits", "<", 60), Condition("bandwidth_util", ">=", 35)),
        "Operands miss L2, so the matrix cores wait for memory",
        "Use larger tiles, and map neighbouring tiles to one XCD. If read_mib is only the operands' size, as "
        "with a small M or K, there is nothing to reuse: judge the kernel by bandwidth.",
        _SCHEDULING,
    ),
    Leaf(
        "exposed-latency",
        (Condition("waiting", ">=", 40),),
        "Loads and barriers are not overlapped with the MFMAs",
        "Prefetch the next tile during this one's MFMAs, wait as late as possible, "
        "or let two waves share a SIMD.",
        _PIPELINING,
    ),
    Leaf(
        "partial-round",
        (Condition("grid_fill", "<", 85),),
        "The last round of workgroups leaves CUs idle",
        "Pick a tile whose count is just under a multiple of the CU count, or use a stream-K schedule.",
        _SCHEDULING,
    ),
    Leaf(
        "matrix-unexplained",
        (),
        "No counter stands out; suspect dependent MFMAs or a short main loop",
        "Alternate between independent accumulators, "
        "then take a thread trace to see which instruction stalls.",
        _THREAD_TRACE,
        last_resort=True,
    ),
)

_VECTOR_KERNEL = (
    Leaf(
        "divergence",
        (Condition("valu_util", ">=", 40), Condition("active_lanes", "<=", 32)),
        "The vector units are busy, but at least half of each wave's lanes are idle",
        "Use workgroups that are a multiple of 64, and keep neighbouring lanes on the same branch.",
        _COMPUTE,
        optional=True,
    ),
    Leaf(
        "vector-roof",
        (Condition("valu_util", ">=", 60),),
        "Compute-bound on the vector units",
        "If this is a matrix product, move it to MFMA. Otherwise cut divisions, "
        "64-bit indices and conversions.",
        _COMPUTE,
    ),
    Leaf(
        "small-stream",
        (_STREAMS, Condition("traffic_mib", "<", _LARGE_TRAFFIC_MIB), Condition("wave_cycles", "<", 50_000)),
        "Memory-bound streaming, as in a copy, with too little data to reach peak bandwidth",
        "Fuse it with a neighbour or give each launch more data. Data this small stays in the Infinity "
        "Cache, so this run says little about HBM.",
        _MEMORY,
    ),
    Leaf(
        "narrow-accesses",
        (_STREAMS, Condition("bytes_per_lane", "<", 12)),
        "Memory-bound, with narrow or repeated accesses",
        "Load and store 16 bytes per lane, and confirm the widths with inspect_kernel.py.",
        _MEMORY,
    ),
    Leaf(
        "low-occupancy",
        (Condition("waves_at_most", "<", 4), Condition("waiting", ">=", 50)),
        "Too few waves to hide memory latency",
        "Cut registers or LDS, whichever inspect_kernel.py names as the limit, or keep more loads in flight.",
        _OCCUPANCY,
    ),
    Leaf(
        "few-resident-waves",
        (Condition("resident_waves", "<", 2), Condition("waiting", ">=", 50)),
        "Few waves were resident to hide memory latency",
        "Launch more workgroups. If there are plenty, see whether inspect_kernel.py names LDS as the limit.",
        _OCCUPANCY,
        last_resort=True,
    ),
    Leaf(
        "memory-latency",
        (Condition("waiting", ">=", 50),),
        "Memory-bound by latency: waves wait while bandwidth is to spare",
        "Issue several independent loads before the first use; look for strided access, "
        "atomics and barriers.",
        _MEMORY,
        last_resort=True,
    ),
    Leaf(
        "vector-unexplained",
        (),
        "No counter stands out; suspect divergence, scalar work or a long dependency chain",
        "Take a thread trace or PC samples to see which instruction stalls.",
        _THREAD_TRACE,
        last_resort=True,
    ),
)

BRANCHES = (
    Branch("Any kernel", (), _ANY_KERNEL),
    Branch("A kernel that uses the matrix cores", (Condition("mfma_util", ">", 0),), _MATRIX_KERNEL),
    Branch("A kernel that does not", (Condition("mfma_util", "=", 0),), _VECTOR_KERNEL),
)
