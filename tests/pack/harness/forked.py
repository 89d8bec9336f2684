"""Run the real entry scripts without paying for PyTorch's import each time.

Run as a program, this file imports PyTorch once, then forks for each request. Each script still gets a fresh
process, with its own arguments, folder, output and exit code.
"""

import atexit
import functools
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path
from types import SimpleNamespace

REPO = Path(__file__).resolve().parents[3]
TEMPLATES = REPO / "templates"
# Not Triton, which reads its mode when it is imported.
PRELOADED = (
    "torch.fx.experimental.symbolic_shapes",
    "torch.utils.cpp_extension",
    "amdkernel.harness.benchmark",
    "amdkernel.rounds.run",
)


def run(script, folder, *arguments, task=None, kernel=None):
    """`task` and `kernel` are paths, or source text to save in `folder`."""
    for option, file in (("task", task), ("kernel", kernel)):
        if file is not None:
            arguments += (f"--{option}", save(folder, option, file))
    with tempfile.TemporaryDirectory() as logs:
        request = [str(part) for part in (logs, folder, REPO / "scripts" / script, *arguments)]
        print(json.dumps(request), file=_server().stdin, flush=True)
        code = int(_server().stdout.readline())
        out, err = (Path(logs, name).read_text() for name in ("1", "2"))
    assert "Traceback (most recent call last)" not in err, err
    return SimpleNamespace(
        code=code, out=out, err=err, json=json.loads(out) if "--json" in arguments else None
    )


def save(folder, stem, file):
    if isinstance(file, Path):
        return file
    path = folder / (stem + (".cpp" if "#include" in file else ".py"))
    path.write_text(textwrap.dedent(file))
    return path


def edited(source, old, new):
    """A variant of a file or a text. The edit must apply."""
    text = source.read_text() if isinstance(source, Path) else source
    assert old in text, old
    return text.replace(old, new)


@functools.cache
def _server():
    hidden = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, __file__], text=True, env={**os.environ, **hidden}, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    sys.path[0], sys.dont_write_bytecode = str(REPO / "scripts"), True
    for module in PRELOADED:
        __import__(module)
    gc.freeze()
    for line in sys.stdin:
        child = os.fork() or _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(logs, folder, *argv):
    os.chdir(folder)
    for descriptor in (1, 2):
        os.dup2(os.open(Path(logs, str(descriptor)), os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv, code = list(argv), 70
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as ending:
        code = ending.code
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    _serve()
