"""The references' claims that compiling alone cannot check."""

import re
from pathlib import Path

from amdkernel import emulator, hardware


def block(repo, page, containing):
    text = (repo / "references/porting" / page).read_text()
    return next(code for code in re.findall(r"(?s)```\w+[^\n]*\n(.*?)```", text) if containing in code)


def test_what_breaks_on_64_lanes_and_what_does_not(repo, tmp_path):
    (tmp_path / "wave64.h").write_text(block(repo, "wave64.md", "sum_of_32"))
    (tmp_path / "mfma.h").write_text(block(repo, "ptx-to-amdgcn.md", "tile_mfma"))
    # A claim, and its value on 32 and on 64 lanes.
    claims = {
        "32 throughout": (128, 128),
        "shuffles from 16, with warpSize": (128, 64),
        "shuffles from warpSize / 2, with 32": (128, 256),
        "the tail of 32": (128, 128),
        "a broadcast with no width": (1, 0),
        "a broadcast of width 32": (1, 1),
        "__popc of a full ballot": (32, 32),
        "sum_of_32": (32, 32),
        "votes_of_32": (2, 2),
        "sum_of_wave": (32, 64),
        "the tail widened to 64": (None, 128),
        "the tail widened, with a step of 64": (None, 192),
        "right elements of tile_mfma": (None, 128),
    }
    for column, width in enumerate((32, 64)):
        done = emulator.run_program(
            [Path(__file__).with_name("claims.hip")],
            wave_size=width,
            include_dirs=[tmp_path],
            defines=[f"LANES={width}"],
        )
        expected = {name: values[column] for name, values in claims.items() if values[column] is not None}
        assert dict(zip(expected, map(float, done.stdout.split()), strict=True)) == expected


def test_the_capacity_table_follows_from_its_formula_and_the_data_file(repo):
    scope = {}
    exec(block(repo, "single-gpu.md", "tokens_that_fit"), scope)
    page = (repo / "references/porting/single-gpu.md").read_text()
    for name in ("MI300X", "MI325X", "MI350X", "MI355X"):
        memory = hardware.PRODUCTS[name].memory_gib
        wide, narrow = (scope["tokens_that_fit"](memory, 70e9, size, 80, 8, 128) // 1000 for size in (2, 1))
        assert f"| {name} | {memory} | {wide} | {narrow} |" in page
    assert f"takes {140_000 / hardware.PRODUCTS['MI300X'].bandwidth_gb_s:.0f} ms" in page
