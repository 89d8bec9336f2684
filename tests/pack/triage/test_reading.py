"""One kernel reads the same from every tool, format and encoding, and bad files are refused by name."""

import gzip
from dataclasses import replace
from functools import partial

import pytest

from amdkernel.cli import CouldNotRunError
from amdkernel.triage.analysis import triage
from triage import made_up
from triage.made_up import COPY, GEMM, STREAM


def packed_passes(folder, story):
    """The latest rocprof-compute: a compressed file for each pass, and no joined one."""
    for number, counter in enumerate(story.counters().items()):
        plain = folder / f"results_pmc_perf_{number}.csv"
        made_up.row_per_counter(folder, story, plain.name, dict([counter]))
        plain.with_suffix(".csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()
    return folder


def packed_json(folder, story):
    plain = made_up.results_json(folder, story) / "77_results.json"
    plain.with_suffix(".json.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    return folder


MI355X_JSON = partial(made_up.results_json, target="gfx950", product="AMD Instinct MI355X")
FORMS = {
    "rocprofv3": made_up.rocprofv3,
    "columns": made_up.column_per_counter,
    "rows": made_up.row_per_counter,
    "packed": packed_passes,
    "database": made_up.database,
    "json": made_up.results_json,
    "packed-json": packed_json,
    "analysis": made_up.analysis_database,
    "analysis-per-wave": partial(made_up.analysis_database, per="wave"),
    "later-database": partial(made_up.database, counter_view="kernel_pmc_events"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_is_a_copy_in_every_form(tmp_path, form):
    result = triage([FORMS[form](tmp_path, COPY)])
    (kernel,) = result.kernels
    assert (result.gpu.name, result.notes, result.collect) == ("MI300X", [], [])
    assert (kernel.name, kernel.calls, kernel.total_us) == (COPY.name, 3, 21)
    assert kernel.verdict.bottleneck.startswith("Memory-bound streaming, as in a copy")
    assert (kernel.metrics["traffic_mib"], kernel.metrics["bytes_per_lane"]) == (16, 8)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_and_line_endings(tmp_path, encoding):
    before = triage([made_up.rocprofv3(tmp_path, GEMM)])
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert triage([tmp_path]) == before


def test_timestamps_rounded_by_a_spreadsheet_give_no_time(tmp_path):
    result = triage([made_up.column_per_counter(tmp_path, COPY, stamp="{:.5E}".format)])
    (kernel,) = result.kernels
    assert (kernel.total_us, kernel.verdict.id, kernel.provisional) == (None, "small-stream", True)
    assert "spreadsheet" in result.notes[0]
    assert [command.split()[1] for command in result.collect] == ["--kernel-trace"]


def test_kernels_rank_by_total_time_and_sizes_stay_apart(tmp_path):
    stories = [COPY, COPY, replace(COPY, us=10, workgroups=8192), replace(GEMM, us=26)]
    kernels = triage([made_up.kernel_trace(tmp_path, *stories)]).kernels
    assert [(each.name, each.calls, each.percent_of_time) for each in kernels] == [
        (GEMM.name, 3, 52),
        (COPY.name, 6, 28),
        (COPY.name, 3, 20),
    ]


def test_time_comes_from_the_trace_and_not_from_counter_passes(tmp_path):
    made_up.kernel_trace(tmp_path / "trace", replace(GEMM, us=900))
    made_up.rocprofv3(tmp_path / "pass-1", GEMM)
    (kernel,) = triage([tmp_path, tmp_path / "trace"]).kernels
    assert (kernel.calls, kernel.total_us) == (3, 2700)
    assert kernel.metrics["mfma_util"] == pytest.approx(30)


def test_statistics_rank_kernels_and_not_api_calls(tmp_path):
    header = "Name,Calls,TotalDurationNs,AverageNs,Percentage"
    made_up.write_table(
        tmp_path / "7_kernel_stats.csv", header, [["a", 2, 4e4, 2e4, 40], ["b", 30, 6e4, 2e3, 60]]
    )
    made_up.write_table(tmp_path / "7_hip_api_stats.csv", header, [["hipMalloc", 1, 9e9, 9e9, 100]])
    first, second = triage([tmp_path]).kernels
    assert (first.name, first.verdict.id, second.name, second.verdict) == ("b", "launch-bound", "a", None)


def test_the_first_rocprofs_folder(tmp_path):
    header = "Name,Calls,TotalDurationNs,AverageNs,Percentage"
    made_up.write_table(
        tmp_path / "results.stats.csv", header, [["a", 1, 4e4, 4e4, 100], ["Total", 1, 4e4, 0, 0]]
    )
    for name in ("results.hip_stats.csv", "renamed.csv"):
        made_up.write_table(tmp_path / name, header, [["hipMemcpy", 1, 9e9, 9e9, 100]])
    assert [kernel.name for kernel in triage([tmp_path]).kernels] == ["a"]
    header = "Index,KernelName,gpu-id,grd,wgr,scr,BeginNs,EndNs"
    made_up.write_table(tmp_path / "results.csv", header, [[0, "a [clone .kd]", 2, 512, 64, 16, 1000, 9000]])
    (kernel,) = triage([tmp_path]).kernels
    assert (kernel.total_us, kernel.grid_size, kernel.verdict.id) == (8, 512, "spills")


def test_rows_with_no_time_or_no_name_are_noted(tmp_path):
    rows = [[1, "k", 1000, 9000], [2, "k", "", ""], ["Total", "", 1000, 9e9]]
    file = made_up.write_table(tmp_path / "t.csv", f"Dispatch_Id,Kernel_Name,{made_up.TIME_COLUMNS}", rows)
    result = triage([file], gpu_name="MI300X")
    assert [(kernel.name, kernel.calls, kernel.total_us) for kernel in result.kernels] == [("k", 2, 8)]
    assert ["spreadsheet's total" in result.notes[0], "1 of 2 dispatches" in result.notes[1]] == [True, True]


def test_a_runs_files_named_one_by_one_among_other_runs(tmp_path):
    made_up.agent_info(tmp_path, "gfx950", "AMD Instinct MI355X", 256).rename(tmp_path / "7_agent_info.csv")
    files = [made_up.agent_info(tmp_path), made_up.kernel_trace(tmp_path, GEMM), tmp_path / "77.pftrace"]
    files[2].write_bytes(bytes(range(256)))
    for named in (files, files[1:2]):
        result = triage(named)
        assert (result.gpu.name, result.kernel_count) == ("MI300X", 1)
    assert "77.pftrace" in triage(files).notes[0]


@pytest.mark.parametrize(
    ("form", "changes", "waves"),
    [
        (made_up.rocprofv3, {}, None),  # its LDS may be dynamic
        (made_up.rocprofv3, {"vgprs": 256, "agprs": 256}, 1),
        (made_up.database, {"lds": 32768}, 2),
        (made_up.results_json, {"vgprs": 100, "agprs": 28}, 4),
        (MI355X_JSON, {"vgprs": 124}, 2),  # only a halved count is odd
        (MI355X_JSON, {"vgprs": 128}, None),
        (MI355X_JSON, {"vgprs": 32}, 8),
    ],
)
def test_occupancy_is_right_or_absent(tmp_path, form, changes, waves):
    (kernel,) = triage([form(tmp_path, replace(GEMM, **changes))]).kernels
    assert (kernel.metrics.get("waves_per_simd"), kernel.metrics.get("waves_at_most")) == (waves, None)


def test_strays_and_single_passes_are_left_out(tmp_path):
    before = triage([made_up.row_per_counter(tmp_path / "run", COPY)])
    made_up.row_per_counter(tmp_path / "run", GEMM, "pmc_perf_0.csv")
    for name in ("._pmc_perf.csv", "Thumbs.db"):
        (tmp_path / name).write_bytes(bytes(range(64)))
    (tmp_path / "prices.csv").write_text("a,b\n1,2,3\n")
    assert triage([tmp_path]) == before


@pytest.mark.parametrize(("gap_ns", "noted"), [(1000, False), (50_000, True)])
def test_a_host_that_starves_the_gpu_is_noted(tmp_path, gap_ns, noted):
    notes = triage([made_up.kernel_trace(tmp_path, COPY, gap_ns=gap_ns, repeats=30)]).notes
    assert any("the host limits" in note for note in notes) == noted


def test_two_runs_in_one_folder_are_noted(tmp_path):
    for name in ("before", "after"):
        made_up.rocprofv3(tmp_path / name, GEMM)
    assert "were merged" in triage([tmp_path]).notes[0]


def test_a_partition_keeps_its_own_size(tmp_path):
    made_up.agent_info(tmp_path, cus=38, xcds=1)
    file = made_up.counter_collection(
        tmp_path, GEMM, {"GRBM_GUI_ACTIVE": 1000, "SQ_VALU_MFMA_BUSY_CYCLES": 76_000}
    )
    assert triage([file], gpu_name="mi300x").kernels[0].metrics["mfma_util"] == 50


def test_gfx950_needs_its_own_read_counter(tmp_path):
    made_up.agent_info(tmp_path, "gfx950", "AMD Instinct MI355X", 256)
    counters = STREAM.counters() | {"TCC_BUBBLE_sum": 0, "FETCH_SIZE": 1}
    (kernel,) = triage([made_up.counter_collection(tmp_path, STREAM, counters)]).kernels
    assert kernel.missing == ["TCC_EA0_RDREQ_128B_sum"]
    counters["TCC_EA0_RDREQ_128B_sum"] = counters["TCC_EA0_RDREQ_sum"]
    (kernel,) = triage([made_up.counter_collection(tmp_path, STREAM, counters)]).kernels
    assert kernel.metrics["read_mib"] == 256


def test_another_target_is_only_ranked(tmp_path):
    made_up.agent_info(tmp_path, "gfx90a", "AMD Instinct MI210", 104, 1)
    result = triage([made_up.counter_collection(tmp_path, GEMM)])
    assert (result.kernels[0].total_us, result.kernels[0].verdict, result.collect) == (3000, None, [])
    assert "only ranked" in result.notes[0]


def test_a_run_that_was_cut_off_keeps_its_whole_rows(tmp_path):
    file = made_up.kernel_trace(tmp_path, GEMM)
    file.write_text(file.read_text()[:-40])
    result = triage([file])
    assert result.kernels[0].calls == 2
    assert "middle of a row" in result.notes[0]


HEADER = b"Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", b"", "rocprofv3 --kernel-trace"),
        ("header.csv", HEADER, "holds no kernel"),
        ("results.json", b'{"rocprofiler-sdk-tool": []}', "CSV or SQLite"),
        ("cut.json", b'{"rocprofiler-sdk-tool": [{"agents": [', "as rocprofv3's JSON"),
        ("odd.json", b'{"rocprofiler-sdk-tool": [{"agents": [{}]}]}', "has no 'type'"),
        ("code.json", b'{"code": null}', "no wave ran"),
        ("trace.pftrace", b"\n\x08\0\0\x01", "binary"),
        ("word.csv", HEADER + b"1,k,SQ_WAVES,many\n", "line 2: 'many' is not a number"),
        ("huge.csv", HEADER + b"1,k,SQ_WAVES,inf\n", "not a possible count"),
        ("unquoted.csv", HEADER + b"1,k(int, int),SQ_WAVES,4\n", "5 cells"),
        ("cut.csv.gz", gzip.compress(HEADER)[:-9], "cannot unpack"),
        ("cut.db", b"SQLite format 3\0" + b"x" * 200, "as a rocprofv3 database"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_bad_files_are_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CouldNotRunError, match=message) as error:
        triage([tmp_path / name])
    assert name in str(error.value)
