"""Hardware figures in the references are those of hardware.json, and its peaks are AMD's."""

import math
import re

import pytest

from amdkernel.hardware import PRODUCTS, SOURCES, TARGETS
from hardware.pages import hold, number, table, tables

OF_TARGET = {
    "Target": lambda t: t.name,
    "Architecture": lambda t: t.architecture,
    "Lanes in a wave": lambda t: t.wave_size,
    "SIMDs per CU": lambda t: t.simds_per_cu,
    "Most waves per SIMD": lambda t: t.max_waves_per_simd,
    "Most waves per CU": lambda t: t.max_waves_per_simd * t.simds_per_cu,
    "Vector registers per lane of a SIMD": lambda t: t.registers_per_lane,
    "Vector registers per CU, KiB": lambda t: t.registers_per_lane * t.wave_size * t.simds_per_cu * 4 // 1024,
    "L1 per CU, KiB": lambda t: t.l1_kib,
    "LDS per CU, KiB": lambda t: t.lds_kib,
    "LDS allocation block, bytes": lambda t: t.lds_granule_bytes,
    "LDS banks": lambda t: t.lds_banks,
    "LDS read peak, bytes per clock": lambda t: 4 * t.lds_banks,
    "FP8 encoding": lambda t: t.fp8.upper() if t.fp8 else "none",
    "Most LDS for a workgroup, KiB": lambda t: t.lds_kib,
    "Matrix instructions": lambda t: t.matrix_instructions.upper(),
    r"Matrix (\w+) FLOPs per CU per clock": lambda t, dtype: t.matrix_flops_per_cu_clock[dtype],
    r"Vector (\w+) FLOPs per CU per clock": lambda t, dtype: t.vector_flops_per_cu_clock[dtype],
}
OF_PRODUCT = {
    "CUs": lambda p: p.compute_units,
    "XCDs": lambda p: p.xcds,
    "CUs per XCD": lambda p: p.compute_units // p.xcds,
    "Boost clock, MHz": lambda p: p.clock_mhz,
    "HBM, GB": lambda p: p.memory_gib,
    "(?:HBM|Memory) peak, GB/s": lambda p: p.bandwidth_gb_s,
    "HBM bytes per CU per microsecond": lambda p: round(p.bandwidth_gb_s * 1000 / p.compute_units),
    "HBM bytes per CU per clock": lambda p: p.bandwidth_gb_s * 1000 / p.compute_units / p.clock_mhz,
    "L2 per XCD, MiB": lambda p: p.l2_mib // p.xcds,
    "Infinity Cache, MiB": lambda p: p.infinity_cache_mib,
    "PCI device id": lambda p: p.pci_ids[0],
    r"Dense (\w+) peak, TFLOPS": lambda p, dtype: p.peak_tflops(dtype) or "none",
    r"(\w+) FLOPs per HBM byte at the peaks": lambda p, d: round(p.peak_tflops(d) * 1000 / p.bandwidth_gb_s),
}


def figure(label, name):
    product = PRODUCTS.get(name)
    subjects = (
        [(OF_PRODUCT, product), (OF_TARGET, product.target)] if product else [(OF_TARGET, TARGETS[name])]
    )
    for rules, subject in subjects:
        for pattern, rule in rules.items():
            if match := re.fullmatch(pattern, label):
                value = rule(subject, *match.groups())
                return format(value, {int: ",", float: ",.1f", str: ""}[type(value)])
    raise LookupError(f"no rule gives {label!r} for {name}: add one, or correct the row's label")


FIGURES = [one for one in tables("Figure") if (PRODUCTS.keys() | TARGETS.keys()) & set(one.titles)]


@pytest.mark.parametrize("figures", FIGURES, ids=lambda one: one.page)
def test_figures(figures):
    names = [title for title in figures.titles[1:] if title != "NVIDIA"]
    hold(figures, lambda row: {name: figure(row[0], name) for name in names})


def test_each_card_has_a_table_of_figures():
    pages = {one.page for one in FIGURES}
    assert pages >= {f"hardware/{name}" for name in ("mi300x", "mi325x", "mi350x", "mi355x", "comparison")}


def test_a_row_with_no_rule_is_refused():
    with pytest.raises(LookupError, match="no rule"):
        figure("L3, MiB", "MI300X")


@pytest.mark.parametrize(
    ("name", "dtype", "in_white_paper"),
    [
        ("MI300X", "fp64", 163.4),
        ("MI300X", "tf32", 653.7),
        ("MI300X", "bf16", 1307.4),
        ("MI325X", "fp8", 2614.9),
        ("MI300A", "fp16", 980.6),
        ("MI350X", "fp64", 72.1),
        ("MI350X", "fp32", 144.2),
        ("MI355X", "fp64", 78.6),
        ("MI355X", "fp32", 157.3),
    ],
)
def test_derived_peaks_are_the_published_ones(name, dtype, in_white_paper):
    assert round(PRODUCTS[name].peak_tflops(dtype), 1) == in_white_paper


def test_every_figure_has_a_source_and_every_source_a_figure():
    cited = {key for one in (*TARGETS.values(), *PRODUCTS.values()) for key in one.sources.values()}
    assert cited == set(SOURCES)


@pytest.mark.parametrize("name", ["MI300X", "MI325X"])
def test_shares_of_the_peak(name):
    hold(
        table(f"hardware/{name.lower()}", "GEMM type"),
        lambda row: {"Share of peak": f"{number(row[1]) / PRODUCTS[name].peak_tflops(row[0]):.0%}"},
    )


def test_partitions():
    def expected(row):
        cards = [PRODUCTS["MI300X"], PRODUCTS["MI355X"]]
        parts = [card.partition(card.compute_units // int(row[1])) for card in cards]
        return {"XCDs each": parts[0].xcds} | {f"CUs on {part.name}": part.compute_units for part in parts}

    hold(table("hardware/memory-and-partitions", "Mode"), expected)


def sides(cell):
    return map(int, cell.split(" x "))


def test_busy_shares():
    def expected(row):
        tiles = math.prod(math.ceil(a / b) for a, b in zip(sides(row[0]), sides(row[1]), strict=True))
        units = {name: PRODUCTS[name].compute_units for name in ("MI300X", "MI355X")}
        shares = {f"Busy on {name}": f"{tiles / (n * math.ceil(tiles / n)):.0%}" for name, n in units.items()}
        return {"Tiles": tiles, **shares}

    hold(table("optimization/xcd-scheduling", "Output"), expected)


def test_lds_budget(arch):
    target = TARGETS[arch]

    def expected(row):
        m, n = sides(row[0])
        reading = 2 * (m + n) / (4 * target.lds_banks)
        multiplying = 2 * m * n / target.matrix_flops_per_cu_clock["bf16"]
        return {
            "Accumulator registers": m * n // target.wave_size,
            "LDS time over MFMA time": f"{reading / multiplying:.0%}",
        }

    hold(table("optimization/compute-bound", "A wave's tile"), expected)


def test_vector_budget(arch):
    target = TARGETS[arch]
    operations_per_clock = target.vector_flops_per_cu_clock["fp32"] // 4  # a packed multiply-add is 4 FLOPs
    per_flop = operations_per_clock / target.matrix_flops_per_cu_clock["bf16"]
    hold(
        table("optimization/compute-bound", "Head size"),
        lambda row: {f"Instructions on {arch}": round(4 * int(row[0]) * per_flop)},
    )
