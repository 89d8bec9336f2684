"""sweep_configs.py and tools/bench-recipes, as far as they go with no GPU."""

import json
import sys

import pytest
import torch

import bench_recipes
from amdkernel.modules import load_module
from recipebench import shapes
from recipecheck.launches import FOLDER

REPO, RECIPES = FOLDER.parents[1], FOLDER / "triton"
SWEEP = "skills/triton-kernel/scripts/sweep_configs.py"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
TASK = RECIPES / "add_rmsnorm" / "task.py"
KERNEL = RECIPES / "add_rmsnorm" / "kernel.py"
DIES_WITH_TWO_WARPS = """
import os
plain = run
def run(*inputs, config):
    return os._exit(1) if config.get("num_warps") == 2 else plain(*inputs, config=config)
"""


def sweep(run_script, *arguments, kernel=KERNEL):
    return run_script(SWEEP, "--task", TASK, "--kernel", kernel, "--jobs=1", *arguments, env=NO_GPU)


def test_a_sweep_keeps_what_fits_says_why_it_drops_the_rest_and_times_nothing(run_script, tmp_path):
    kernel = tmp_path / "kernel.py"
    kernel.write_text(KERNEL.read_text() + DIES_WITH_TWO_WARPS)
    done = sweep(run_script, "--json", "--set=num_warps=1,2,3", "--set=waves_per_eu=8", kernel=kernel)
    result = json.loads(done.stdout)
    own, *others = result["trials"]
    assert done.returncode == 0 and "NOT MEASURED" in result["where"]
    assert (own["config"], own["dropped"], own["ms"]) == ({}, "", None)
    assert "128-bit loads" in own["resources"][0]
    for trial, reason in zip(others, ["spills", "crashed", "power of 2"], strict=True):
        assert reason in trial["dropped"]


def test_several_machines_share_the_grid_and_each_tries_the_kernels_own_configuration(run_script):
    vias = ["--via=env", "--via=env SECOND=1", f"--via-python={sys.executable}"]
    done = sweep(run_script, "--json", "--set=num_warps=4,8,16", *vias)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    tried = [(trial["machine"], trial["config"].get("num_warps")) for trial in result["trials"]]
    assert tried == [(1, None), (1, 4), (1, 16), (2, None), (2, 8)]
    assert "Machine 2, env SECOND=1: Compiled for gfx942" in result["where"]


def test_a_slower_machines_winner_is_still_ranked_first():
    script = load_module(REPO / SWEEP)
    trial = sys.modules["sweep_records"].Trial
    shares = [
        script.Sweep("fast", [trial({}, ms=1, speedup=1), trial({"A": 1}, ms=0.9, speedup=1 / 0.9)], 2),
        script.Sweep("slow", [trial({}, ms=4, speedup=1), trial({"A": 2}, ms=2, speedup=2)], 8),
    ]
    lines = script.render(script.merge([script.remote.Via("a"), script.remote.Via("b")], shares)).splitlines()
    assert lines[2:4] == ["2.0000 ms  A=2 [machine 2]  2.000x", "0.9000 ms  A=1 [machine 1]  1.111x"]
    assert lines[-1] == "8.0000 ms  (the task's baseline, eager) [machine 2]"


def test_a_sweep_stops_at_a_target_that_the_recipe_does_not_suit(run_script):
    files = [f"--{name}={RECIPES / 'gemm_bf16' / name}.py" for name in ("task", "kernel")]
    done = sweep(run_script, "--set=BLOCK_K=32", "--arch=gfx1100", *files)
    assert done.returncode == 2 and "no tiles for gfx1100" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set=num_warps"], "not a name and its values"),
        (["--set=a=1", "--set=a=2"], "two --set options"),
        ([f"--set={name}=1,2,3,4,5" for name in "abcd"], "over 512 points"),
        (["--set=a=1", "--kernel=absent.py"], "absent.py"),
        (["--set=a=1", f"--kernel={REPO / 'templates/triton_kernel_template.py'}"], "takes no `config`"),
    ],
)
def test_a_sweep_refuses_bad_input(run_script, arguments, message):
    done = sweep(run_script, *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_a_configuration_with_other_results_does_not_agree():
    agrees = load_module(REPO / "skills/triton-kernel/scripts/config_trials.py").agrees
    expected = torch.tensor([1.0, 2.0, -torch.inf])
    assert agrees(expected * 1.004, expected)
    assert not agrees(expected * 1.1, expected)
    assert not agrees(torch.tensor([1.0, torch.nan, -torch.inf]), expected)


@pytest.mark.parametrize(
    ("speedups", "error", "unraced", "outcome"),
    [
        ((1.2, 0.7), 0, [], "met"),
        ((1.1, 0.7), 0, [], "MISSED"),
        ((2.0, 0.69), 0, [], "MISSED"),
        ((2.0, 2.0), 0.1, [], "WRONG"),
        ((2.0, 2.0), 0, ["a shape"], "incomplete"),
    ],
)
def test_a_target_needs_its_mean_its_worst_shape_right_results_and_every_shape(
    speedups, error, unraced, outcome
):
    timings = [bench_recipes.Timing((1,), "a rival", speedup, 1, error) for speedup in speedups]
    assert bench_recipes.RACES[0].target == (0.9, 0.7)
    assert bench_recipes.summarise(bench_recipes.RACES[0], timings, unraced)["outcome"] == outcome


def test_no_reported_shape_is_tuned_on():
    assert len(set(shapes.LINEAR)) == len(shapes.LINEAR)
    for race in bench_recipes.RACES:
        tuned, reported = (set(race.shapes(half)) for half in ("tune", "report"))
        assert tuned and reported and not tuned & reported, race.recipe
