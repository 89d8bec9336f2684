"""port_cuda.py's guards, choice of hipify and verdicts. Most tests replace the compiler, for speed."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.results import CaseResult
from amdkernel.report import as_html, as_markdown
from cudaport import builds, hipify, judge, report, scan, steps
from cudaport.workspace import Workspace
from rounds import made_up

SCRIPT = "skills/cuda-to-hip/scripts/port_cuda.py"
KERNEL = '#include <cuda_runtime.h>\n#include "lib/size.h"\n__global__ void k(int* x) { *x = SIZE; }\n'
SETTINGS = steps.Settings(["gfx942"], ["include"], [], [], [], None)


@pytest.fixture
def project(tmp_path):
    for name, text in {
        "src/k.cu": KERNEL,
        "include/lib/size.h": "#define SIZE sizeof(cudaError_t)\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    return steps.Project.find([tmp_path / "src/k.cu"], [tmp_path / "include"])


@pytest.fixture
def space(project, tmp_path, monkeypatch):
    built = builds.Compiled("src/k.cu", "gfx942", builds.BUILDS, [], [], [], "")
    monkeypatch.setattr(builds, "compile_all", lambda *_: [built])
    list(steps.start(project, tmp_path / "out", "pytorch", SETTINGS, ["start"]))
    return Workspace.open(tmp_path / "out")


def check(space, test=None, note="a change"):
    settings = steps.Settings(**{**vars(SETTINGS), "test": test})
    return list(steps.check(space, settings, note, ["check", note]))[-1]["evidence"]


def test_a_linked_file_brings_its_translated_headers_and_is_never_written_through(
    run_script, project, tmp_path
):
    (tmp_path / "src/k.cu").rename(tmp_path / "real")
    (tmp_path / "src/k.cu").symlink_to("../real")
    done = run_script(
        SCRIPT, "start", "src/k.cu", "-I", "include", "--arch", "gfx950", "--out", "o ut", "--json"
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "untested")
    assert "hipError_t" in (tmp_path / "o ut/baseline/include/lib/size.h").read_text()
    assert not (tmp_path / "o ut/port/src/k.cu").is_symlink()
    assert (tmp_path / "real").read_text("utf-16") == KERNEL
    assert scan.scan_paths([tmp_path], ["gfx942"]).files == 2  # the port's copies are not scanned again


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["--out", "src"], {}, "is in use"),
        (["--out", "o"], {"ROCM_PATH": "absent"}, "setup-toolchain.py"),
        (
            ["--out", "o", "--hipify", "hipify-perl"],
            {"PATH": "absent", "ROCM_PATH": "absent"},
            "setup-toolchain.py",
        ),
        (["--out", "o", "--program", "main.cu"], {}, "the port has no"),
        (["--out", "o", "--task", "absent.py"], {}, "is no file"),
        (["--out", "o", "--command", "'"], {}, "cannot split"),
    ],
)
def test_start_says_what_is_missing_and_writes_nothing(run_script, project, tmp_path, arguments, env, cause):
    before = set(tmp_path.rglob("*"))
    done = run_script(SCRIPT, "start", "src", *arguments, env=env)
    assert done.returncode == 2 and cause in done.stderr
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", [hipify.PERL, hipify.CLANG])
def test_a_hipify_program_gets_copies_and_its_failure_is_shown(project, tmp_path, monkeypatch, name):
    fake = tmp_path / name
    fake.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo version 9\nsed s/cuda/hip/ "$1" > "${2#-o=}"\nrm "$1"'
    )
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    tool = hipify.find_hipify(name, uses_pytorch=False)
    assert tool.translate(project.root, project.names, [])["src/k.cu"].startswith("#include <hip_runtime.h>")
    assert (tmp_path / "src/k.cu").exists() and tool.version == "version 9"
    assert hipify.find_hipify(None, uses_pytorch=True).name == hipify.PYTORCH
    fake.write_text("#!/bin/sh\necho no CUDA here >&2; exit 1")
    with pytest.raises(CouldNotRunError, match="no CUDA here"):
        tool.translate(project.root, project.names, [])


def test_an_edited_baseline_is_refused(space):
    (space.folder / "baseline/src/k.cu").write_text("// tuned")
    for action in (check, report.build):
        with pytest.raises(CouldNotRunError, match="no longer hipify's own output"):
            action(space)


def test_a_verdict_holds_only_for_the_code_that_was_checked(space):
    assert report.build(space)[0].startswith("Unverified")
    script = f"{sys.executable} -c \"exit('fixed' not in open('src/k.cu').read())\""
    assert check(space, judge.Test("command", [], script))["verdict"] == "wrong"
    assert report.build(space)[0].startswith("Failed")
    (space.folder / "port/src/k.cu").write_text("// fixed")
    assert report.build(space)[0].startswith("Unchecked")
    assert check(space, judge.Test("command", [], script))["verdict"] == "right"
    assert "The baseline: wrong" in report.build(space)[0]


def test_the_outcome_says_what_a_passing_test_left_out(space):
    (space.folder / "port/src/other.cu").write_text("__nv_fp8_e4m3 x;")
    partial = {"only": ["src/k.cu"], "test": judge.Test("command", [], "true")}
    list(steps.check(space, steps.Settings(**vars(SETTINGS) | partial), "one file", []))
    outcome = report.build(space)[0]
    assert outcome.endswith("Only src/k.cu was compiled. Findings graded wrong-results remain: 1.")


def test_a_missing_library_names_the_file_the_way_on_and_what_hipify_missed(tmp_path, monkeypatch):
    (tmp_path / "gemm.cu").write_text(
        "#include <hipblas/hipblas.h>  // was cublasSgemm\n"
        "void f() { hipblasSetMathMode(h, CUBLAS_TF32_TENSOR_OP_MATH); }"
    )
    stopped = SimpleNamespace(log="", missing_library_header="hipblas/hipblas.h")
    monkeypatch.setattr(builds, "compile_hip", lambda *_: stopped)
    (compiled,) = builds.compile_all(tmp_path, ["gemm.cu"], ["gfx942"], [], [])
    (note,) = compiled.notes
    assert compiled.status == builds.UNKNOWN and note.startswith("gemm.cu is unchecked") and "--only" in note
    assert note.endswith("untranslated: CUBLAS_TF32_TENSOR_OP_MATH.")


def test_a_line_cut_short_costs_only_that_line(space, capsys):
    count = len(space.events())
    with (space.folder / "trace.jsonl").open("a") as trace:
        trace.write('{"format": 1, "st')
    check(space)
    assert len(space.events()) == count + 2 and "damaged" in capsys.readouterr().err


def test_users_text_stays_text(space):
    hostile = "<script>x</script> | ```"
    (space.folder / "port/src/k.cu").write_text(f"// {hostile}\n```\n")
    check(space, note=hostile)
    blocks = report.build(space)[1]
    assert "<script>" not in as_html.render(hostile, blocks)
    page = as_markdown.render("title", blocks)
    assert r"### port: \<script\>x\</script\> \|" in page and "````diff" in page


@pytest.mark.parametrize(
    ("speedup", "words"), [(1.3, "A gain: 1.30x"), (1.0, "No measurable gain"), (0.8, "A loss: 0.80x")]
)
def test_a_timed_round_is_reported_against_the_baseline(space, tmp_path, monkeypatch, speedup, words):
    rounds = made_up.history(speedup)
    rounds[0].cases = [CaseResult("a case", "bfloat16", "listed", shape="8")]
    parent = made_up.save(tmp_path, rounds)
    baselines = []

    def run_task(_test, _tree, _arch, _note, baseline):
        baselines.append(baseline)
        return judge.read_round(parent, 1, against_baseline=bool(baseline))

    monkeypatch.setattr(judge, "run_task", run_task)
    (space.folder / "port/src/k.cu").write_text("// tuned")
    check(space, judge.Test("task", ["src/k.cu"], __file__))
    assert baselines == [None, space.folder / "baseline/src/k.cu"]
    outcome, blocks = report.build(space)
    page = as_markdown.render("title", blocks)
    assert (
        words in outcome and "Test GPU" in outcome and "128, against 128" in page and "8 in bfloat16" in page
    )


def test_compiler_errors_lead_to_their_rules(tmp_path):
    lines = {
        "__global__ void a(int* x) { *x = __ldcs(x); }": "missing-intrinsic",
        "__global__ void b(float* x) { *x = tex1D<float>(hipTextureObject_t(), 0); }": "texture",
        "void c() { cudaGraphConditionalHandle h; }": "untranslated",
        "void d(int n) { dim3 grid{n, 1, 1}; }": "stricter-compiler",
        "#include <cudnn.h>": "library-differs",
    }
    (tmp_path / "k.cu").write_text("\n".join(["#include <hip/hip_runtime.h>", *lines]))
    (tmp_path / "blas.cu").write_text("#include <hipblas/absent.h>")
    blas, broken = builds.compile_all(tmp_path, ["blas.cu", "k.cu"], ["gfx942"], [], [])
    assert {error.line: error.rule for error in broken.errors} == dict(enumerate(lines.values(), 2))
    assert (blas.status, broken.status) == (builds.UNKNOWN, builds.FAILS)


@pytest.mark.parametrize(
    ("wide", "narrow", "verdict", "words"),
    [
        ((1, ""), (0, ""), "wrong", "wave's size is the cause"),
        ((-11, ""), (-11, ""), "wrong", "killed by signal 11"),
        ((0, "128"), (0, "256"), "could-not-run", "256"),
        ((0, "On AMD MI300X (emulated): 1"), (0, "On AMD RX 7900 XTX (emulated): 1"), "right", ""),
    ],
)
def test_a_program_is_compared_with_itself_on_32_lanes(monkeypatch, wide, narrow, verdict, words):
    def run_program(_sources, _args, wave_size, **_):
        status, output = wide if wave_size == 64 else narrow
        return subprocess.CompletedProcess([], status, output, "")

    monkeypatch.setattr(judge.emulator, "run_program", run_program)
    result = judge.run_program(judge.Test("program", ["main.cu"], ""), Path(), judge.Build("gfx942", [], []))
    assert result.verdict == verdict and words in result.reason


@pytest.mark.parametrize(("narrow", "verdict"), [("sum 4", "right"), ("sum 2", "could-not-run")])
def test_a_printed_time_is_not_compared(monkeypatch, narrow, verdict):
    outputs = iter(["1.0 ms\nsum 4", f"1.1 ms\n{narrow}", "1.2 ms\nsum 4"])
    monkeypatch.setattr(
        judge.emulator, "run_program", lambda *_, **__: subprocess.CompletedProcess([], 0, next(outputs), "")
    )
    result = judge.run_program(judge.Test("program", ["main.cu"], ""), Path(), judge.Build("gfx942", [], []))
    assert result.verdict == verdict and "1 lines of output" in dict(result.facts)["Not checked"]
