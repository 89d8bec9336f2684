import os
import shlex
import tempfile
from pathlib import Path

import pytest

from remote import servers


@pytest.fixture(scope="session")
def ssh():
    with tempfile.TemporaryDirectory() as folder, servers.sshd(servers.installed(), Path(folder)) as login:
        yield login


@pytest.fixture(scope="session")
def slurm():
    # pytest's own folders have names too long for a socket.
    with tempfile.TemporaryDirectory() as folder, servers.slurm(servers.installed(), Path(folder)) as command:
        yield command


@pytest.fixture(scope="session")
def srun(slurm):
    return shlex.join(slurm("srun", "--ntasks=1"))


@pytest.fixture(scope="session")
def srun_behind_ssh(ssh, srun):
    """For root, the login is under another name, and Slurm must be shown the real one."""
    return f"{ssh} {'unshare --map-root-user' if os.geteuid() == 0 else ''} {srun}"
