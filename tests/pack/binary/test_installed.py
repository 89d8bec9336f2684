"""The verification loop, run from what the binary installs."""

import json
import os
import shutil
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("layout", "skill"), [("flat", "triton-kernel"), ("bundle", "amd-kernel")])
def test_a_round_runs_and_writes_only_to_the_project(skillpack, tmp_path, layout, skill):
    project = tmp_path / "my project"
    subprocess.run([skillpack, "install", "claude", project, "--layout", layout], check=True)
    skill_dir = project / ".claude/skills" / skill
    (project / "scripts/amdkernel").mkdir(parents=True)
    (project / "scripts/amdkernel/__init__.py").write_text("raise SystemExit('the wrong scripts')")
    templates = skill_dir / "../amd-kernel/templates"
    shutil.copy(templates / "task_template.py", project / "task.py")
    shutil.copy(templates / "triton_kernel_template.py", project / "kernel.py")
    installed = sorted(skill_dir.parent.rglob("*"))

    arguments = "--task task.py --kernel kernel.py --op demo --backend triton --device cpu --json"
    ran = subprocess.run(
        [sys.executable, skill_dir / "scripts/run_round.py", *arguments.split()],
        cwd=project,
        env={name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
        capture_output=True,
        text=True,
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert json.loads(ran.stdout)
    assert (project / "agent_output/demo/triton/round-1/summary.md").is_file()
    assert sorted(skill_dir.parent.rglob("*")) == installed
    subprocess.run([skillpack, "check", project], check=True)
