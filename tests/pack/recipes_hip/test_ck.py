"""The CK Tile recipes and the sweep, against the headers that tools/dev pins.

CK is slow to build, so each recipe is run on one target and one is inspected. tools/check-recipes does all.
"""

import functools
import importlib
import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from amdkernel import emulator, hardware
from amdkernel.harness import results
from amdkernel.modules import load_module
from amdkernel.toolchain.hip import compile_hip
from recipecheck import ck
from recipecheck.launches import FOLDER

SCRIPT = Path(__file__).resolve().parents[3] / "skills" / "ck-kernel" / "scripts" / "sweep_tiles.py"
sweep = load_module(SCRIPT)
space = importlib.import_module("tile_space")
LARGE = space.Shape(4096, 4096, 8192)
BUILDS = [("ck/gemm", "gfx942"), ("ck/gemm_bias_gelu", "gfx950")]
SHIPPED = space.Config(128, 128, 64, 2, 2, 16, "v3")


@functools.cache
def compiled(name, arch):
    return compile_hip(FOLDER / name / "kernel.hip", arch)


def test_the_gemm_fits_loads_128_bits_and_uses_the_native_mfma():
    build = compiled(*BUILDS[0])
    assert list(ck.faults(build)) == []
    assert sweep.gemm_kernel(build).lds_bytes == SHIPPED.lds_bytes


@pytest.mark.parametrize(("name", "arch"), BUILDS)
def test_each_ending_of_the_loop_is_right_to_one_rounding(name, arch):
    """Rounding the sums before the bias is added, as CK's own epilogue does, would not pass."""
    run = emulator.load_extension(FOLDER / name / "kernel.hip", arch=arch)
    task = load_module(FOLDER / name / "task.py")
    for shape in task.SHAPES:
        torch.manual_seed(0)
        a, w, *bias = task.make_inputs(shape, torch.bfloat16, "cpu")
        expected = task.reference(a.double(), w.double(), *bias)
        torch.testing.assert_close(run(a, w, *bias).double(), expected, rtol=2**-8, atol=1e-5)
    with pytest.raises(emulator.KernelFault, match="multiples of 8"):
        run(a[:, :4], w[:, :4], *bias)


def test_a_spill_a_narrow_load_or_an_error_rejects_a_candidate():
    build = compiled(*BUILDS[0])
    kernel = sweep.gemm_kernel(build)
    narrow = [replace(each, mnemonic=each.mnemonic.replace("x4", "x2")) for each in kernel.instructions]
    assert sweep.why_rejected(build) is None
    assert "narrow" in next(ck.faults(replace(build, kernels=[replace(kernel, instructions=narrow)])))
    assert "spills 8" in sweep.why_rejected(replace(build, kernels=[replace(kernel, scratch_bytes=8)]))
    assert "narrower" in sweep.why_rejected(replace(build, kernels=[replace(kernel, instructions=narrow)]))
    log = "a.hpp:1:1: error: static assertion failed due to requirement 'M * W == T': Warps should cover all"
    assert sweep.why_rejected(replace(build, ok=False, log=log)) == "does not compile: Warps should cover all"


def test_the_sweep_changes_the_configuration_and_nothing_else():
    recipe = (sweep.RECIPE / "kernel.hip").read_text()
    assert sweep.kernel_source(SHIPPED, LARGE._replace(m=4095)) == recipe
    other = sweep.kernel_source(space.Config(256, 64, 32, 4, 1, 32, "v4"), LARGE._replace(k=96))
    assert " ".join(re.findall(r"\bk[A-Z]\w+ = (\w+)[,;]", other)) == "256 64 32 4 1 32 1 false 96"


@pytest.mark.parametrize(
    ("config", "on_gfx942", "on_gfx950"),
    [
        ((256, 256, 64, 2, 2, 16, "v3"), None, None),
        ((224, 256, 64, 2, 2, 32, "v3"), "do not divide", "do not divide"),
        ((16, 64, 64, 1, 4, 16, "v3"), "128-bit", "128-bit"),
        ((128, 256, 64, 2, 2, 16, "v4"), "LDS", None),
        ((256, 256, 128, 2, 2, 16, "v3"), "LDS", "registers"),
    ],
)
def test_each_rule_prunes(config, on_gfx942, on_gfx950):
    for arch, expected in (("gfx942", on_gfx942), ("gfx950", on_gfx950)):
        reason = space.why_pruned(space.Config(*config), hardware.TARGETS[arch])
        assert expected in reason if expected else reason is None


@pytest.mark.parametrize(("gpu", "tile", "tiles"), [("MI300X", "224x256", 304), ("mi355x", "256x256", 256)])
def test_the_plan_starts_with_one_tile_for_each_cu(run_script, tmp_path, gpu, tile, tiles):
    done = run_script(SCRIPT, "--shape", "4096 x 4096 x 8192", "--gpu", gpu, "--plan", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["measured"], len(report["candidates"])) == (0, False, 6)
    assert report["candidates"][0]["name"].startswith(tile) and report["candidates"][0]["tiles"] == tiles
    assert not list(tmp_path.iterdir())


def test_a_sweep_writes_a_kernel_its_task_and_a_command_even_if_the_far_side_has_no_gpu(
    run_script, tmp_path, repo
):
    arguments = ("--shape", "256,512,512", "--gpu", "MI355X", "--top", 1, "--out", "a b")
    done = run_script(SCRIPT, *arguments, "--via=env CUDA_VISIBLE_DEVICES=", f"--via-python={sys.executable}")
    assert done.returncode == 2, done.stderr
    assert re.search("not timed: .*GPU", done.stdout) and "Not run and not timed" in done.stdout
    _, script, *words = shlex.split(done.stdout.splitlines()[-1])
    assert Path(script) == repo / "scripts" / "run_round.py"
    command = load_module(script).build_parser().parse_args(words)
    assert command.goal == 1
    assert "kPad = false" in (tmp_path / command.kernel).read_text()
    task = load_module(tmp_path / command.task)
    assert task.SHAPES == [task.BENCH_SHAPE] == [(256, 512, 512)]

    again = run_script(SCRIPT, *arguments)
    assert again.returncode == 2 and "already holds files" in again.stderr


def test_the_far_sides_results_rank_the_shortlist_and_drop_a_wrong_kernel(monkeypatch, capsys, tmp_path):
    def benchmark(speedup):
        verification = results.Verification(0, {"device": "a GPU"}, [], mode="gpu")
        if not speedup:
            verification.reject("mismatch", "it differs")
            return results.Benchmark(verification)
        return results.Benchmark(
            verification, results.Timing("", "", None, None, results.Speedup(*[speedup] * 3), None)
        )

    def spread(vias, _function, jobs):
        assert (len(vias), [options.kernel.stem for (options,) in jobs]) == (2, list("abc"))
        return [benchmark(speedup) for speedup in (0.8, None, 1.1)]

    shortlist = [sweep.Candidate(name, 1, 1, 1, kernel=tmp_path / f"{name}.hip") for name in "abc"]
    monkeypatch.setattr(sweep, "_compile_until_enough", lambda *_: shortlist)
    monkeypatch.setattr(sweep.remote, "spread", spread)
    words = ["--shape=8,8,8", "--gpu=MI300X", f"--out={tmp_path}", "--via=one", "--via=two", "--json"]
    assert sweep.main(sweep.build_parser().parse_args(words)) == 0
    report = json.loads(capsys.readouterr().out)
    assert [each["name"] for each in report["candidates"]] == list("cab") and report["measured"]
    assert report["candidates"][2]["rejected"] == "wrong: it differs" and len(report["commands"]) == 2


def test_headers_that_are_missing_or_broken(run_script, tmp_path):
    (headers := tmp_path / "include" / "ck_tile").mkdir(parents=True)
    arguments, env = ("--shape", "8,8,8", "--gpu", "MI300X", "--top", 1), {"CK_PATH": tmp_path}
    (headers / "core.hpp").write_text("#include <ck_tile/absent.hpp>\n")
    done = run_script(SCRIPT, *arguments, env=env)
    assert done.returncode == 2 and "skillpack vendor fetch composable_kernel" in done.stderr

    (headers / "core.hpp").write_text("#include <absent.hpp>\n")
    done = run_script(SCRIPT, *arguments, env=env)
    assert done.returncode == 1 and done.stdout.count("does not compile") == sweep.ATTEMPTS_PER_KEPT
    assert not (tmp_path / "ck_sweep").exists()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("8,8", "give M, N and K"),
        ("8,8,0", "above 0"),
        ("8,8,12", "multiples of 8"),
        ("65536,65536,8", "2 GiB"),
    ],
)
def test_a_bad_shape_is_explained(run_script, shape, message):
    done = run_script(SCRIPT, "--shape", shape, "--gpu", "MI300X")
    assert done.returncode == 2 and message in done.stderr
