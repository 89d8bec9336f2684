"""Reading users' files, and what every script shares."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from amdkernel import cli, processes
from amdkernel.modules import load_module
from amdkernel.text import read_text


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_module_loads_in_any_encoding(tmp_path, encoding):
    path = tmp_path / "my-kernel.v2.py"
    path.write_bytes("unit = 'µs'\r\n".encode(encoding))
    assert read_text(path) == "unit = 'µs'\n"
    assert load_module(path).unit == "µs"


def test_files_of_one_name_stay_apart_and_are_read_afresh(tmp_path):
    for value, folder in enumerate("aba"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "kernel.py").write_text(f"value = {value}")
        assert load_module(tmp_path / folder / "kernel.py").value == value


def test_a_module_imports_its_neighbour_and_defines_a_dataclass(tmp_path):
    (tmp_path / "tiles.py").write_text("SIZE = 64")
    (tmp_path / "kernel.py").write_text(
        "import dataclasses, tiles\n@dataclasses.dataclass\nclass Tile:\n    size: 'int' = tiles.SIZE"
    )
    assert load_module(tmp_path / "kernel.py").Tile().size == 64


@pytest.mark.parametrize(("name", "said"), [("missing", "does not exist"), (".", "is a folder")])
def test_an_unreadable_file_is_named(tmp_path, name, said):
    with pytest.raises(cli.CouldNotRunError, match=said):
        read_text(tmp_path / name)


def test_json_is_strict():
    assert json.loads(cli.to_json({"a": (float("nan"), Path("x"))})) == {"a": [None, "x"]}


def test_could_not_run_is_exit_2_and_still_json(capsys):
    def main(_arguments):
        raise cli.CouldNotRunError('no "GPU"')

    with pytest.raises(SystemExit) as stop:
        cli.run_script(cli.new_parser(""), main, ["--json"])
    assert stop.value.code == 2
    assert json.loads(capsys.readouterr().out) == {"error": 'no "GPU"'}


def test_a_byte_that_does_not_decode_spoils_nothing_else(tmp_path):
    (tmp_path / "log").write_bytes("5 µs, 6 µ".encode()[:-1])
    assert read_text(tmp_path / "log") == "5 µs, 6 \ufffd"


def test_a_program_that_does_not_start_or_end_is_reported(tmp_path):
    assert not processes.run([tmp_path / "absent"]).started
    with pytest.raises(cli.CouldNotRunError, match="cannot start"):
        processes.run_tool([tmp_path / "absent"])
    with pytest.raises(cli.CouldNotRunError, match="did not finish"):
        processes.run_tool(["sleep", "600"], timeout=0.1)
    done = processes.run(["sh", "-c", "cat; printf '\\377no' >&2; exit 3"], stdin=b"given")
    assert (done.stdout, done.failure) == ("given", "exit status 3: \ufffdno")


def test_a_time_limit_ends_the_programs_children_too(tmp_path):
    os.mkfifo(tmp_path / "held")
    with ThreadPoolExecutor() as pool:
        ending = pool.submit((tmp_path / "held").read_text)  # returns once no process holds the pipe
        assert (
            processes.run(["sh", "-c", "sleep 600 > held & wait"], cwd=tmp_path, timeout=1).returncode is None
        )
        assert ending.result(timeout=60) == ""
