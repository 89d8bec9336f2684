"""Compiles a device pass alone and launches its kernels, which is far quicker than building an extension."""

import functools
import subprocess
from pathlib import Path

from amdkernel import emulator
from amdkernel.toolchain.compiler import find_compiler

KERNELS = Path(__file__).parent / "kernels"
# For sources that use only builtins, and so need none of HIP's headers.
BARE = """
#define KERNEL extern "C" __attribute__((global)) void
#define T __builtin_amdgcn_workitem_id_x()
template <class E, int N> using Vector = E __attribute__((ext_vector_type(N)));
// Loads this lane's value of whatever type a builtin asks for.
struct Any {
  const void* lanes;
  template <class V> __attribute__((device)) operator V() const { return ((const V*)lanes)[T]; }
};
template <class V> __attribute__((device)) void put(void* lanes, V value) { ((V*)lanes)[T] = value; }
"""


@functools.cache
def device_ir(text, arch):
    command = [
        *find_compiler().hip_command(arch),
        "--cuda-device-only",
        "-gline-tables-only",
        "-S",
        "-emit-llvm",
    ]
    command += ["-nogpuinc", "-nogpulib"] * text.startswith(BARE)
    done = subprocess.run([*command, "-", "-o", "-"], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def launch(text, arch, kernel, *arguments, grid=1, block=64, lds_bytes=0):
    block = block if isinstance(block, tuple) else (block,)
    emulator.launch_ir(
        device_ir(text, arch), kernel, [grid], block, arguments, arch=arch, lds_bytes=lds_bytes
    )


def kernel_file(name):
    return f'#line 1 "{name}"\n' + (KERNELS / name).read_text()
