"""Check each fenced block by the means that its language has."""

import ast
import json
import re
import textwrap
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

from amdkernel.processes import run_tool
from amdkernel.text import read_text
from amdkernel.toolchain.assembler import assemble
from pagecheck import hip_blocks
from pagecheck.pages import Block, Finding

_NOT_CODE = ("text", "markdown", "csv")
_ELLIPSIS = re.compile(r"(?://|#|;)?\s*\.\.\..*")
_EXPECTED_ERROR = re.compile(r"(?://|;)\s*error:(.*)")


def is_code(block: Block) -> bool:
    return block.language not in _NOT_CODE


def check_blocks(blocks: list[Block], root: Path) -> Iterator[Finding]:
    to_compile = []
    for block in blocks:
        if block.unchecked:
            continue
        if block.excerpt:
            yield from _check_excerpt(block, root)
        elif block.rejected:
            yield from _check_rejected(block)
        elif block.language == "hip":
            to_compile.append(block)
        elif block.language in _CHECKS:
            faults = _CHECKS[block.language](block)
            yield from (block.place.finding(block.language, fault) for fault in faults)
        else:
            advice = "name a language that has one, `text` for output, or add `unchecked: REASON`"
            yield block.place.finding("marker", f"no check reads the language {block.language!r}; {advice}")
    yield from hip_blocks.check_together(to_compile)


def _check_excerpt(block: Block, root: Path) -> Iterator[Finding]:
    """Indentation and blank lines aside, each run of lines between ellipses stands in the file, in order."""
    if not (root / block.excerpt).is_file():
        yield block.place.finding("excerpt", f"the pack has no file {block.excerpt}")
        return
    source = "\n" + "".join(f"{line}\n" for line in _significant(read_text(root / block.excerpt)))
    position, run = 0, "\n"
    for line in _significant(block.text):
        if _ELLIPSIS.fullmatch(line):
            position, run = source.index(run, position) + len(run) - 1, "\n"
            continue
        run += f"{line}\n"
        if source.find(run, position) < 0:
            yield block.place.finding("excerpt", f"{block.excerpt} does not go on with: {line}")
            return


def _significant(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _check_rejected(block: Block) -> Iterator[Finding]:
    """A typing mistake fails too, so the block must say which error it earns."""
    expected = _EXPECTED_ERROR.search(block.text)
    if not expected or not (message := expected[1].strip()):
        yield block.place.finding(
            "rejected", "add a comment `error: TEXT` with words of the compiler's error"
        )
        return
    for arch in block.targets:
        build = assemble(block.text, arch) if block.language == "asm" else hip_blocks.build([block], [arch])
        if build.ok:
            yield block.place.finding("rejected", f"marked as rejected, but it builds for {arch}")
        elif not any(message in error for error in hip_blocks.errors(build.log)):
            errors = "; ".join(hip_blocks.errors(build.log))
            yield block.place.finding("rejected", f"on {arch} it fails for another reason: {errors}")


def _assembly(block: Block) -> Iterator[str]:
    for arch in block.targets:
        build = assemble("\n" * block.place.line + block.text, arch, block.place.path.name)
        if not build.ok:
            yield f"does not assemble for {arch}:\n{build.log.rstrip()}"


def _python(block: Block) -> Iterator[str]:
    try:
        tree = ast.parse(textwrap.dedent(block.text), feature_version=(3, 10))
    except SyntaxError as error:
        yield f"line {block.place.line + (error.lineno or 0)}: {error.msg}"
        return
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    if names := {node.attr for node in attributes if ast.unparse(node.value) == "tl"}:
        import triton.language

        yield from (f"Triton has no tl.{name}" for name in names if not hasattr(triton.language, name))


def _bash(block: Block) -> Iterator[str]:
    if (parsed := run_tool(["bash", "-n", "-c", block.text])).returncode:
        yield parsed.stderr.rstrip()


def _data(parse: Callable[[str], object]) -> Callable[[Block], Iterator[str]]:
    def check(block: Block) -> Iterator[str]:
        try:
            parse(block.text)
        except ValueError as error:
            yield str(error)

    return check


_CHECKS: dict[str, Callable[[Block], Iterator[str]]] = {
    "asm": _assembly,
    "python": _python,
    "bash": _bash,
    "json": _data(json.loads),
    "toml": _data(tomllib.loads),
}
