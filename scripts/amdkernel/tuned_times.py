"""AITER's tuning tables: the time of the fastest kernel that AMD found for a shape on a card."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.hardware import Product
from amdkernel.text import read_text

CHECKOUT = Path(".skillpack", "vendor", "aiter")
TABLES = Path("aiter", "configs")
# The first is the one that varies between calls of a layer.
SIZE_COLUMNS = {"gemm": ("M", "N", "K"), "moe": ("token", "model_dim", "inter_dim", "expert", "topk")}
# Older rows give only the CU count. AITER reads them as these targets.
_TARGET_BY_CUS = {"80": "gfx942", "304": "gfx942", "256": "gfx950"}
# A GEMM table's name says how its operands are scaled. The first match counts.
_GEMM_FORMATS = {"a4w4": "mxfp4", "a8w8_blockscale": "fp8-block", "a8w8": "fp8-row", "bf16": "bf16"}
_MOE_SCALES = {"No": "", "per_Tensor": "-tensor", "per_Token": "-row", "per_1x128": "-block", "per_1x32": ""}
_TYPES = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "float8_e4m3fn": "fp8"}
_TYPES |= {"float8_e4m3fnuz": "fp8", "float4_e2m1fn_x2": "mxfp4"}


@dataclass(frozen=True)
class TunedTime:
    shape: tuple[int, ...]
    format: str
    variant: str  # what else sets the operation apart, such as shuffled weights
    microseconds: float
    tflops: float
    kernel: str
    table: str
    line: int


def find_checkout(given: Path | None) -> Path:
    """The given folder, or else the vendored one of the project that holds the working folder."""
    here = Path.cwd()
    for folder in [given] if given else [parent / CHECKOUT for parent in (here, *here.parents)]:
        if (folder / TABLES).is_dir():
            return folder
    raise CouldNotRunError(
        f"found no {(given or CHECKOUT) / TABLES}. Run `skillpack vendor fetch aiter` in the project, "
        "or name a checkout of ROCm/aiter with --aiter."
    )


def commit_of(checkout: Path) -> str | None:
    """A vendored checkout is detached, so its HEAD holds the commit."""
    head = checkout / ".git" / "HEAD"
    text = read_text(head).strip() if head.is_file() else ""
    return text if text.isalnum() else None


def times_of_layer(checkout: Path, operator: str, shape: tuple[int, ...], gpu: Product) -> list[TunedTime]:
    """Every timed row for this card that has the shape's sizes, but for the first."""
    tables = [path for path in sorted((checkout / TABLES).rglob("*tuned*.csv")) if "untuned" not in path.name]
    if not tables:
        raise CouldNotRunError(
            f"{checkout / TABLES} holds no tuned tables; run `skillpack vendor fetch aiter`"
        )
    return [time for path in tables for time in _read(path, checkout, operator, shape[1:], gpu)]


def closest(times: list[TunedTime], rows: int) -> list[TunedTime]:
    """For each kind of operation, its fastest time at `rows`, or else at the nearest count on each side."""
    kinds: dict[tuple[str, str], list[TunedTime]] = {}
    for time in sorted(times, key=lambda time: (abs(time.shape[0] - rows), time.microseconds)):
        kinds.setdefault((time.format, time.variant), []).append(time)
    chosen = []
    for _, found in sorted(kinds.items()):
        below = [time for time in found if time.shape[0] <= rows][:1]
        above = [time for time in found if time.shape[0] >= rows][:1]
        chosen += below if below == above else below + above
    return chosen


def _read(
    path: Path, checkout: Path, operator: str, layer: tuple[int, ...], gpu: Product
) -> Iterator[TunedTime]:
    rows_column, *layer_columns = SIZE_COLUMNS[operator]
    wanted = [gpu.target.name, str(gpu.compute_units), *map(str, layer)]
    reader = csv.DictReader(io.StringIO(read_text(path)), restval="", skipinitialspace=True)
    if (
        not {"cu_num", "us", *SIZE_COLUMNS[operator]} <= set(reader.fieldnames or ())
        or "batched" in path.name
    ):
        return
    for row in reader:
        target = row.get("gfx") or _TARGET_BY_CUS.get(row["cu_num"])
        if [target, row["cu_num"], *(row[column] for column in layer_columns)] != wanted:
            continue
        try:
            shape, microseconds = (int(row[rows_column]), *layer), float(row["us"] or 0)
        except ValueError as error:
            raise CouldNotRunError(f"cannot read {path}, line {reader.line_num}: {error}") from None
        if not 0 < microseconds < math.inf:  # a choice of kernel that was never timed
            continue
        kind = _gemm_kind(path.name, row) if operator == "gemm" else _moe_kind(row)
        kernel = " + ".join(filter(None, map(row.get, ("kernelName", "kernelName1", "kernelName2"))))
        tflops = round(_flops(shape, row) / microseconds / 1e6, 1)
        table = path.relative_to(checkout).as_posix()
        yield TunedTime(
            shape, *kind, microseconds, tflops, kernel or row.get("libtype", ""), table, reader.line_num
        )


def _gemm_kind(table: str, row: Mapping[str, str]) -> tuple[str, str]:
    name = next((name for word, name in _GEMM_FORMATS.items() if word in table), "unknown")
    facts = {
        "shuffled weights": "bpreshuffle" in table or name == "mxfp4" or row.get("bpreshuffle") == "True",
        "bias": row.get("bias") == "True",
        "fp32 output": row.get("outdtype") == "torch.float32",
    }
    name = "int8-row" if row.get("q_dtype_w") == "torch.int8" else name
    return name, ", ".join(fact for fact, holds in facts.items() if holds)


def _moe_kind(row: Mapping[str, str]) -> tuple[str, str]:
    scaling, activation, *types = (
        row.get(column, "").rpartition(".")[2] for column in ("q_type", "act_type", "q_dtype_w", "q_dtype_a")
    )
    weights, inputs = (_TYPES.get(name, name) for name in types)
    if scaling == "per_1x32":
        weights, inputs = (name.replace("fp8", "mxfp8") for name in (weights, inputs))
    facts = [activation.lower(), f"{inputs} activations"]
    facts += ["gates applied first"] * (row.get("doweight_stage1") == "1")
    return weights + _MOE_SCALES.get(scaling, f"-{scaling}"), ", ".join(facts)


def _flops(shape: tuple[int, ...], row: Mapping[str, str]) -> int:
    if len(shape) == len(SIZE_COLUMNS["gemm"]):
        return 2 * math.prod(shape)
    tokens, hidden, inner, _, top_k = shape
    products = 2 if row.get("use_g1u1") == "0" else 3  # up and down, and a gate
    return 2 * products * tokens * top_k * hidden * inner
