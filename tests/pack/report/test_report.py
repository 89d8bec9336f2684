"""report_run.py, on made-up rounds."""

import json
from html.parser import HTMLParser

import pytest

from amdkernel.rounds import lessons
from rounds.made_up import history, save

SCRIPT = "scripts/report_run.py"
AWKWARD = '</pre><script>alert("x")</script> | ![a](b) ```'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture
def report(tmp_path, run_script):
    def make(rounds, kernels=()):
        op = save(tmp_path / "agent_output", rounds, kernels).parent
        assert run_script(SCRIPT).returncode == 0
        return Page(op / "report.html"), (op / "report.md").read_text(encoding="utf-8")

    return make


def test_both_reports_show_every_round_diff_and_decision(report):
    page, markdown = report(history(0.6, "wrong", 1.2))
    for text in (page.text, markdown):
        for words in (
            "Round 2: wrong (tail)",
            "3 elements are wrong",
            "-BLOCK = 2\n+BLOCK = 3",
            "retry. Fix",
        ):
            assert words in text
        assert "Round 3, at 1.20x over eager PyTorch on Test GPU. The goal of 1.1x is met." in text


def test_bars_are_to_scale_against_the_baseline(report):
    page, markdown = report(history(0.6, "wrong", 1.2))
    slow, best = page.all("rect")
    (line,) = (
        float(path["d"].split()[1].split("H")[0]) for path in page.all("path") if path["class"] == "baseline"
    )
    unit = float(best["y"]) + float(best["height"]) - line
    assert [float(bar["height"]) / unit for bar in (slow, best)] == pytest.approx([0.6, 1.2], abs=0.01)
    assert (slow["class"], best["class"]) == ("bar", "best")
    assert [line.count("#") for line in markdown.splitlines() if line.startswith("round ")] == [20, 0, 40]


def test_untimed_rounds_get_no_bar(report):
    page, markdown = report(history("wrong", []))
    assert not page.all("rect")
    assert "No round was timed" in page.text
    assert "No round was timed" in markdown and "1.00x" not in markdown
    assert "right, not measured" in markdown


def test_users_text_stays_text_and_the_page_stands_alone(report):
    page, markdown = report(history(1.0, notes=[AWKWARD], device=AWKWARD), kernels=[AWKWARD])
    assert page.text.count(AWKWARD) >= 4
    assert not page.all("script")
    assert not [attributes for _, attributes in page.tags if "src" in attributes]
    assert {link["href"] for link in page.all("a")} == {
        f"#{section['id']}" for section in page.all("section")
    }
    (row,) = (line for line in markdown.splitlines() if line.startswith("| 1 "))
    assert row.replace("\\|", "").count("|") == 7
    assert "\\<script\\>" in row
    assert f"````diff\n@@ -0,0 +1 @@\n+{AWKWARD}\n````" in markdown


def test_any_folder_of_the_run_will_do_and_a_lost_kernel_is_survived(tmp_path, run_script):
    parent = save(tmp_path, history(1.0, 1.05))
    (parent / "round-1/kernel.py").unlink()
    for folder in (parent.parent, parent, parent / "round-2"):
        written = json.loads(run_script(SCRIPT, folder, "--json").stdout)["written"]
        assert written == [str(parent.parent / name) for name in ("report.md", "report.html")]
    assert "copy is missing" in (parent.parent / "report.md").read_text()


def test_lessons_and_the_empty_project(tmp_path, run_script):
    assert run_script(SCRIPT).returncode == 2
    assert "No lessons" in run_script(SCRIPT, "--lessons").stdout
    lessons.add(tmp_path, history(1.0)[0], ["pad the rows"])
    assert run_script(SCRIPT, tmp_path, "--lessons").stdout.startswith("- pad the rows (from norm")
