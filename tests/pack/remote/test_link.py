"""The connection: what travels, and what is left after each way of failing."""

import json
import os
import pickle
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from amdkernel.cli import CouldNotRunError
from amdkernel.remote import agent, files, parcel, rocjitsu
from remote import servers

PROBE = Path(__file__).with_name("probe.py")
RACE = "RACE type=VGPR reg=28 wave={} lane=0 wg=7,0,0\n  ==>  global_load_dword v28\nEND_RACE"


@pytest.fixture
def start(repo, tmp_path):
    def start(*arguments):
        command = [sys.executable, PROBE, "--via-python", sys.executable, *map(str, arguments)]
        variables = {**os.environ, "PYTHONPATH": str(repo / "scripts")}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=pipe, stderr=pipe, text=True)

    return start


@pytest.fixture
def probe(start):
    def probe(*arguments):
        process = start(*arguments)
        out, err = process.communicate(timeout=120)
        assert "Traceback" not in err, err
        return process.returncode, json.loads(out) if out else None, err

    return probe


@pytest.fixture(params=["ssh", "srun", "srun_behind_ssh"])
def via(request):
    return request.getfixturevalue(request.param)


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def wrapper(tmp_path, name, body):
    (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
    (tmp_path / name).chmod(0o755)
    return shlex.quote(str(tmp_path / name))


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def hanging(start, tmp_path, *arguments):
    near = start("hang", tmp_path / "marker", *arguments)
    servers.wait_until((tmp_path / "marker").exists, "the far side to start")
    *processes, folder = (tmp_path / "marker").read_text().split()
    assert all(map(is_running, processes))
    assert Path(folder).is_dir()
    return near, processes, Path(folder)


def test_files_travel_and_the_result_comes_back(probe, via, tmp_path):
    kernel = (
        "from pathlib import Path\nfrom lib import size\ndef run():\n    return size('table é.txt'), __file__"
    )
    helper = "from pathlib import Path\ndef size(name): return len(Path(name).read_text())"
    write(
        tmp_path, {"my ops/k$1.py": kernel, "my ops/lib.py": helper, "table é.txt": os.urandom(10**5).hex()}
    )
    code, answer, err = probe("run", tmp_path / "my ops/k$1.py", "--via", via)
    assert code == 0, err
    assert answer["value"] == [200000, str(tmp_path / "my ops/k$1.py")]
    assert answer["path"] == str(tmp_path / "my ops/k$1.py")
    assert "the kernel's own output" in err
    assert ">>>" not in err


def test_jobs_are_shared_among_machines_and_keep_their_order(probe, ssh, srun, tmp_path):
    body = "import os\ndef run(): return {}, 'SLURM_JOB_ID' in os.environ, 'SSH_CONNECTION' in os.environ"
    write(tmp_path, {f"{n}.py": body.format(n) for n in range(3)})
    alone = f"env -u SSH_CONNECTION {srun}"
    code, answers, err = probe("run", "0.py", "1.py", "2.py", "--via", ssh, "--via", alone)
    assert code == 0, err
    assert [answer["value"] for answer in answers] == [[0, False, True], [1, True, False], [2, False, True]]


def test_a_dropped_ssh_connection_is_exit_2_and_ends_the_far_side(start, ssh, tmp_path):
    near, processes, folder = hanging(start, tmp_path, "--via", ssh)
    agent.send_signal(agent.descendants(near.pid), signal.SIGKILL)
    assert "lost the connection" in near.communicate(timeout=60)[1]
    assert near.returncode == 2
    servers.wait_until(lambda: not folder.exists() and not any(map(is_running, processes)), "the clean-up")


def test_a_silent_connection_is_given_up_on_both_sides(start, ssh, tmp_path):
    near, processes, folder = hanging(start, tmp_path, "--via", ssh, "--silence", 6)
    (client,) = agent.descendants(near.pid)
    os.kill(client, signal.SIGSTOP)  # like a pulled cable: nothing is closed, and nothing passes
    servers.wait_until(lambda: not folder.exists() and not any(map(is_running, processes)), "the clean-up")
    assert "silent for 6 seconds" in near.communicate(timeout=60)[1]
    assert near.returncode == 2
    assert not is_running(client)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_runs_on_after_the_near_side_is_ended(start, via, srun, slurm, tmp_path, number):
    near, processes, folder = hanging(start, tmp_path, "--via", via)
    near.send_signal(number)
    near.communicate(timeout=60)
    servers.wait_until(lambda: not any(map(is_running, processes)), "the far side to end")
    servers.wait_until(lambda: not servers.output(slurm("squeue", "-h")), "an empty queue")
    if (via, number) == (srun, signal.SIGKILL):  # Slurm then kills the job outright
        shutil.rmtree(folder, ignore_errors=True)
    servers.wait_until(lambda: not folder.exists(), "the far side's folder to go")


def test_a_cancelled_slurm_job_is_exit_2(start, srun, slurm, tmp_path):
    near, processes, _ = hanging(start, tmp_path, "--via", srun)
    servers.output(slurm("scancel", "--partition=gpu"))
    near.communicate(timeout=60)
    assert near.returncode == 2
    servers.wait_until(lambda: not any(map(is_running, processes)), "the far side to end")


@pytest.mark.parametrize("via", ["srun", "srun_behind_ssh"], indirect=True)
def test_a_queue_time_out_is_exit_2_and_leaves_no_job(probe, via, slurm):
    code, _, err = probe("judge", "x", "--via", f"{via} -p stopped", "--via-timeout", 2)
    assert "Unable to allocate resources" in err
    assert (code, "raise --via-timeout" in err) == (2, True), err
    assert not servers.output(slurm("squeue", "-h", "--states=PENDING,RUNNING"))


def test_a_job_leaves_the_queue_when_the_near_side_is_killed(start, srun, slurm):
    near = start("judge", "x", "--via", f"{srun} -p stopped")
    servers.wait_until(lambda: servers.output(slurm("squeue", "-h", "--states=PENDING")), "the job to queue")
    near.kill()
    near.communicate()
    servers.wait_until(lambda: not servers.output(slurm("squeue", "-h")), "an empty queue")


def test_one_machine_failing_ends_the_work_on_the_others(start, ssh, tmp_path):
    fails = wrapper(tmp_path, "fails", "while [ ! -e marker ]; do sleep 0.1; done; exit 7")
    near = start("hang", tmp_path / "marker", "other", "--via", ssh, "--via", fails)
    assert "status 7" in near.communicate(timeout=60)[1]
    assert not any(map(is_running, (tmp_path / "marker").read_text().split()[:3]))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program box", "cannot start no-such-program"),
        ("'ssh box", "cannot split"),
        (" ", "--via is empty"),
        ("sh -c 'exec \"$@\" </dev/null' sh", "must pass standard input on"),
        ("sh -c 'echo denied >&2; exit 255' sh", "status 255 before Python answered"),
        ("sh -c 'sleep 600' sh", "no answer in 3 seconds"),
        ("{python} -c 'import pty, sys; pty.spawn(sys.argv[1:])'", "opens a terminal"),
        ("{srun} --ntasks=2", "several copies"),
    ],
)
def test_a_command_that_cannot_work_is_explained(probe, srun, command, message):
    via = command.format(python=sys.executable, srun=srun)
    timeout = 3 if "sleep" in command else 60
    code, _, err = probe("judge", "x", "--via", via, "--via-timeout", timeout)
    assert (code, message in err) == (2, True), err[-600:]


def test_a_login_banner_is_harmless_and_a_missing_module_is_named(probe, tmp_path):
    write(tmp_path, {"k.py": "import no_such_module"})
    code, _, err = probe("run", "k.py", "--via", wrapper(tmp_path, "login", 'printf Welcome; exec "$@"'))
    assert (code, "has no module no_such_module" in err, "--via-python" in err) == (2, True, True), err


@pytest.mark.parametrize(("name", "races"), [("mirage", 0), ("mirage", 2), ("my-wrapper", 2)])
def test_the_emulator_is_labelled_and_never_timed(probe, tmp_path, name, races):
    """The wrapper imitates the documented output of AMD's emulator, which no package here provides."""
    (tmp_path / "log").write_text("".join(f"{RACE.format(wave)}\n" for wave in range(races)))
    via = wrapper(tmp_path, name, 'cat log >&2; shift 4; exec "$@"') + " run --profile mi300x --"
    code, result, err = probe("judge", "x", "--via", via)
    assert (code, result["timing"], result["verification"]["mode"]) == (0, None, "rocjitsu"), err
    notes = result["verification"]["notes"]
    assert notes[1:] == [RACE.format(0).removesuffix("\nEND_RACE")] * bool(races)
    assert ("2 race report(s), of 1 kind(s)" if races else "no race") in notes[0]
    assert "times of AMD's emulator mean nothing" in probe("judge", "x", "y", "--via", via)[2]


def test_an_ordinary_machine_keeps_its_times(probe):
    result = probe("judge", "x", "--via", "env")[1]
    assert (result["timing"], result["verification"]["environment"]["via"]) == ("a time", "env")


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("mirage run --profile mi300x --plugin race --", True),
        ("ssh box /opt/rocm/bin/mirage run --", True),
        ("ssh box 'rocjitsu --config c.json --'", True),
        ("ssh mirage", False),
        ("docker exec -i rocjitsu", False),
    ],
)
def test_the_emulator_is_told_from_a_host_of_its_name(command, named):
    assert rocjitsu.is_named_in(shlex.split(command)) is named


def test_a_result_may_hold_only_records():
    with pytest.raises(CouldNotRunError, match="not a record"):
        parcel.unpack_result(pickle.dumps(("", Path.home)))


def test_only_what_a_kernel_uses_is_sent(tmp_path):
    used = {
        "pkg/__init__.py": "",
        "pkg/ops/k.py": "from ..util import a\nimport pkg.more\nSOURCE = 'csrc/k.hip'",
        "pkg/util.py": "from . import deep",
        "pkg/deep.py": "def broken(:",
        "pkg/more.py": "",
        "pkg/ops/csrc/k.hip": '#include "../k.h"\n#include <hip/hip_runtime.h>',
        "pkg/ops/k.h": '#include "k.h"',
    }
    write(tmp_path, {**used, "pkg/ops/other.py": "", "pkg/ops/.env": "", "pkg/ops/weights.pt": ""})
    assert set(files.needed_by([tmp_path / "pkg/ops/k.py"])) == {tmp_path / name for name in used}


def test_includes_and_imports_are_looked_up_in_the_search_folders(tmp_path):
    used = {
        "k.hip": "#include <lib/a.h>",
        "k.py": "import b",
        "inc/lib/a.h": '#include "c.h"',
        "inc/b.py": "",
    }
    write(tmp_path, {**used, "inc/c.h": "", "inc/unused.h": ""})
    found = files.needed_by([tmp_path / "k.hip", tmp_path / "k.py"], [tmp_path / "inc"])
    assert set(found) == {tmp_path / name for name in [*used, "inc/c.h"]}
