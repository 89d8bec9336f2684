"""The whole path from a model to a faster one: the tutorial's own commands, from an installed pack."""

import json
import os
import re
import subprocess
from pathlib import Path


def test_the_tutorial_runs_on_the_cpu(skillpack, repo, tmp_path):
    page = (repo / "docs/tutorials/kernels.md").read_text()
    commands = "".join(re.findall(r"(?ms)^```bash\n(.*?)^```", page))
    no_gpu = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    variables = {**os.environ, **no_gpu, "PATH": f"{Path(skillpack).parent}{os.pathsep}{os.environ['PATH']}"}

    ran = subprocess.run(
        ["bash", "-ec", commands], cwd=tmp_path, env=variables, capture_output=True, text=True
    )

    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]
    assert ran.stdout.count("Ready: ") == 5
    rounds = [
        json.loads(path.read_text()) for path in tmp_path.glob("agent_output/*/triton/round-1/round.json")
    ]
    assert [(each["verdict"], each["timing"]) for each in rounds] == [("right", None)] * 3
    comparison = json.loads((tmp_path / "agent_output/model-comparison.json").read_text())
    assert (comparison["verdict"], comparison["races"]) == ("right", [])
    assert {kernel["name"]: kernel["calls"] for kernel in comparison["kernels"]} == {
        "my_kernels::rmsnorm": 5,
        "my_kernels::rotate": 4,
        "my_kernels::swiglu": 2,
    }
    for name in ("report.md", "report.html"):
        assert "outputs match. NOT MEASURED" in (tmp_path / "agent_output/rope" / name).read_text()
