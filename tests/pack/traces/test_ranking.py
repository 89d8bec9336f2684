"""What triage_profile.py says of a PyTorch trace, and how it refuses a bad one."""

import json
import random

import pytest

from amdkernel.cli import CouldNotRunError
from amdkernel.traces import origins, ranking, report, stream
from traces.made_up import ELEMENTWISE, GEMM, Trace, small_model, tensor

SCRIPT = "scripts/triage_profile.py"


def summary(trace, tmp_path, **options):
    return ranking.load(trace.write(tmp_path / "trace.json"), **options).summary(10)


@pytest.mark.parametrize("name", ["trace.json", "rank0.pt.trace.json.gz", "no extension"])
def test_operators_are_ranked_with_shapes_origins_and_idle_time(run_script, tmp_path, name):
    result = json.loads(run_script(SCRIPT, small_model().write(tmp_path / name), "--json").stdout)
    assert (result["timeline"]["total_ms"], result["timeline"]["idle_ms"]) == pytest.approx((2.0, 0.2))
    assert [
        (each["name"], each["calls"], each["time_ms"], each["origin"]) for each in result["operators"]
    ] == [
        ("aten::mm", 3, 1.0, "library"),
        ("aten::mul", 2, 0.3, "library"),
        ("mine::norm", 2, 0.25, "user"),
        ("triton_poi_fused_add_0", 2, 0.15, "inductor"),
        ("aten::silu", 2, 0.1, "library"),
    ]
    product = result["operators"][0]
    assert (product["best_speedup"], product["best_speedup_if_never_idle"]) == pytest.approx((2, 2.25))
    assert [(shape["sizes"][0], shape["calls"]) for shape in product["shapes"]] == [
        ([8192, 4096], 2),
        ([8, 4096], 1),
    ]
    assert (product["shapes"][0]["strides"][1], product["shapes"][0]["dtypes"]) == (
        [1, 4096],
        ["bfloat16"] * 2,
    )


def test_a_chain_and_a_library_at_the_roofline_are_pointed_out(tmp_path):
    result = summary(small_model(), tmp_path)
    (chain,) = result.chains
    assert (chain.operators, chain.modules, chain.occurrences) == (["aten::silu", "aten::mul"], ["MLP"], 2)
    assert chain.fused_speedup == pytest.approx(2 / 1.9)
    assert "Already at the roofline" in report.prospects(result.operators[0])
    assert "Already" not in report.prospects(result.operators[1])


def test_kernels_that_overlap_count_once_in_the_timeline(tmp_path):
    trace = (
        Trace().call("aten::mm", [], GEMM, 100).call("c10d::allreduce_", [], "ncclDevKernel", 100, gap=-40)
    )
    timeline = summary(trace, tmp_path).timeline
    assert (timeline.busy_ms, timeline.exposed_communication_ms) == pytest.approx((0.16, 0.06))


def test_a_replayed_graph_gets_its_operators_from_the_capture(tmp_path):
    served = Trace().replay([(GEMM, 30), (GEMM, 10)]).replay([(GEMM, 30), (GEMM, 10)])
    assert "--capture" in " ".join(summary(served, tmp_path).notes)
    capture = Trace().call("aten::mm", [tensor(4, 8), tensor(8, 2)], GEMM, 0)
    capture.call("aten::bmm", [tensor(1, 4, 8), tensor(1, 8, 2)], GEMM, 0)
    capture.write(tmp_path / "capture_traces/graph.json.gz")
    found = [(each.name, each.calls, each.time_ms) for each in summary(served, tmp_path).operators]
    assert found == [("aten::mm", 2, 0.06), ("aten::bmm", 2, 0.02)]


@pytest.mark.parametrize(
    ("kernel", "operator", "expected"),
    [
        ("triton_red_fused_mean_2", "aten::mean", ("inductor", "")),
        ("_ZN5aiter18add_rmsnorm_kernelE", "", ("library", "AITER")),
        ("_fwd_kernel", "sglang::attention", ("library", "SGLang")),
        ("_fwd_kernel", "", ("user", "")),
        (ELEMENTWISE, "mine::wrapper", ("library", "PyTorch")),
    ],
)
def test_who_wrote_a_kernel(kernel, operator, expected):
    assert origins.classify(kernel, (operator,)) == expected


def test_the_stream_agrees_with_json_wherever_its_chunks_end(tmp_path, monkeypatch):
    events = [
        {"name": 'a "]}, \\ é', "ts": 1.5e-3},
        12345.678,
        [],
        None,
        {"args": {"Input Dims": [[8, 2], []]}},
    ]
    for chunk in range(1, 40):
        monkeypatch.setattr(stream, "_CHUNK", chunk)
        text = json.dumps({"before": 1e22, "traceEvents": events, "after": {}}, indent=chunk % 2 or None)
        (tmp_path / "t").write_text(text, encoding="utf-8-sig", newline="\r\n")
        assert [value for _, value in stream.items(tmp_path / "t")] == [1e22, *events, {}]


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
def test_a_trace_that_is_cut_anywhere_is_called_truncated(run_script, tmp_path, name):
    whole = small_model().write(tmp_path / name).read_bytes()
    for length in random.Random(0).sample(range(20, len(whole) - 8), 150):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(CouldNotRunError, match="is truncated"):
            ranking.load(tmp_path / name)
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    result = run_script(SCRIPT, name)
    assert (result.returncode, "is truncated" in result.stderr) == (2, True), result.stderr


def test_events_with_wrong_fields_never_crash_the_reader(tmp_path):
    rng, junk = random.Random(0), [None, "x", -1, [], [["y"]], {}, 1e308, [[[1], [2]]]]
    for _ in range(300):
        trace = small_model()
        trace.device = dict(trace.device)
        for record in rng.choices(
            [trace.device, *trace.events, *(event["args"] for event in trace.events)], k=6
        ):
            if record:
                record[rng.choice(list(record))] = rng.choice(junk)
        assert "aten::" in report.render(summary(trace, tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"traceEvents": []}', "holds no PyTorch operator"),
        ('{"traceEvents": [{"ph": oops, "name": "and more text after it"}]}', "is damaged"),
    ],
)
def test_an_unusable_trace_is_explained(run_script, tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    result = run_script(SCRIPT, "t.json")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_what_a_trace_lacks_is_said(tmp_path):
    notes = " ".join(summary(Trace({"name": "Some GPU"}).call("aten::mm", [], GEMM, 5), tmp_path).notes)
    assert "record_shapes=True" in notes
    assert "No roofline is known for Some GPU" in notes
