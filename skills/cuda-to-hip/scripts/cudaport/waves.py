"""Rules about a fixed width that meets the wave's. On 64 lanes, 32 throughout is right and raises nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from cudaport import masks, widths
from cudaport.rules import Hit
from cudaport.source import Function, Source, block_end, called_names, word_start

_BUILTIN = word_start("__")
_VOTE = re.compile(rf"{masks.LANE_MASK.pattern}|{_BUILTIN}(?:any|all|reduce_\w+)_sync\b")
# With a project's wrappers, such as WARP_SHFL_DOWN. A member, such as tile.shfl_down, has its tile's width.
_LADDER_STEP = re.compile(r"(?i)(?<![.\w])\w*shfl_(?:up|down|xor)(\w*)\s*(?:<[^<>();]{0,100}>\s*)?\(")
_SPLIT = re.compile(r"(%|/|>>|&(?<!&&))\s*(\w+|\(\s*\w+\s*-\s*1\s*\))")
_COUNTS_WAVES = re.compile(
    r"(?i)<=?\s*\(?\s*\w*(?:warps|waves|(?:warp|wave)_?(?:count|num)|num_?(?:warp|wave))"
)
_BLOCK_SIZE = re.compile(r"(?i)block_?(?:dim|size)|threads|\bblock\b")
_SHARED_ARRAY = re.compile(rf"{_BUILTIN}shared__\b[^;\[]{{0,100}}?\b(\w+)\s*\[([^\]]+)\]")
_EXCHANGE = re.compile(
    r"\b(\w+)\s*\[([\w.]+)\]\s*[-+*|&^]?=(?!=)[^;]{0,200}?\b\1\s*\[\s*\2\s*[-+^]\s*(\w+)\s*\]"
)
_NEIGHBOUR = re.compile(r"\[\s*[\w.]+\s*[-+^]\s*\w+\s*\]")  # a quick test for _EXCHANGE
_LOOP = re.compile(
    rf"{word_start('for')}\s*\([\w\s]*?\b(?P<name>\w+)\s*=(?P<first>[^;]+);"
    r"\s*\w*\s*(?P<test>[<>]=?)?(?P<limit>[^;]*);[^)]*\)\s*"
)
_LONGEST_LOOP = 2000
_MOST_OVERLOADS = 200
_BARRIER = re.compile(r"(?i)sync|barrier")


def scan(sources: Sequence[Source]) -> Iterator[tuple[Source, Hit]]:
    kernels = _CallGraph(sources)
    for source in sources:
        for function in source.functions:
            hits: list[Hit] = []
            if function.on_device:
                hits += [*_lockstep(source, function), *_spin_locks(function), *kernels.hits(function)]
            elif "<<<" in function.text:
                hits += kernels.launcher_hits(source, function)
            yield from ((source, hit) for hit in hits)


class _CallGraph:
    """Which device functions share a kernel with something a wave wide, and which with a fixed width."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.home = {f: source for source in sources for f in source.functions if f.on_device}
        self.named: dict[str, list[Function]] = defaultdict(list)
        for function in self.home:
            self.named[function.name].append(function)
        self.callees = {f: self._resolve(source, called_names(f.text), f) for f, source in self.home.items()}
        self.callers: dict[Function, list[Function]] = defaultdict(list)
        for function, callees in self.callees.items():
            for callee in callees:
                self.callers[callee].append(function)
        self.splits = {f: list(_splits(source, f)) for f, source in self.home.items()}
        self.wide = self._spread({f: witness for f in self.home if (witness := self._witness(f))})
        self.grouped = self._spread({f: "" for f, splits in self.splits.items() if splits})

    def hits(self, function: Function) -> Iterator[Hit]:
        source = self.home[function]
        if function in self.wide:
            for hit in (
                *self.splits[function],
                *_short_shuffles(source, function),
                *_tiles(source, function),
            ):
                yield Hit(
                    hit.offset, hit.rule, f"{hit.what}, in a kernel that also uses {self.wide[function]}"
                )
            yield from _warp_arrays(source, function)
        elif function in self.grouped and source.project.wave_size == 64:
            for call in re.finditer(rf"{_BUILTIN}shfl(_sync)?\s*\(", function.text):
                arguments = source.arguments(function.start + call.end())
                if len(arguments) == (3 if call[1] else 2):
                    what = f"a shuffle from lane {arguments[-1]} with no width, among groups of 32"
                    yield Hit(function.start + call.start(), "shuffle-width", what)

    def launcher_hits(self, source: Source, host: Function) -> Iterator[Hit]:
        launched = re.findall(r"\b(\w+)\s*(?:<[^<>;]{0,200}>\s*)?<<<", host.text)
        witnesses = [self.wide.get(kernel, "") for kernel in self._resolve(source, launched, host)]
        if witnesses and all(witness and not witness.startswith("__") for witness in witnesses):
            for hit in _splits(source, host):
                if "sizeof" not in source.line_text(source.line_of(hit.offset)):  # spare room does no harm
                    yield Hit(hit.offset, hit.rule, f"{hit.what}, for a kernel that uses {witnesses[0]}")

    def _resolve(self, source: Source, names: list[str], caller: Function) -> list[Function]:
        known = (name for name in dict.fromkeys(names) if name != caller.name)
        found = (f for name in known for f in self.named.get(name, ())[:_MOST_OVERLOADS])
        return [f for f in found if self.home[f].path in source.rank]

    def _witness(self, function: Function) -> str:
        """The first thing in it that follows the wave. On 32 lanes every shuffle does."""
        source = self.home[function]
        patterns = [_VOTE.pattern, *(rf"\b{name}\b" for name in masks.mask_macros(source, function))]
        if source.project.wave_size == 32:
            patterns.append(r"\b__shfl\w*")
        if widths.width_names(source, function):
            patterns.append(widths.width_pattern(source, function))
        for use in re.finditer("|".join(patterns), function.text):
            offset = function.start + use.start()
            if not masks.suits_groups_of_32(source, offset):
                return f"{use[0].rstrip('( ')} ({source.path.name}:{source.line_of(offset)})"
        return ""

    def _spread(self, marked: dict[Function, str]) -> dict[Function, str]:
        """Up to each kernel that reaches a marked function, and down to all that those kernels call."""
        for edges in (self.callers, self.callees):
            queue = list(marked)
            for function in queue:
                for other in edges.get(function, ()):
                    if other not in marked:
                        marked[other] = marked[function]
                        queue.append(other)
        return marked


def _fixed_width(source: Source) -> int:
    """The width that is not the wave's."""
    return 32 if source.project.wave_size == 64 else 64


def _is_split(source: Source, split: re.Match[str], offset: int) -> bool:
    width = _fixed_width(source)
    divisor = {"%": width, "/": width, ">>": width.bit_length() - 1, "&": width - 1}[split[1]]
    return source.value(split[2], offset) == divisor


def _splits(source: Source, function: Function) -> Iterator[Hit]:
    """A thread's index or the block's size, cut by the fixed width."""
    names: set[str] | None = None
    for split in _SPLIT.finditer(function.text):
        offset = function.start + split.start()
        if not _is_split(source, split, offset):
            continue
        if names is None:  # a lane's number that is cut again was cut on purpose
            lanes = widths.assigned_from(function, widths.lane_pattern(source, function))
            names = _thread_indices(function, lanes)
        operand = masks.operand_before(function.text, split.start())
        if names.intersection(re.findall(r"\w+", operand)) or _BLOCK_SIZE.search(operand):
            line_start = function.text.rfind("\n", max(split.start() - _LONGEST_LOOP, 0), split.start())
            if "__shared__" not in function.text[max(line_start, split.start() - 200, 0) : split.start()]:
                what = f"{operand} {split[1]} {split[2]} assumes {_fixed_width(source)} lanes"
                yield Hit(offset, "mixed-width", what)


def _thread_indices(function: Function, but: Collection[str] = ()) -> set[str]:
    names = {"threadIdx", "thread_rank", "tid"}
    for name, value in function.assignments:
        if (
            name not in but
            and not re.search(r"[\[/]|>>", value)
            and names.intersection(re.findall(r"\w+", value))
        ):
            names.add(name)
    return names


def _short_shuffles(source: Source, function: Function) -> Iterator[Hit]:
    """A ladder of shuffles that spans the fixed width."""
    width, distances = _fixed_width(source), dict[int | None, int]()
    what, half = f"these shuffles span {width} lanes", width // 2
    for call in _LADDER_STEP.finditer(function.text) if "shfl" in function.text.lower() else ():
        arguments = source.arguments(function.start + call.end())
        if call[0].startswith("__"):
            arguments = arguments[1 if call[1] == "_sync" else 0 :][:2]
        steps = [argument for argument in arguments[1:] if re.fullmatch(r"\w+", argument)]
        if not (
            loop := next(filter(None, (_loop_over(step, function, call.start()) for step in steps)), None)
        ):
            for step in steps[-1:]:
                distances.setdefault(source.value(step, function.start), function.start + call.start())
            continue
        offset = function.start + loop.start()
        first, limit = (source.value(loop[part], offset) for part in ("first", "limit"))
        if first == half or (first, loop["test"], limit) in ((1, "<", width), (1, "<=", half)):
            yield Hit(offset, "mixed-width", what)
    if half in distances and (width == 64 or (half // 2 in distances and width not in distances)):
        yield Hit(distances[half], "mixed-width", what)


def _tiles(source: Source, function: Function) -> Iterator[Hit]:
    for tile in re.finditer(word_start("tiled_partition") + r"\s*<\s*(\w+)\s*>", function.text):
        if source.value(tile[1], function.start) == (width := _fixed_width(source)):
            yield Hit(function.start + tile.start(), "mixed-width", f"this tile has {width} lanes")


def _warp_arrays(source: Source, function: Function) -> Iterator[Hit]:
    if "__shared__" not in function.text:
        return
    text, fixed = function.text, _fixed_width(source)
    lane, wave = widths.lane_pattern(source, function), rf"/\s*{widths.width_pattern(source, function)}"
    lanes, waves = (widths.assigned_from(function, pattern) for pattern in (lane, wave))
    for array in _SHARED_ARRAY.finditer(text):
        name, size, offset = array[1], array[2].strip(), function.start + array.start()
        spelled, count = source.definition(size, offset) or size, source.value(size, offset)
        uses = re.findall(
            word_start(name) + r"\s*\[([^\]]+)\](?:\s*\[[^\]]+\])*\s*(=(?!=))?", text[array.end() :]
        )
        indices = [(index.strip(), bool(is_written)) for index, is_written in uses]
        of_waves = {index for index, _ in indices if index in waves or re.search(wave, index)}
        written = {index for index, is_written in indices if is_written}
        by_lane = any(index in lanes or re.search(lane, index) for index in written)
        by_wave = bool(written & of_waves)
        counts_warps = any(_is_split(source, split, offset) for split in _SPLIT.finditer(spelled))
        if (by_lane and count == fixed == 32) or (counts_warps and (by_wave or _BLOCK_SIZE.search(spelled))):
            yield Hit(offset, "warp-array", f"{name}[{size}] is sized for warps of {fixed}")
        elif (
            not by_wave
            or fixed == 64
            or written - of_waves
            or widths.width_names(source, function) & set(re.findall(r"\w+", spelled))
        ):
            continue
        elif count == 32:  # enough for any block, and right as long as the reader counts the waves
            is_counted = _COUNTS_WAVES.search(text) or re.search(
                rf"(?i)(?:block|threads)[^;]{{0,60}}{wave}", _without_indices(text)
            )
            if any(index not in of_waves for index, _ in indices) and not is_counted:
                yield Hit(offset, "warp-array", f"{name}[{size}] has a row for each of 32 warps")
        elif (
            count is not None
            and re.search(rf"<\s*{re.escape(size)}(?!\w)", text)
            and not _is_counted(source, function, size)
        ):
            yield Hit(offset, "warp-array", f"{name}[{size}] is written once a wave, and read in full")


def _without_indices(text: str) -> str:
    return re.sub(r"(?:thread|block)Idx", "", text)


def _is_counted(source: Source, function: Function, size: str) -> bool:
    """The size comes from the wave's width, through any number of constants."""
    return widths.expands_to(source, size, function.start, re.compile(widths.width_pattern(source, function)))


def _lockstep(source: Source, function: Function) -> Iterator[Hit]:
    """Steps such as `s[t] += s[t + 16]`, in a row or in a loop, with no barrier."""
    text = function.text
    steps = list(_EXCHANGE.finditer(text)) if _NEIGHBOUR.search(text) else []
    indices = _thread_indices(function) if steps else set()
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if (distance := source.value(step[3], function.start)) is not None:
            unguarded = distance <= 32 and following and following[1] == step[1]
            span = text[step.end() : following.start()] if following and unguarded else None
        else:
            span = _warp_loop(source, function, step)
        if span is None or _BARRIER.search(span) or step[2].split(".")[0] not in indices:
            continue
        is_volatile = re.search(rf"\bvolatile\b[^;,)]*\b{step[1]}\b", text)
        if is_volatile or re.search(rf"\b__shared__\b[^;]*\b{step[1]}\b|\*\s*{step[1]}\s*[,)=]", text):
            rule = "volatile-tail" if is_volatile else "warp-synchronous"
            yield Hit(function.start + step.start(), rule, f"the steps on {step[1]} rely on lockstep")
            return


def _warp_loop(source: Source, function: Function, step: re.Match[str]) -> str | None:
    """The body of the loop round `step`, if its stride starts within a warp."""
    if not (loop := _loop_over(step[3], function, step.start())):
        return None
    start, body = loop["first"], loop.end()
    if source.value(start, function.start) not in (16, 32) and not re.search(
        widths.width_pattern(source, function), start
    ):
        return None
    return function.text[body : block_end(function.text, body) if function.text[body] == "{" else step.end()]


def _loop_over(name: str, function: Function, before: int) -> re.Match[str] | None:
    loops = _LOOP.finditer(function.text, max(before - _LONGEST_LOOP, 0), before)
    return next((loop for loop in reversed(list(loops)) if loop["name"] == name), None)


def _spin_locks(function: Function) -> Iterator[Hit]:
    if "atomic" not in function.text:
        return
    for spin in re.finditer(
        r"\bwhile\s*\([^;{]{0,20}\batomic(?:CAS|Exch)\b[^;{]{0,200}\)\s*(?:;|\{\s*\})", function.text
    ):
        before = function.text[: spin.start()]
        one_lane = re.search(r"(?i)(?:threadIdx\.x|tid|lane\w*|rank\(\))\s*==\s*0|!\s*threadIdx", before)
        if not one_lane and not re.search(r"\bdo\b", before):
            yield Hit(function.start + spin.start(), "spin-lock", "every lane may spin on this lock")
