"""What the harness hands to PyTorch's builder on ROCm, with the builder replaced."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils import cpp_extension

from amdkernel.harness.backends.gpu import _extension
from amdkernel.harness.machine import Machine


def test_include_folders_survive_a_shell_in_another_folder(tmp_path, monkeypatch):
    project, scratch = tmp_path / "my project", tmp_path / "scratch"
    (project / "my ck/include/ck_tile").mkdir(parents=True)
    (project / "kernel.hip").write_text("")
    scratch.mkdir()
    monkeypatch.chdir(project)
    monkeypatch.setenv("CK_PATH", "my ck")
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx942")
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(
        cpp_extension, "load", lambda *_, **options: SimpleNamespace(run=options["extra_cuda_cflags"])
    )

    flags = _extension(Path("kernel.hip"), Machine("cuda", "gfx942"), scratch)

    words = shlex.split(" ".join(flags))
    folders = [(scratch / word[2:]).resolve() for word in words if word.startswith("-I")]
    assert folders == [project, project / "my ck/include"]
