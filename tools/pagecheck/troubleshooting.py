"""Generate the tables of the troubleshooting reference from the checker's catalogue."""

import re
from collections.abc import Iterator
from pathlib import Path

from rocmsetup.checks import catalogue

PAGE = Path(__file__).resolve().parents[2] / "references/setup/troubleshooting.md"
START = "<!-- generated-from causes.ini -->\n"
END = "<!-- generated-end -->\n"


def updated(page: str) -> str:
    return page[: page.index(START)] + START + "\n".join(_lines()) + "\n\n" + page[page.index(END) :]


def _lines() -> Iterator[str]:
    yield from ("", "## Messages", "", "| The log says | Causes, likeliest first |", "|---|---|")
    for message in catalogue.messages():
        wordings = "; ".join(f"`{re.sub(r'[{][a-z]+[}]', '*', wording)}`" for wording in message.wordings)
        yield f"| {wordings} | {', '.join(f'`{cause.id}`' for cause in message.causes)} |"
    causes = catalogue.causes().values()
    for area in dict.fromkeys(cause.area for cause in causes):
        yield from ("", f"## {area}", "", "| Id | Cause | Fix | Found by |", "|---|---|---|---|")
        for cause in (cause for cause in causes if cause.area == area):
            why = cause.summary({})
            fix = re.sub(r"references/\S+\.md", r"`\g<0>`", " ".join(cause.fix))
            yield f"| `{cause.id}` | {why} | {fix} | {'the check' if cause.checked else 'its message'} |"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
