import json
import subprocess
import sys
from pathlib import Path

import pytest

# The tools patch Triton and PyTorch for good, so each run needs a process. Forking saves the imports.
SERVER = """
import json, os, runpy, sys
os.environ["TRITON_INTERPRET"] = "1"
import torch, torch._dynamo, torch._inductor.config, torch.distributed.tensor, triton
for line in sys.stdin:
    folder, sys.argv = json.loads(line)
    if not os.fork():
        os.chdir(folder)
        sys.path[0] = os.path.dirname(sys.argv[0])
        for number in (1, 2):
            os.dup2(os.open(f".{number}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
            status = 0
        except SystemExit as exit:
            status = exit.code
        except BaseException:
            sys.excepthook(*sys.exc_info())
            status = 1
        sys.stdout.flush()
        os._exit(status)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="session")
def server():
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-Bc", SERVER], stdin=pipe, stdout=pipe, text=True) as process:
        yield process


@pytest.fixture
def run(server, repo, tmp_path):
    """Run a script of the skill, or any other by its full path, in tmp_path."""

    def run(script, *arguments):
        words = [str(repo / "skills/model-speedup/scripts" / script), *map(str, arguments)]
        print(json.dumps([str(tmp_path), words]), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(words, status, *((tmp_path / n).read_text() for n in (".1", ".2")))

    return run


@pytest.fixture
def model():
    return Path(__file__).with_name("tiny_model.py")
