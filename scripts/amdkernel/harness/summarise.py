"""From blocks of timed runs to medians, spreads and a speed-up with its uncertainty."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from amdkernel.harness.clock import Sample
from amdkernel.harness.results import ShapeTiming, Speedup, Throughput, Times

BLOCKS = 16
_STUDENT_95 = 2.131  # two-sided, for BLOCKS - 1 degrees of freedom
_IDLE_SYNC_MS = 0.04  # the most that synchronising an idle device is taken to cost
_SHORTEST_MS = 1e-6

Blocks = Sequence[Sequence[Sample]]


def times(blocks: Blocks) -> Times:
    samples = [sample for block in blocks for sample in block]
    deciles = statistics.quantiles([sample.ms for sample in samples], n=10, method="inclusive")
    host = statistics.median(sample.host_ms for sample in samples)
    return Times(_median_ms(samples), deciles[0], deciles[-1], host, len(samples))


def speedup(kernel: Blocks, baseline: Blocks) -> Speedup:
    return weighted_speedup([kernel], [baseline], [1])


def weighted_speedup(
    kernel: Sequence[Blocks], baseline: Sequence[Blocks], weights: Sequence[float]
) -> Speedup:
    """Of the weighted total over several shapes.

    Blocks that ran side by side are paired, so that drift in clocks and temperature cancels.
    """

    def totals(shapes: Sequence[Blocks]) -> list[float]:
        return [
            _weighted_mean(list(map(_median_ms, blocks)), weights) for blocks in zip(*shapes, strict=True)
        ]

    logs = [math.log(b / k) for k, b in zip(totals(kernel), totals(baseline), strict=True)]
    centre, margin = statistics.fmean(logs), _STUDENT_95 * statistics.stdev(logs) / math.sqrt(len(logs))
    return Speedup(math.exp(centre), math.exp(centre - margin), math.exp(centre + margin))


def weighted_times(each: Sequence[Times], weights: Sequence[float]) -> Times:
    """Those of an average call."""
    columns = zip(*((one.median_ms, one.p10_ms, one.p90_ms, one.host_ms) for one in each), strict=True)
    median, p10, p90, host = (_weighted_mean(column, weights) for column in columns)
    return Times(median, p10, p90, host, sum(one.runs for one in each))


def weighted_throughput(shapes: Sequence[ShapeTiming]) -> Throughput:
    """Each shape counts by the time that it takes. The bound is that of the one that takes most."""
    spent = [one.weight * one.kernel.median_ms for one in shapes]
    rates = [one.throughput for one in shapes]

    def mean(values: Sequence[float | None]) -> float | None:
        return _weighted_mean([value or 0 for value in values], spent) if all(values) else None

    share = mean([one.roofline_share for one in rates])
    main = rates[spent.index(max(spent))]
    bound, ceiling = (main.bound, main.ceiling) if share else (None, None)
    return Throughput(
        mean([one.gb_s for one in rates]) or 0, mean([one.tflops for one in rates]), share, bound, ceiling
    )


def escaped_ms(blocks: Blocks, control: Blocks) -> float:
    """How long work went on outside the current stream after the clock had stopped, or 0."""
    own, idle = (
        statistics.median(s.overhang_ms for block in side for s in block) for side in (blocks, control)
    )
    return own if own > min(idle, _IDLE_SYNC_MS) + _IDLE_SYNC_MS else 0.0


def _weighted_mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return sum(value * (weight / sum(weights)) for value, weight in zip(values, weights, strict=True))


def _median_ms(samples: Sequence[Sample]) -> float:
    return max(statistics.median(sample.ms for sample in samples), _SHORTEST_MS)
