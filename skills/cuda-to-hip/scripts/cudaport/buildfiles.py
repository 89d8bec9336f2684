"""Translate the CUDA parts of CMake, Make and setup.py builds, and list what needs a person.

A file that already mentions HIP or ROCm has its own way of choosing a vendor, and is left alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CMAKE, MAKE, PYTHON, OTHER = "CMake", "Make", "setup.py", "other"
_KINDS = {
    CMAKE: r"cmakelists\.txt|.+\.cmake",
    MAKE: r"(?:gnu)?makefile(?:\.\w+)?|.+\.mk",
    PYTHON: r"setup\.py",
    OTHER: r"meson\.build|build(?:\.bazel)?|.+\.bzl|sconstruct|configure\.ac",
}
# A CUDA library, the library that takes its place, and that one's CMake package and target.
_LIBRARIES = {
    "cudart": ("amdhip64", "hip", "hip::host"),
    "cudart_static": ("amdhip64", "hip", "hip::host"),
    "cuda": ("amdhip64", "hip", "hip::host"),
    "cuda_driver": ("amdhip64", "hip", "hip::host"),
    "cublas": ("hipblas", "hipblas", "roc::hipblas"),
    "cublasLt": ("hipblaslt", "hipblaslt", "roc::hipblaslt"),
    "cufft": ("hipfft", "hipfft", "hip::hipfft"),
    "curand": ("hiprand", "hiprand", "hip::hiprand"),
    "cusparse": ("hipsparse", "hipsparse", "roc::hipsparse"),
    "cusolver": ("hipsolver", "hipsolver", "roc::hipsolver"),
    "nvrtc": ("hiprtc", "hiprtc", "hiprtc::hiprtc"),
    "nccl": ("rccl", "rccl", "rccl"),
}
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|(?:\$\([^()\n]*\)|[^\s"'()])+)"""
_TARGET_FLAG = (
    r"(?:--?gencode|--generate-code|--?arch|--gpu-architecture)[= ]+"
    rf"(?=[\"'$]|arch=|sm_|compute_|native|all){_VALUE}"
)
_HOST_FLAGS = rf"(?:-Xcompiler|--compiler-options)[= ]+({_VALUE})"
# nvcc's --use_fast_math changes only device code. -ffast-math would change the host's arithmetic too.
_FLAGS = {
    r"(?:-rdc|--relocatable-device-code)[= ]true": "-fgpu-rdc",
    r"-lineinfo|--generate-line-info": "-gline-tables-only",
    rf"(?:-Xptxas|--ptxas-options|-Xcudafe|--?maxrregcount|--?cudart)[= ]+{_VALUE}": "",
    r"--?use_fast_math|--expt-[\w-]+|--extended-lambda|--?forward-unknown-to-host-compiler": "",
    r"-Wno-deprecated-gpu-targets": "",
}
# Other programs have these too, so they count only on a line that is about nvcc.
_SHORT_FLAGS = {r"-dc|--device-c": "-fgpu-rdc -c", r"-G|--device-debug": "-g", r"(?:--threads|-t)[= ]\d+": ""}
_ABOUT_NVCC = re.compile(r"(?i)nvcc|cuda|nv_?flags")
_NVCC_FLAG = rf"(?<![\w-])(?:{'|'.join([_TARGET_FLAG, _HOST_FLAGS, *_FLAGS])})(?![\w-])"
_LINK = "Link the library's counterpart."
# What is left for a person, most specific first, and how to fix it.
_CUDA_WORDS = (
    (
        r"(?i:cuda_(?:add_\w+|compile\w*|include_directories))|find_package\s*\(\s*CUDA\b",
        "FindCUDA has no counterpart: enable the HIP language, and use add_library or add_executable.",
    ),
    (r"(?i:\w{0,50}cudnn\w*)", "Link MIOpen, once the calls have moved to it."),
    (r"CUDA::\w+|-l(?:cu|nv|nccl)\w*", _LINK),
    (
        r"nvidia-smi|__nvcc_device_query|\w{0,50}CUDA_ARCH\w*|(?<=[\s=\"'])(?:sm|compute)_\d+",
        "Name AMD targets, such as gfx942.",
    ),
    (r"\w{0,50}CUDA_SEPARABLE_COMPILATION", "If files share device code, compile and link with -fgpu-rdc."),
    (r"\bnvcc\b", "Compile with hipcc."),
    (r"\b(?:cuobjdump|nvdisasm)\b", "Use llvm-objdump, or compile with --save-temps."),
    (_NVCC_FLAG, "hipcc refuses this flag of nvcc's."),
    (r"/usr/local/cuda\S*|CUDA_(?:HOME|PATH)|CUDAToolkit\w*", "Use ROCM_PATH, or CMake's hip package."),
    (
        r"CMAKE_CUDA_\w+|(?:LANGUAGES?|(?i:project|_language)\s*\()[^()]{0,200}\bCUDA\b|\bcuda_library\b"
        r"|(?:project|dependency)\(.{0,200}'cuda'",
        "Use the HIP language, which CMake has from 3.21.",
    ),
)
_PYTHON_WORDS = (
    (
        r"(?<=[\"'])(?:-gencode|-arch\b|--?use_fast_math|--expt-|--ptxas|-Xptxas|-Xcompiler|--threads|-lineinfo)",
        "hipcc refuses this flag of nvcc's: pass it only when torch.version.hip is None.",
    ),
    (
        r"CUDA_HOME|torch\.version\.cuda|bin.{1,4}nvcc|\[[\"']nvcc[\"'],",
        "This is None or absent on ROCm: skip it when torch.version.hip is set.",
    ),
    (r"(?<=[\"'])(?:-l)?(?:cudart|cublas(?:Lt)?|cudnn|curand|cusparse|cufft|nvrtc)(?=[\"'])", _LINK),
)
_KNOWS_HIP = re.compile(r"(?i)(?<![a-z])(?:hip(?:cc|ify|blas)?|rocm)(?![a-z])")
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#.*")
_LONGEST_LINE = 2000
_MARK = "# Translated for HIP by port_cuda.py."
_BLOCKS = ("if", "foreach", "while", "function", "macro")
# CMake takes a .cu file for CUDA, and drops it silently when that language is off. The property holds for
# the targets of one folder.
_HIP_SOURCES = """file(GLOB_RECURSE hip_sources "${PROJECT_SOURCE_DIR}/*.cu")
set_source_files_properties(${hip_sources} PROPERTIES LANGUAGE HIP)"""


@dataclass(frozen=True)
class Leftover:
    line: int
    word: str
    fix: str
    code: str


def kind_of(path: Path) -> str | None:
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, path.name.lower())), None)


def cuda_lines(path: Path, text: str) -> Iterator[Leftover]:
    """The lines of a build file that work only with CUDA."""
    code = _COMMENT.sub("", text)
    if _KNOWS_HIP.search(code) and _MARK not in text:
        return
    words = _PYTHON_WORDS if kind_of(path) == PYTHON else _CUDA_WORDS
    for number, (line, whole) in enumerate(zip(code.split("\n"), text.split("\n"), strict=True), start=1):
        if re.match(r"\s*(?:@?echo|from \S+ import|message\s*\(|\$\((?:info|warning|error))", line):
            continue
        for pattern, fix in words:
            if word := re.search(pattern, line[:_LONGEST_LINE]):
                yield Leftover(number, word[0], fix, whole.strip())
                break


def translate(path: Path, text: str, arches: Sequence[str]) -> str:
    """A setup.py stays as it is: PyTorch's builder translates at build time, and serves both vendors."""
    kind = kind_of(path)
    code = _COMMENT.sub("", text)
    if kind not in (CMAKE, MAKE) or _KNOWS_HIP.search(code) or not re.search(r"(?i)nvcc|cuda|\.cu\b", code):
        return text
    translated = _cmake(text, arches) if kind == CMAKE else _make(text, arches)
    return text if translated == text else f"{_MARK}\n{translated}"


def _in_code(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to each line, less its comment."""
    lines = (re.fullmatch(r"(.*?)((?:^|\s)#.*)?", line, re.DOTALL) for line in text.split("\n"))
    return "\n".join(
        change(line[1]) + (line[2] or "") if len(line[0]) < _LONGEST_LINE else line[0]
        for line in lines
        if line
    )


def _flags(line: str, targets: str) -> str:
    """With `targets` in place of the first of nvcc's, and nothing for the others."""
    places = iter([targets])
    line = re.sub(rf"(?<![\w-]){_TARGET_FLAG}", lambda _: next(places, ""), line)
    line = re.sub(_HOST_FLAGS, lambda host: host[1].strip("\"'").replace(",", " "), line)
    for flag, instead in (_FLAGS | (_SHORT_FLAGS if _ABOUT_NVCC.search(line) else {})).items():
        line = re.sub(rf"(?<![\w-])(?:{flag})(?![\w-])", instead, line)
    return re.sub(
        r"(?<![\w-])-l(\w+)", lambda m: f"-l{_LIBRARIES[m[1]][0]}" if m[1] in _LIBRARIES else m[0], line
    )


def _make(text: str, arches: Sequence[str]) -> str:
    targets = " ".join(f"--offload-arch={arch}" for arch in arches)

    def change(line: str) -> str:
        line = re.sub(r"(?<![\w.-])nvcc(?![\w.-])", "hipcc", _flags(line, targets))
        return re.sub(
            r"/usr/local/cuda[\d.-]*(/lib64)?", lambda m: "/opt/rocm/lib" if m[1] else "/opt/rocm", line
        )

    return _in_code(text, change)


def _cmake(text: str, arches: Sequence[str]) -> str:
    packages = dict.fromkeys(
        _LIBRARIES[name][1] for name in re.findall(r"CUDA::(\w+)", text) if name in _LIBRARIES
    )
    finds = "\n".join(f"find_package({name} REQUIRED)" for name in packages or ["hip"])
    languages = r"(?i:project|enable_language|check_language)\s*\([^()]{0,500}\)"
    text = re.sub(languages, lambda call: re.sub(r"(?<=[\s(])CUDA(?=[\s)])", "HIP", call[0]), text)
    text = re.sub(
        r"(?i)(cmake_minimum_required\s*\(\s*VERSION\s+)(?:2[\d.]*|3\.(?:1?\d|20)\b[\d.]*)",
        r"\g<1>3.21",
        text,
    )
    text, found = re.subn(r"(?i:find_package)\s*\(\s*CUDAToolkit\b[^()]{0,200}\)", finds, text)
    names = f'"{";".join(arches)}"'
    text = re.sub(
        r'(CUDA_ARCHITECTURES\s+)(?:"[^"\n$]*"|(?:\s*(?:\d[\w-]*|native|all[\w-]*)\b;?)+)',
        rf"\1{names}",
        text,
    )

    def change(line: str) -> str:
        line = re.sub(
            r"CUDA::(\w+)", lambda m: _LIBRARIES[m[1]][2] if m[1] in _LIBRARIES else m[0], _flags(line, "")
        )
        line = re.sub(
            r"\b((?:CMAKE_)?)CUDA(_(?:ARCHITECTURES|STANDARD\w*|FLAGS\w*|COMPILER|EXTENSIONS))\b",
            r"\1HIP\2",
            line,
        )
        line = re.sub(
            r"((?:LANGUAGE|LANG_AND_ID)[: ]\s*)CUDA\b(,NVIDIA)?",
            lambda m: f"{m[1]}HIP{',Clang' * bool(m[2])}",
            line,
        )
        return re.sub(r"\bcuda_std_", "hip_std_", line).replace(
            "${CUDAToolkit_INCLUDE_DIRS}", "${hip_INCLUDE_DIRS}"
        )

    text = _in_code(text, change)
    if re.search(r"(?i:project|enable_language)\s*\([^()]{0,500}\bHIP\b", text):
        # Enabling the language fails on a machine with no GPU unless the targets are already named.
        default = f"if(NOT DEFINED CMAKE_HIP_ARCHITECTURES)\n  set(CMAKE_HIP_ARCHITECTURES {names})\nendif()"
        text = _before_first("project|enable_language", default, text)
    if packages and not found:
        text = _before_first(r"(?:target_)?link_libraries", finds, text)
    return _before_first(r"add_library|add_executable|pybind11_add_module", _HIP_SOURCES, text)


def _before_first(commands: str, lines: str, text: str) -> str:
    """Ahead of the outermost block round the first such command, so that every branch has the lines."""
    depth, outermost = 0, 0
    for command in re.finditer(r"(?m)^[ \t]*(\w+)[ \t]*\(", text):
        name, outermost = command[1].lower(), outermost if depth else command.start()
        if re.fullmatch(commands, name):
            return f"{text[:outermost]}{lines}\n{text[outermost:]}"
        depth += (name in _BLOCKS) - (name.startswith("end") and name[3:] in _BLOCKS)
    return text
