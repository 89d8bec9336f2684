"""setup-toolchain.py, on the toolchain that the tests run in, which tools/dev built with the same code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rocmsetup.toolchain import SetupError, Toolchain, apt, default_pins, headers, install

SCRIPT = "skills/rocm-setup/scripts/setup-toolchain.py"


@pytest.fixture
def installed(tmp_path):
    toolchain = Toolchain(tmp_path / "my tools", default_pins())
    toolchain.home.mkdir(parents=True)
    toolchain.prefix.symlink_to(sys.prefix)
    toolchain.rocm.symlink_to(os.environ["ROCM_PATH"])
    for step in install.STEPS:
        (toolchain.home / f"{step.__name__}.done").touch()
    return toolchain


def test_it_ends_in_a_verdict(run_script, installed):
    result = run_script(
        SCRIPT, "--dir", installed.cache, "--json", env={"ROCM_PATH": "/gone", "HIPCXX": "gone"}
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["verdict"] == "right"
    script = '. "$0" && echo "$ROCM_PATH" && command -v clang++'
    shown = subprocess.run(["sh", "-c", script, report["activate"]], capture_output=True, text=True).stdout
    assert shown.splitlines() == [str(installed.rocm), str(installed.prefix / "bin/clang++")]


def test_it_runs_a_command(run_script, installed):
    result = run_script(SCRIPT, "--dir", installed.cache, "--", "sh", "-c", 'echo "$ROCM_PATH"; exit 7')
    assert (result.returncode, result.stdout.strip()) == (7, str(installed.rocm))
    assert "cannot run absent" in run_script(SCRIPT, "--dir", installed.cache, "--", "absent").stderr


def test_an_interrupted_set_up_resumes(tmp_path):
    calls = []

    def first(toolchain):
        calls.append("first")

    def second(toolchain):
        calls.append("second")
        if len(calls) == 2:
            raise OSError("the network is down")

    with pytest.raises(SetupError, match="again to resume"):
        install.set_up(Toolchain(tmp_path, {}), [first, second])
    install.set_up(Toolchain(tmp_path, {}), [first, second])
    assert calls == ["first", "second", "second"]


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        (["10.0.0-1", "7.2.4+dfsg-1~exp2", "6.4.3-5"], "7.2.4+dfsg-1~exp2"),
        (["1:10.0.0-1", "7.1.0-1"], "1:10.0.0-1"),
        (["6.4.3-5"], None),
    ],
)
def test_headers_outlive_the_pinned_release(offered, chosen):
    assert headers.choose_version(offered, "7.2.4", 7) == chosen


def test_only_the_distributions_own_mirror_is_used(monkeypatch):
    listed = "http://vendor.test/linux/ubuntu/ stable\nhttp://mirror.test/ubuntu/ universe\n"
    monkeypatch.setattr(apt, "_output", lambda *command: listed)
    monkeypatch.setattr(apt.shutil, "which", lambda name: name)
    suites = default_pins()["release_headers"]["suites"]
    assert apt.sources_on_own_mirror(suites) == ["deb http://mirror.test/ubuntu/ devel universe"]


def test_users_are_not_sent_to_the_tests_wheel(repo):
    wheel = json.loads((repo / "tools/devenv/pins.json").read_text())["ck_headers"]["wheel"].partition("==")[
        0
    ]
    assert [path for path in Path(repo, "skills/rocm-setup").rglob("*.*") if wheel in path.read_text()] == []
