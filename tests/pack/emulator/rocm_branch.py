"""Usage: python rocm_branch.py KERNEL FOLDER ARCH

Builds and loads KERNEL as the harness does on an AMD GPU, with a CPU build of PyTorch made to take its ROCm
branch. Its builder, its hipify and its GPU headers are its own. hipcc is clang; the GPU libraries are empty.
"""

import ctypes
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import torch

from amdkernel.emulator import torch_support
from amdkernel.harness.options import KernelFiles
from amdkernel.toolchain.compiler import find_compiler


def make_rocm(root):
    compiler = find_compiler()
    (root / "bin").mkdir(parents=True)
    (root / "lib").mkdir()
    hipify_headers(root / "include")
    for folder in (compiler.rocm / "include").iterdir():
        (root / "include" / folder.name).symlink_to(folder)
    flags = [flag for flag in compiler.hip_command("any") if flag.startswith("--rocm")]
    flags += [f"-isystem{folder}" for folder in torch_support.include_dirs()]
    # Host code that is only loaded gains nothing from being optimised.
    command = shlex.join([str(compiler.path), "-x", "hip", "-w", *flags])
    (root / "bin" / "hipcc").write_text(f'#!/bin/sh\nexec {command} "$@" -Xarch_host -O0\n')
    (root / "bin" / "hipcc").chmod(0o755)
    for name in ("amdhip64", "c10_hip", "torch_hip"):
        (root / "lib" / f"lib{name}.a").write_bytes(b"!<arch>\n")
    return compiler.path


def hipify_headers(folder):
    """A ROCm build has each GPU header twice: under its HIP name, and as it was."""
    from torch.utils.hipify.hipify_python import get_hip_file_path

    root = torch_support.include_dirs()[0]
    texts = {f"c10/{name}/impl/{name}_cmake_macros.h": "" for name in ("cuda", "hip")}
    for path in [*root.glob("c10/cuda/**/*.h"), *root.glob("ATen/cuda/*.h")]:
        texts[get_hip_file_path(str(path.relative_to(root)))] = torch_support.with_hip_names(path.read_text())
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def load_with_empty_gpu_functions(binary, clang):
    listed = subprocess.check_output([clang.with_name("llvm-nm"), "-uD", binary], text=True)
    names = re.findall(r"(?m) U (\w*(?:hip|cuda)\w*)$", listed)
    stubs = Path(binary).with_name("stubs.so")
    text = "".join(f'extern "C" long {name}() {{ return 0; }}\n' for name in names)
    subprocess.run([clang, "-shared", "-fPIC", "-xc++", "-", "-o", stubs], input=text, text=True, check=True)
    ctypes.CDLL(str(stubs), ctypes.RTLD_GLOBAL)
    ctypes.CDLL(binary)


def main(kernel, folder, arch):
    clang = make_rocm(folder / "rocm")
    os.environ.update(ROCM_HOME=str(folder / "rocm"), CXX=str(clang))
    torch.version.hip = "7.1.0"
    torch.cuda._is_compiled = lambda: True
    torch.ops.load_library = lambda binary: load_with_empty_gpu_functions(binary, clang)
    from amdkernel.harness.backends import torch_builder

    (folder / "build").mkdir()
    module = torch_builder.build(KernelFiles(kernel), arch, folder / "build").module
    print(json.dumps({"exports": dir(module), "larger": module.larger(0.5, 0.25)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
