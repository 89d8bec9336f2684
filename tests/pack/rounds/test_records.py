"""Nothing in the output folder is overwritten, and damage to it is survived."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from amdkernel.cli import CouldNotRunError
from amdkernel.rounds import lessons, record
from rounds.made_up import history, save


def test_records_read_back_as_written(tmp_path):
    rounds = history(1.0, "wrong", ["spills"])
    assert record.read_rounds(save(tmp_path, rounds)) == rounds


def test_numbers_follow_the_highest_and_are_never_shared(tmp_path):
    (tmp_path / "round-9").mkdir()
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(record.claim_folder, [tmp_path] * 20)) == list(range(10, 30))


@pytest.mark.parametrize("damage", ["", "[]", '{"format": 1}', {"goal": "fast"}, {"timing": 3}])
def test_a_damaged_record_is_left_out_with_a_warning(tmp_path, capsys, damage):
    parent = save(tmp_path, history(1.0, 1.05))
    path = parent / "round-1" / record.RECORD
    path.write_text(
        damage if isinstance(damage, str) else json.dumps({**json.loads(path.read_text()), **damage})
    )
    assert [one.number for one in record.read_rounds(parent)] == [2]
    assert "round-1" in capsys.readouterr().err


def test_a_newer_format_is_refused(tmp_path):
    parent = save(tmp_path, history(1.0))
    (parent / "round-1" / record.RECORD).write_text('{"format": 2}')
    with pytest.raises(CouldNotRunError, match="update the pack"):
        record.read_rounds(parent)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lessons_keep_the_users_edits_and_stay_one_line_of_text(tmp_path, encoding):
    (tmp_path / lessons.FILE).write_text(
        "My notes\r\n- caf\N{LATIN SMALL LETTER E WITH ACUTE}", encoding=encoding
    )
    for _ in range(2):
        lessons.add(tmp_path, history(1.0)[0], ["a[i] * <b>\n- c\\d"])
    added = "a[i] * <b> - c\\d (from norm, triton, round 1, Test GPU)"
    assert lessons.read(tmp_path) == ["caf\N{LATIN SMALL LETTER E WITH ACUTE}", added]
    assert (tmp_path / lessons.FILE).read_text(encoding=encoding).startswith("My notes")


def test_lessons_are_only_ever_appended_to(tmp_path):
    mixed = "- na\N{LATIN SMALL LETTER I WITH DIAERESIS}ve\n".encode() + b"- caf\xe9\n"
    (tmp_path / lessons.FILE).write_bytes(mixed)
    lessons.add(tmp_path, history(1.0)[0], ["x"])
    assert (tmp_path / lessons.FILE).read_bytes() == mixed + b"- x (from norm, triton, round 1, Test GPU)\n"
