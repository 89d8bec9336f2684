"""The pack's own scripts through a real sshd and a real Slurm."""

import json
import signal
import subprocess
import sys

from amdkernel.remote import agent
from remote import servers

TASK = """
import torch
SHAPES, DTYPES = [(8,)], [torch.float32]
def make_inputs(shape, dtype, device):
    return (torch.randn(shape, dtype=dtype, device=device),)
def reference(x):
    return 2 * x
"""
ROUND = "--task task.py --kernel kernel.py --op double --backend torch --device cpu --json"


def round_command(repo, tmp_path, kernel, via):
    """-S hides this side's PyTorch."""
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "kernel.py").write_text(kernel)
    options = [*ROUND.split(), "--via", via, "--via-python", sys.executable]
    return [sys.executable, "-S", repo / "scripts/run_round.py", *options]


def test_a_round_runs_in_slurm_behind_ssh_and_is_recorded_here(repo, tmp_path, srun_behind_ssh):
    (tmp_path / "helper.py").write_text("import os\nFACTOR = 2 * ('SLURM_JOB_ID' in os.environ)")
    kernel = "from helper import FACTOR\ndef run(x): return FACTOR * x"
    done = subprocess.run(
        round_command(repo, tmp_path, kernel, srun_behind_ssh), cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    saved = json.loads((tmp_path / "agent_output/double/torch/round-1/round.json").read_text())
    assert (saved["verdict"], saved["via"], "helper.py" in saved["files"]) == ("right", srun_behind_ssh, True)


def test_a_connection_lost_during_a_kernel_leaves_no_round_and_no_process(repo, tmp_path, ssh):
    marker = tmp_path / "marker"
    link = f"os.symlink(f'/proc/{{os.getpid()}}/cwd', '{marker}')"  # it dangles once the process has ended
    kernel = f"import os, time\ndef run(x): {link}; time.sleep(600)"
    with subprocess.Popen(round_command(repo, tmp_path, kernel, ssh), cwd=tmp_path) as near:
        servers.wait_until(marker.exists, "the kernel to start")
        agent.send_signal(agent.descendants(near.pid), signal.SIGKILL)
    assert (near.returncode, (tmp_path / "agent_output").exists()) == (2, False)
    servers.wait_until(lambda: not marker.exists(), "the kernel's process to end")


def test_a_model_is_profiled_over_ssh(run_script, repo, tmp_path, ssh):
    model = repo / "tests/pack/model/tiny_model.py"
    via = ("--via", ssh, "--via-python", sys.executable)
    done = run_script("skills/model-speedup/scripts/profile_model.py", "--model", model, "--steps", 2, *via)
    assert done.returncode == 0, done.stderr
    result = json.loads(
        run_script("scripts/triage_profile.py", "trace.json.gz", "--kernel=addmm", "--json").stdout
    )
    assert (result["operators"][0]["calls"], result["operators"][0]["modules"]) == (4, ["Linear"])
