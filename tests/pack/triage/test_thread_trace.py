"""Thread traces, made up in the two forms that rocprofv3 writes."""

import json

import pytest

from amdkernel.triage.analysis import triage
from triage import made_up

# Instruction, source, hits, latency, stall, idle.
CODE = [
    ("; _Z4idlev", "idle()", 0, 0, 0, 0),
    ("s_endpgm", "", 0, 0, 0, 0),
    ("; _Z4gemmv", "gemm()", 0, 0, 0, 0),
    ("global_load_dwordx4 v[0:3], v[4:5], off", "k.hip:7", 8, 132, 100, 0),
    ("s_waitcnt vmcnt(0) lgkmcnt(0)", "k.hip:9", 8, 600, 600, 0),
    ("v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]", "k.hip:9", 8, 132, 100, 0),
    ("s_barrier", "k.hip:12", 8, 200, 200, 936),
]


def as_json(folder, code=CODE):
    rows = [[text, 0, at, source, 2, 4 * at, *figures] for at, (text, source, *figures) in enumerate(code)]
    (folder / "ui_output").mkdir()
    (folder / "ui_output/code.json").write_text(json.dumps({"code": rows, "version": "3.0.0"}))
    (folder / "ui_output/occupancy.json").write_text("{}")


def as_csv(folder, code=CODE):
    rows = [[2, 4 * at, text, *figures, source] for at, (text, source, *figures) in enumerate(code)]
    header = "CodeObj,Vaddr,Instruction,Hitcount,Latency,Stall,Idle,Source"
    made_up.write_table(folder / "stats_ui_output.csv", header, rows)


@pytest.mark.parametrize("forms", [[as_json], [as_csv], [as_json, as_csv]])
def test_stalls_by_kind_instruction_and_line(tmp_path, repo, forms):
    for form in forms:
        form(tmp_path)
    (trace,) = triage([tmp_path]).thread_traces
    assert (trace.kernel, trace.cycles, trace.stalled_percent, trace.notes) == ("gemm()", 2000, 50, [])
    kinds = {stall.id: stall.percent for stall in trace.stalls}
    assert kinds == {"global-wait": 60, "barrier": 20, "global-issue": 10, "matrix": 10}
    assert all((repo / stall.reference).is_file() for stall in trace.stalls)
    assert (trace.instructions[0].address, trace.instructions[0].percent) == (16, 60)
    assert [(line.source, line.percent) for line in trace.source_lines][:2] == [
        ("k.hip:9", 70),
        ("k.hip:12", 20),
    ]


def test_the_script_says_how_to_get_source_lines(run_script, tmp_path):
    as_csv(tmp_path, [(text, "", *figures) for text, _, *figures in CODE])
    output = run_script("scripts/triage_profile.py", tmp_path).stdout
    assert "60.0%  0x10  s_waitcnt vmcnt(0) lgkmcnt(0)" in output
    assert "-gline-tables-only" in output
