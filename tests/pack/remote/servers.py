"""A real sshd and a real one-node Slurm on loopback, from the packages that apt offers."""

import fcntl
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from amdkernel.remote import agent

PACKAGES = ["openssh-server", "openssh-client", "slurmctld", "slurmd", "slurm-client", "munge"]


def installed():
    """The packages, unpacked into a cache. That needs no root and changes nothing in the system."""
    if not shutil.which("apt-get"):
        pytest.skip("sshd and Slurm are fetched with apt-get, which this system lacks")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "skillpack-dev"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "servers.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=cache) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "servers").exists():
            _unpack(Path(scratch))
            Path(scratch, "root").rename(cache / "servers")
    return cache / "servers"


def _unpack(scratch):
    for name in ("lists", "archives"):
        (scratch / name / "partial").mkdir(parents=True)
    settings = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=1"]
    apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    subprocess.run([*apt, "update"], check=True)
    download = ["install", "--download-only", "--reinstall", "--no-install-recommends", *PACKAGES]
    subprocess.run([*apt, *download], check=True)
    for package in (scratch / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, scratch / "root"], check=True)


def program(prefix, name):
    """The words that run one of the unpacked programs with its libraries."""
    libraries = [*prefix.glob("usr/lib/*-linux-gnu"), *prefix.glob("usr/lib/*/slurm-wlm")]
    return ["env", f"LD_LIBRARY_PATH={os.pathsep.join(map(str, libraries))}", str(find(prefix, name))]


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} seconds for {what}"
        time.sleep(0.1)
    return result


@contextmanager
def sshd(prefix, folder):
    """Yields the command that logs in."""
    for key in ("host", "user"):
        subprocess.run(
            [*program(prefix, "ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", folder / key], check=True
        )
    port, user, wrapper = free_port(), getpass.getuser(), []
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\n"
        + "".join(  # OpenSSH 9.8 and later have these helper programs
            f"Sshd{path.name.removeprefix('sshd-')}Path {path}\n" for path in prefix.glob("usr/lib/*/sshd-*")
        )
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        # As root, sshd needs a system account. It runs as an ordinary user who exists in its namespace only.
        user = "tester"
        (folder / "passwd").write_text(f"root:*:0:0::/:/bin/sh\n{user}:*:4242:4242::{folder}:/bin/sh\n")
        become = 'mount --bind "$0" /etc/passwd && exec unshare --map-user=4242 --map-group=4242 "$@"'
        wrapper = ["unshare", "--mount", "sh", "-c", become, folder / "passwd"]
    settings = ["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none"]
    settings += [f"UserKnownHostsFile={folder}/known_hosts"]
    login = [*program(prefix, "ssh"), "-F", "none", "-i", folder / "user", "-p", port]
    login += [*(f"-o{setting}" for setting in settings), f"{user}@127.0.0.1"]
    log = folder / "sshd.log"
    with daemon(
        [*wrapper, *program(prefix, "sshd"), "-D", "-e", "-f", folder / "sshd_config"], log
    ) as server:
        wait_until(lambda: "listening" in log.read_text() or server.poll() is not None, "sshd")
        assert server.poll() is None, log.read_text()
        yield shlex.join(map(str, login))


@contextmanager
def slurm(prefix, folder):
    """Yields a function that gives a Slurm command's words. The partition `stopped` never starts a job."""
    host, user = socket.gethostname().partition(".")[0], getpass.getuser()
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
PluginDir={next(prefix.glob("usr/lib/*/slurm-wlm"))}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MailProg=/bin/true
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=gpu Nodes={host} Default=YES State=UP
PartitionName=stopped Nodes={host} State=DOWN
"""
    )

    def command(name, *arguments):
        return ["env", f"SLURM_CONF={folder}/slurm.conf", *program(prefix, name), *arguments]

    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    munged = [
        *program(prefix, "munged"),
        "--foreground",
        "--force",
        f"--socket={folder}/munge.socket",
        *files,
    ]
    with ExitStack() as running:
        running.enter_context(daemon(munged, folder / "munged.log"))
        wait_until((folder / "munge.socket").exists, "munged")
        running.enter_context(daemon(command("slurmctld", "-D"), folder / "slurmctld.log"))
        node = command("slurmd", "-D", "-d", find(prefix, "slurmstepd"))
        running.enter_context(daemon(node, folder / "slurmd.log"))
        wait_until(
            lambda: "idle" in output(command("sinfo", "-hp", "gpu", "-o", "%T")).split(), "Slurm's node"
        )
        yield command


@contextmanager
def daemon(command, log):
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        yield process
    finally:
        agent.send_signal([process.pid, *agent.descendants(process.pid)], 9)
        process.wait()


def output(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


def find(prefix, name):
    return next(path for each in (name, f"{name}-wlm") for path in prefix.glob(f"usr/*bin/{each}"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
