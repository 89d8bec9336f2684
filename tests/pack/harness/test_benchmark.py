"""The benchmark's refusals through its script, and its arithmetic on made-up times. No test reads a clock."""

import random

import pytest
import torch

from amdkernel import hardware
from amdkernel.harness import clock, roofline, summarise
from amdkernel.harness.clock import Sample
from harness import forked
from harness.samples import SOFTMAX, in_pytorch, softmax_task

HONEST = in_pytorch("lambda x: x.softmax(-1)")
MI300X = {"device": "AMD Instinct MI300X", "compute_units": 304}


def benchmark(folder, kernel, *arguments):
    task = softmax_task() + "def flops(shape): return 5 * shape[0] * shape[1]"
    return forked.run("benchmark_kernel.py", folder, "--json", *arguments, task=task, kernel=kernel)


def blocks(ms, rng, overhang=0.005):
    """Both sides slow down by a third as the run goes on."""
    return [
        [Sample(ms * (1 + block / 48) * rng.gauss(1, 0.02), 0.01, overhang) for _ in range(8)]
        for block in range(summarise.BLOCKS)
    ]


def test_times_against_another_kernel_and_records_the_machine(tmp_path):
    baseline = forked.save(tmp_path, "other", HONEST)
    done = benchmark(tmp_path, HONEST, "--device", "cpu", "--baseline", baseline)
    timing, verification = done.json["timing"], done.json["verification"]
    assert (done.code, timing["baseline_name"]) == (0, "other.py")
    assert timing["speedup"]["low"] < timing["speedup"]["value"] < timing["speedup"]["high"]
    seconds = timing["kernel"]["median_ms"] / 1e3
    assert timing["throughput"]["gb_s"] * 1e9 * seconds == pytest.approx(2 * 512 * 4)
    assert timing["throughput"]["tflops"] * 1e12 * seconds == pytest.approx(5 * 512)
    assert [case["origin"] for case in verification["cases"]].count("timed") == 3
    assert verification["environment"]["versions"]["PyTorch"] == torch.__version__
    assert "say nothing about a GPU" in done.json["notes"][0]


@pytest.mark.parametrize(
    ("kernel", "arguments", "code", "words"),
    [
        (in_pytorch("lambda x: x"), ["--device", "cpu"], 1, "a wrong kernel gets no time"),
        (SOFTMAX, ["--device", "cpu"], 2, "there is no GPU"),
        (HONEST, [], 2, "pass --device cpu"),
    ],
)
def test_gives_no_time(tmp_path, kernel, arguments, code, words):
    done = benchmark(tmp_path, kernel, *arguments)
    assert (done.code, done.json["timing"]) == (code, None)
    assert words in done.json["not_measured"]


def test_a_kernel_that_behaves_only_while_it_is_checked_is_wrong(tmp_path):
    kernel = """
        calls = []
        def run(x):
            calls.append(x.softmax(-1) if len(calls) < 50 else calls[-1])
            return calls[-1]
    """
    done = benchmark(tmp_path, kernel, "--device", "cpu")
    assert (done.code, done.json["timing"]) == (1, None)
    assert "while it was being timed" in done.json["verification"]["reason"]


@pytest.mark.parametrize("baseline", [in_pytorch("lambda x: x"), SOFTMAX], ids=["wrong", "interpreted"])
def test_an_unfit_baseline_is_not_the_kernels_fault(tmp_path, baseline):
    done = benchmark(
        tmp_path, HONEST, "--device", "cpu", "--baseline", forked.save(tmp_path, "other", baseline)
    )
    assert (done.code, done.json["verification"]["verdict"]) == (2, "right")
    assert "is unusable" in done.json["not_measured"]


def test_the_interval_covers_the_true_speedup_19_times_in_20_despite_drift():
    rng = random.Random(0)
    speedups = [summarise.speedup(blocks(1.0, rng), blocks(1.1, rng)) for _ in range(400)]
    assert 368 <= sum(speedup.low <= 1.1 <= speedup.high for speedup in speedups) <= 392
    assert max(speedup.high - speedup.low for speedup in speedups) < 0.03


def test_work_left_on_another_stream_shows():
    rng = random.Random(0)
    honest, escaping = blocks(0.4, rng), blocks(0.002, rng, overhang=0.37)
    assert summarise.escaped_ms(honest, honest) == 0
    assert summarise.escaped_ms(escaping, honest) == summarise.escaped_ms(escaping, escaping) == 0.37


def test_the_flush_is_larger_than_every_products_caches():
    caches = [product.l2_mib + product.infinity_cache_mib for product in hardware.PRODUCTS.values()]
    assert max(caches) << 20 < clock.GPU_FLUSH_BYTES


def test_a_time_that_only_the_infinity_cache_explains_is_refused():
    ceiling = roofline.from_data_sheet(MI300X, torch.bfloat16, tf32=False)
    read = roofline.Work(bytes_moved=212e6, bytes_written=0, flops=None)
    assert ceiling.is_beaten(read, ms=0.0125)  # 17 TB/s
    assert not ceiling.is_beaten(read, ms=0.05)
    assert roofline.throughput(read, 0.05, ceiling).roofline_share == pytest.approx(0.8, abs=0.01)


def test_the_compute_roof_follows_the_dtype_and_the_partition():
    gemm = roofline.Work(bytes_moved=1e8, bytes_written=3e7, flops=1.3074e12)

    def share(dtype, units):
        ceiling = roofline.from_data_sheet({**MI300X, "compute_units": units}, dtype, tf32=False)
        return roofline.throughput(gemm, 10, ceiling).roofline_share

    shares = [share(torch.bfloat16, 304), share(torch.float8_e4m3fnuz, 304), share(torch.bfloat16, 38)]
    assert shares == pytest.approx([0.1, 0.05, 0.8], abs=0.001)
    assert roofline.from_data_sheet(MI300X, torch.bfloat16, tf32=False).is_beaten(gemm, ms=0.5)


def test_the_speedup_is_that_of_the_weighted_total():
    rng = random.Random(0)
    kernel, baseline = [blocks(1.0, rng), blocks(20.0, rng)], [blocks(2.0, rng), blocks(10.0, rng)]
    for weights, expected in (([100, 1], 210 / 120), ([1, 1], 12 / 21)):
        speedup = summarise.weighted_speedup(kernel, baseline, weights)
        assert speedup.value == pytest.approx(expected, rel=0.02)


def test_every_weighted_shape_is_timed_and_checked(tmp_path):
    task = softmax_task() + "BENCH_SHAPES = [((2, 32), 9), ((16, 256), 1)]\nBASELINE_NAME = 'in production'"

    def run(kernel):
        return forked.run("benchmark_kernel.py", tmp_path, "--json", "--device=cpu", task=task, kernel=kernel)

    timing = run(HONEST).json["timing"]
    small, large = timing["shapes"]
    assert (small["case"], small["weight"], timing["baseline_name"]) == (
        "shape (2, 32) in float32",
        9,
        "in production",
    )
    mean = 0.9 * small["kernel"]["median_ms"] + 0.1 * large["kernel"]["median_ms"]
    assert timing["kernel"]["median_ms"] == pytest.approx(mean)
    done = run(in_pytorch("lambda x: x.softmax(-1) * (x.shape[1] < 256)"))
    assert (done.code, "shape (16, 256)" in done.json["verification"]["reason"]) == (1, True)
