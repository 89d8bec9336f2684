"""Each leaf is reached from raw counters, and the references say what the script does."""

import re
from dataclasses import replace

import pytest

from amdkernel.triage.analysis import triage
from amdkernel.triage.collect import BLOCK_LIMITS
from amdkernel.triage.metrics import COUNTERS
from amdkernel.triage.tree import BRANCHES
from triage import generated_tables
from triage.made_up import COPY, GEMM, STREAM, rocprofv3

LEAVES = {leaf.id: leaf for branch in BRANCHES for leaf in branch.leaves}
STORIES = {
    "communication": replace(STREAM, name="ncclDevKernel_Generic_1(Args)", workgroups=64, scratch=8),
    "matrix-roof": replace(GEMM, mfma=0.85),
    "bandwidth-roof": replace(STREAM, mib=3800),
    "launch-bound": replace(STREAM, us=2, mib=0.1),
    "small-grid": replace(GEMM, workgroups=64),
    "spills": replace(GEMM, scratch=192),
    "bank-conflicts": replace(GEMM, lds_busy=0.7, conflicts=0.5),
    "unaligned-lds": replace(GEMM, lds_busy=0.68, unaligned=15 / 18),
    "lds-same-address": replace(STREAM, lds_busy=0.7, same_address=0.8),
    "address-bound": replace(GEMM, address=0.8, bytes_per_lane=2, waiting=0.6),
    "scalar-bound": replace(STREAM, scalar=0.9),
    "divergence": replace(STREAM, valu=0.9, valu_per_kib=400, lanes=8),
    "few-resident-waves": replace(STREAM, workgroups=608),
    "lds-bound": replace(GEMM, lds_busy=0.7),
    "vector-heavy": replace(GEMM, valu=0.6, valu_per_mfma=9),
    "poor-reuse": replace(GEMM, l2_hits=0.3, mib=2500),
    "exposed-latency": replace(GEMM, waiting=0.6),
    "partial-round": replace(GEMM, workgroups=320),
    "matrix-unexplained": GEMM,
    "vector-roof": replace(STREAM, valu=0.9, valu_per_kib=400),
    "small-stream": COPY,
    "narrow-accesses": replace(STREAM, bytes_per_lane=2),
    "low-occupancy": replace(STREAM, vgprs=200),
    "memory-latency": STREAM,
    "vector-unexplained": replace(STREAM, waiting=0.1),
}


def diagnose(folder, story, counters=None):
    return triage([rocprofv3(folder, story, counters)]).kernels[0]


@pytest.mark.parametrize("leaf", LEAVES)
def test_each_leaf_is_reached_and_its_reference_exists(tmp_path, repo, leaf):
    kernel = diagnose(tmp_path, STORIES[leaf])
    assert (kernel.verdict.id, kernel.provisional, kernel.missing) == (leaf, False, [])
    assert (repo / kernel.verdict.reference).is_file()


def test_metrics_from_round_counts(tmp_path):
    """Worked out apart from `Story`: 1,000 cycles on each of 8 XCDs, and 304 CUs of 4 SIMDs."""
    counters = {
        "GRBM_GUI_ACTIVE": 8000,
        "SQ_VALU_MFMA_BUSY_CYCLES": 364_800,
        "SQ_ACTIVE_INST_VALU": 152_000,
        "TCC_EA0_RDREQ_sum": 57_344,
        "TCC_EA0_RDREQ_32B_sum": 32_768,
        "TCC_BUBBLE_sum": 8192,
        "TCC_EA0_WRREQ_sum": 49_152,
        "TCC_EA0_WRREQ_64B_sum": 16_384,
    }
    expected = {"mfma_util": 30, "valu_util": 50, "read_mib": 3, "write_mib": 2, "bandwidth_gb_s": 5.24288}
    metrics = diagnose(tmp_path, GEMM, counters).metrics
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_later_matches_are_listed_but_last_resorts_are_not(tmp_path):
    kernel = diagnose(tmp_path, replace(GEMM, scratch=64, waiting=0.6, workgroups=320))
    assert [each.id for each in [kernel.verdict, *kernel.also]] == [
        "spills",
        "exposed-latency",
        "partial-round",
    ]


def test_lds_bandwidth_is_not_certain_while_the_stall_counters_are_missing(tmp_path):
    story = STORIES["unaligned-lds"]
    assert diagnose(tmp_path / "all", story).also == []
    counters = {name: value for name, value in story.counters().items() if "UNALIGNED" not in name}
    kernel = diagnose(tmp_path / "some", story, counters)
    assert (kernel.verdict.id, kernel.provisional) == ("lds-bound", True)
    assert kernel.missing == ["SQ_LDS_UNALIGNED_STALL"]


def test_the_profilers_own_mfma_figure_gives_no_cause(tmp_path):
    kernel = diagnose(tmp_path, GEMM, {"MfmaUtil": 30})
    assert (kernel.metrics["mfma_util"], kernel.verdict) == (30, None)
    assert "SQ_WAIT_ANY" in kernel.missing
    assert "overstate" in kernel.notes[0]


def test_counters_that_are_all_zero_give_no_verdict(tmp_path):
    kernel = diagnose(tmp_path, GEMM, dict.fromkeys(GEMM.counters(), 0))
    assert kernel.verdict is None
    assert "counting failed" in kernel.notes[0]


def test_cycles_that_outlast_the_kernel_are_flagged(tmp_path):
    counters = COPY.counters()
    assert diagnose(tmp_path / "true", COPY).notes == []
    counters["GRBM_GUI_ACTIVE"] *= 2
    assert "2.0 times" in diagnose(tmp_path / "padded", COPY, counters).notes[0]


def test_the_reference_holds_the_scripts_tree():
    page = generated_tables.PAGE.read_text(encoding="utf-8")
    assert all(f"| `{leaf}` |" in page for leaf in LEAVES)
    assert generated_tables.refreshed(page) == page, generated_tables.__doc__
    spoiled = page.replace("`mfma_util` >= 70%", "`mfma_util` >= 80%")
    assert generated_tables.refreshed(spoiled) != spoiled


def test_the_counter_reference_names_each_counter_and_limit(repo):
    page = (repo / "references/toolchain/counters.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`(\w+)`", page)) >= COUNTERS
    for block, limit in BLOCK_LIMITS.items():
        assert re.search(rf"^\| {block} \|.*\| {limit} \|$", page, re.MULTILINE)


def test_the_references_recipe_collects_all_that_the_tree_needs(tmp_path):
    passes = [
        names.split() for names in re.findall(r"--pmc ([\w ]+)", generated_tables.PAGE.read_text("utf-8"))
    ]
    assert all(
        sum(name.startswith(f"{block}_") for name in names) <= limit
        for names in passes
        for block, limit in BLOCK_LIMITS.items()
    )
    for leaf, story in STORIES.items():
        counters = {name: story.counters()[name] for names in passes for name in names}
        assert diagnose(tmp_path / leaf, story, counters).verdict.id == leaf
