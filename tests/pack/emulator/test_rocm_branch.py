"""The HIP template and recipes through the ROCm branch of PyTorch's builder, as far as no GPU allows."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

NINE_TARGETS = "gfx90a;gfx942;gfx950;gfx1100;gfx1101;gfx1200;gfx1201;gfx1150;gfx1151"  # as in vLLM's image
BINDING = r"PYBIND11_MODULE\(TORCH_EXTENSION_NAME, (\w+)\)"


def in_one_file(paths):
    """PyTorch's headers take a minute to compile, so each kernel gets a namespace and they share them."""
    texts = [path.read_text() for path in paths]
    includes = dict.fromkeys(line for text in texts for line in re.findall(r"(?m)^#include.*\n", text))
    parts = [*includes]
    for number, text in enumerate(texts):
        body = re.sub(BINDING, r"void bind(pybind11::module_ \1)", re.sub(r"(?m)^#include.*", "", text))
        parts += [f"namespace kernel{number} {{\n{body}\n}}\n"]
        parts += [f"#undef {macro}\n" for macro in re.findall(r"(?m)^#define (\w+)", text)]
    binds = "".join(f'kernel{n}::bind(m.def_submodule("kernel{n}"));' for n in range(len(texts)))
    larger = 'm.def("larger", [](float a, float b) { return std::max(a, b); });'
    return "".join([*parts, f"PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {binds} {larger} }}\n"])


def test_they_build_for_one_target_load_and_keep_std_max(repo, tmp_path):
    recipes = sorted(repo.glob("templates/recipes/hip/*/kernel.hip"))
    for_gfx950 = [path for path in recipes if path.parent.name != "gemm_fp8"]
    paths = [repo / "templates/hip_kernel_template.cpp", *for_gfx950]
    (tmp_path / "kernels.cpp").write_text(in_one_file(paths))
    command = [
        sys.executable,
        Path(__file__).with_name("rocm_branch.py"),
        tmp_path / "kernels.cpp",
        tmp_path,
        "gfx950",
    ]
    variables = {**os.environ, "PYTHONPATH": str(repo / "scripts"), "PYTORCH_ROCM_ARCH": NINE_TARGETS}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded = json.loads(done.stdout.splitlines()[-1])
    assert {f"kernel{number}" for number in range(len(paths))} <= set(loaded["exports"])
    assert loaded["larger"] == 0.5
    assert set(re.findall(r"--offload-arch=(\w+)", (tmp_path / "build/build.ninja").read_text())) == {
        "gfx950"
    }
