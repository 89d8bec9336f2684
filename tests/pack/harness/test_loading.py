"""What the harness hands to PyTorch's builder on ROCm, and whom it blames, with the builder replaced."""

import os
import shlex
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.utils import cpp_extension

from amdkernel.harness.backends import torch_builder
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, UnsupportedError


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds two files of a project with `load` as the builder, as in an image that lists many targets."""
    project, scratch = tmp_path / "my project", tmp_path / "scratch"
    for folder in (project / "my ck/include/ck_tile", project / "csrc", project / "inc", scratch):
        folder.mkdir(parents=True)
    for name in ("bind.cpp", "csrc/k.cu"):
        (project / name).write_text("")
    monkeypatch.chdir(project)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(cpp_extension, "ROCM_HOME", "/site-packages/_rocm_sdk_core")
    monkeypatch.setattr(cpp_extension, "IS_HIP_EXTENSION", False)
    kernel = KernelFiles(Path("bind.cpp"), [Path("csrc/k.cu")], [Path("inc")], ['NAME="a b"'])

    def run(load):
        monkeypatch.setattr(cpp_extension, "load", load)
        (scratch / "kernel.so").write_bytes(b"")
        with mock.patch.dict(os.environ, CK_PATH="my ck", PYTORCH_ROCM_ARCH="gfx90a;gfx1100", ROCM_HOME=""):
            return torch_builder.build(kernel, "gfx942", scratch)

    return run


def test_the_builder_gets_one_target_a_whole_rocm_and_flags_that_survive_a_shell(build):
    seen = {}
    build(lambda _, sources, **options: seen.update(options, sources=sources, **os.environ))

    assert [Path(source).suffix for source in seen["sources"]] == [".hip", ".hip"]
    assert seen["PYTORCH_ROCM_ARCH"] == "gfx942"
    assert Path(cpp_extension.ROCM_HOME, "include/hip/hip_runtime.h").is_file()
    words = shlex.split(" ".join(seen["extra_cuda_cflags"]))
    folders = [Path(word[2:]).resolve() for word in words if word.startswith("-I")]
    assert folders == [Path(name).resolve() for name in (".", "csrc", "inc", "my ck/include")]
    assert '-DNAME="a b"' in words


@pytest.mark.parametrize(
    ("log", "kind", "words"),
    [
        ("{unit}:3:1: error: unknown type name 'flaot'", KernelError, "csrc/k.cu:3:1"),
        ("/torch/a.h:1:1: error: no match\n{unit}:3:1: note: in instantiation", KernelError, "no match"),
        ("In file included from {unit}:1:\n/torch/a.h:1:1: error: no match", UnsupportedError, "outside"),
        (
            "/usr/bin/ld: cannot find -lamdhip64\ncollect2: error: ld returned 1",
            UnsupportedError,
            "-lamdhip64",
        ),
        ("{unit}:1:10: fatal error: 'thrust/complex.h' file not found", UnsupportedError, "thrust"),
        ("{unit}:1:10: fatal error: 'cuda_fp16.h' file not found", UnsupportedError, "port it"),
        ("kernel.so: undefined symbol: _Z6launchv", UnsupportedError, "--source"),
        ("clang++: error: unable to execute command: Killed", UnsupportedError, "Killed"),
    ],
)
def test_a_failed_build_is_the_kernels_fault_only_when_its_own_lines_are_named(build, log, kind, words):
    def fail(_name, sources, **_options):
        raise RuntimeError("Error building extension 'kernel':\n" + log.format(unit=sources[1]))

    with pytest.raises(kind, match=words):
        build(fail)
