"""A script that uses --via as the pack's do, with functions that need no PyTorch."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

from amdkernel import cli, remote
from amdkernel.harness.results import Benchmark, Verification
from amdkernel.modules import load_module


@dataclass
class Answer:
    value: object
    path: Path
    ran_in: int


def run(path):
    print("the kernel's own output")
    return Answer(load_module(path).run(), path, os.getpid())


def hang(marker):
    """Starts a process in a session of its own, as a kernel's process is, and says where the files are."""
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    Path(f"{marker}.part").write_text(f"{os.getppid()} {os.getpid()} {child.pid} {Path(__file__).parents[1]}")
    Path(f"{marker}.part").rename(marker)
    time.sleep(600)


def judge(_):
    return Benchmark(Verification(0, {}, []), timing="a time")


def main(arguments):
    vias = [replace(via, silence=arguments.silence) for via in remote.from_arguments(arguments)]
    jobs = [(text if arguments.function == "hang" else Path(text),) for text in arguments.inputs]
    function = f"probe:{arguments.function}"
    spreads = len(jobs) > 1
    cli.print_json(remote.spread(vias, function, jobs) if spreads else remote.call(vias, function, *jobs[0]))
    return 0


if __name__ == "__main__":
    parser = cli.new_parser(__doc__)
    parser.add_argument("function")
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--silence", type=float, default=45)
    remote.add_arguments(parser, several=True)
    cli.run_script(parser, main)
