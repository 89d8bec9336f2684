"""CMake, Make and setup.py builds are translated or reported."""

import subprocess
from pathlib import Path

import pytest

from amdkernel.toolchain.compiler import find_compiler
from cudaport import buildfiles

ARCHES = ["gfx942", "gfx950"]
CMAKE = """\
cmake_minimum_required(VERSION 3.18)
project(app LANGUAGES CXX CUDA)  # needs CUDA
set(CMAKE_CUDA_ARCHITECTURES 80 90a)
if(FAST)
  add_executable(app main.cpp k.cu)
  target_link_libraries(app PRIVATE CUDA::cublas CUDA::cudart CUDA::nvjpeg)
endif()
target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math -lineinfo>)
"""
MAKE = """\
NVCC ?= nvcc
FLAGS = -O3 --use_fast_math -gencode arch=compute_80,code=sm_80 -arch=sm_90 -Xcompiler -fPIC,-Wall
k.o: k.cu
\t$(NVCC) $(FLAGS) --threads 4 -Xptxas -v --expt-relaxed-constexpr -c $< -o $@
app: k.o
\t$(NVCC) $^ -L/usr/local/cuda/lib64 -lcublas -lcudnn -o $@
data:
\tgzip -dc data.gz
"""


def left(name, text):
    return [(one.line, one.word) for one in buildfiles.cuda_lines(Path(name), text)]


def test_cmake_gets_the_hip_language_its_packages_and_its_sources():
    assert [line for line, _ in left("CMakeLists.txt", CMAKE)] == [2, 3, 6, 8]
    text = buildfiles.translate(Path("CMakeLists.txt"), CMAKE, ARCHES)
    assert text.splitlines()[1:] == [
        "cmake_minimum_required(VERSION 3.21)",
        "if(NOT DEFINED CMAKE_HIP_ARCHITECTURES)",
        '  set(CMAKE_HIP_ARCHITECTURES "gfx942;gfx950")',
        "endif()",
        "project(app LANGUAGES CXX HIP)  # needs CUDA",
        'set(CMAKE_HIP_ARCHITECTURES "gfx942;gfx950")',
        "find_package(hipblas REQUIRED)",
        "find_package(hip REQUIRED)",
        'file(GLOB_RECURSE hip_sources "${PROJECT_SOURCE_DIR}/*.cu")',
        "set_source_files_properties(${hip_sources} PROPERTIES LANGUAGE HIP)",
        "if(FAST)",
        "  add_executable(app main.cpp k.cu)",
        "  target_link_libraries(app PRIVATE roc::hipblas hip::host CUDA::nvjpeg)",
        "endif()",
        "target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:HIP>: -gline-tables-only>)",
    ]
    assert left("CMakeLists.txt", text) == [(14, "CUDA::nvjpeg")]


def test_a_translated_makefile_builds(tmp_path):
    text = buildfiles.translate(Path("Makefile"), MAKE, ["gfx942"])
    assert "NVCC ?= hipcc" in text and "-L/opt/rocm/lib -lhipblas" in text and "gzip -dc" in text
    assert "fast" not in text  # -ffast-math would change the host's arithmetic
    assert left("Makefile", text) == [(7, "lcudnn")]
    (tmp_path / "Makefile").write_text(text)
    (tmp_path / "k.cu").write_text("#include <hip/hip_runtime.h>\n__global__ void k() {}\n")
    command = [word for word in find_compiler().hip_command("gfx942") if "offload-arch" not in word]
    subprocess.run(["make", "k.o", f"NVCC={' '.join(command)}"], cwd=tmp_path, check=True)
    assert b"amdhsa--gfx942" in (tmp_path / "k.o").read_bytes()


def test_setup_py_is_reported_and_left_alone():
    text = 'from torch.utils.cpp_extension import CUDA_HOME\nassert CUDA_HOME\nflags = ["-O3", "-gencode"]\n'
    assert left("setup.py", text) == [(2, "CUDA_HOME"), (3, "-gencode")]
    assert buildfiles.translate(Path("setup.py"), text, ARCHES) == text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("CMakeLists.txt", f"option(USE_HIP ON)\n{CMAKE}"),
        ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.5)\nadd_library(a a.c)  # no CUDA"),
        ("makefile", "all:\n\tgzip -dc a.gz | xz --threads=2"),
    ],
)
def test_a_build_that_knows_hip_or_has_no_cuda_raises_nothing(name, text):
    assert left(name, text) == [] and buildfiles.translate(Path(name), text, ARCHES) == text
