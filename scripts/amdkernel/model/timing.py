"""Time whole steps of two versions of a model by the wall clock, which counts the host's work too."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from amdkernel.harness import summarise
from amdkernel.harness.clock import Sample
from amdkernel.harness.results import Speedup
from amdkernel.model.record import Race

_BLOCK_SECONDS, _MOST_STEPS = 0.1, 20


@dataclass(frozen=True)
class Version:
    name: str
    active: Callable[[], AbstractContextManager[Any]]  # inside, the model is this version


def race(step: Callable[[], Any], baseline: Version, candidate: Version) -> Race:
    """They take turns in the order ABBA, so that drift in clocks and temperature cancels."""
    theirs: list[list[Sample]] = []
    ours: list[list[Sample]] = []
    for block in range(summarise.BLOCKS):
        turns = [(baseline, theirs), (candidate, ours)]
        for version, blocks in reversed(turns) if block % 2 else turns:
            with version.active():
                blocks.append(_block(step))
    medians = (statistics.median(sample.ms for block in side for sample in block) for side in (theirs, ours))
    return Race(baseline.name, candidate.name, next(medians), next(medians), summarise.speedup(ours, theirs))


def chained(first: Race, second: Race) -> Race:
    """The second's candidate against the first's baseline, when the two races share their middle version."""
    value = first.speedup.value * second.speedup.value
    margin = math.exp(
        math.hypot(*(math.log(each.speedup.high / each.speedup.value) for each in (first, second)))
    )
    speedup = Speedup(value, value / margin, value * margin)
    return Race(first.baseline, second.candidate, first.baseline_ms, second.candidate_ms, speedup)


def _block(step: Callable[[], Any]) -> list[Sample]:
    step()  # the first after a swap pays for caches and the allocator
    samples: list[Sample] = []
    deadline = time.perf_counter() + _BLOCK_SECONDS
    while not samples or (time.perf_counter() < deadline and len(samples) < _MOST_STEPS):
        start = time.perf_counter()
        step()
        ms = (time.perf_counter() - start) * 1e3
        samples.append(Sample(ms, ms, 0.0))
    return samples
