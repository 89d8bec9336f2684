"""Inline assembly: waits, barriers, hints, and plain vector arithmetic on the statement's own operands."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

from amdkernel.emulator.translate import floats, integers, system
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.cross_lane import dpp, first_lane
from amdkernel.emulator.translate.ir import float_bits
from amdkernel.emulator.translate.ir_types import Type, Untranslatable

_NO_EFFECT = re.compile(
    r"s_(nop|setprio|sleep|wait_\w+|barrier_signal|waitcnt_\w+)|v_nop|buffer_(inv|wbl2|wbinvl1\w*)"
)
_OPERAND = re.compile(r"\$\{?(\d+)\}?")
_MODIFIER = re.compile(r"\s(\w+):(\[.*?\]|\w+)|\s(row_mirror|row_half_mirror)\b")
_DPP_CONTROLS = {
    "row_shl": 0x100,
    "row_shr": 0x110,
    "row_ror": 0x120,
    "row_newbcast": 0x150,
    "wave_shl": 0x12F,
}
_DPP_CONTROLS |= {
    "wave_rol": 0x133,
    "wave_shr": 0x137,
    "wave_ror": 0x13B,
    "row_mirror": 0x140,
    "row_half_mirror": 0x141,
}
_FLOAT_NAMES = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "fma": "fma",
    "fmac": "fma",
    "exp": "exp2",
    "log": "log2",
}
_FLOAT_NAMES |= {"min": "minnum", "max": "maxnum", "min3": "minnum", "max3": "maxnum", "sqrt": "sqrt"}
_INTEGER_STEPS = {"lshl": "shl", "mul_lo": "mul", "add3": "add_add", "or3": "or_or"}
Operands = Sequence[Sequence[Register]]


def translate_assembly(
    code: Code, text: str, constraints: str, result: Type, types: Sequence[Type], arguments: Operands
) -> list[Register]:
    outputs = result.members if result.is_structure else [result] * bool(result.widths)
    kinds = [*outputs, *types]
    # Operands are held as dwords.
    values = [[code.constant(0)] * len(_dwords(kind)) for kind in outputs]
    values += [
        code.repack(value, kind.widths, _dwords(kind)) for kind, value in zip(types, arguments, strict=True)
    ]
    names = list(range(len(values)))
    for number, constraint in enumerate(constraints.split(",")[: len(values)]):
        if constraint == "s" and code.known(values[number][0]) is None:
            values[number] = [first_lane(code, value) for value in values[number]]
        if constraint.isdigit():
            names[number], values[int(constraint)] = int(constraint), values[number]
    for line in text.splitlines():
        statement = _OPERAND.sub(lambda found: f"${names[int(found[1])]}", re.split(";|//", line)[0]).strip()
        try:
            _statement(code, statement, values)
        except (Untranslatable, KeyError, ValueError, IndexError):
            raise Untranslatable(f"inline assembly ({line.strip()})") from None
    return [
        part
        for n, kind in enumerate(outputs)
        for part in code.repack(values[n], _dwords(kinds[n]), kind.widths)
    ]


def _dwords(kind: Type) -> list[int]:
    return [32] * -(-sum(kind.widths) // 32)


def _statement(code: Code, statement: str, values: list[list[Register]]) -> None:
    mnemonic, rest = [*statement.split(None, 1), "", ""][:2]
    if not mnemonic or _NO_EFFECT.fullmatch(mnemonic):
        return
    if mnemonic in ("s_barrier", "s_barrier_wait"):
        code.emit("barrier")
    elif mnemonic == "s_waitcnt":
        rest = _OPERAND.sub(lambda found: str(code.immediate(values[int(found[1])][0])), rest)
        if found := re.search(r"vmcnt\(\s*(\w+)\s*\)", rest):
            code.emit("wait", immediates=[int(found[1], 0)])
        elif "cnt" not in rest:
            system.wait(code, int(rest, 0))
    else:
        _vector_instruction(code, re.sub("_(e32|e64|dpp)$", "", mnemonic), rest, values)


def _vector_instruction(code: Code, mnemonic: str, text: str, values: list[list[Register]]) -> None:
    modifiers = {name or flag: value for name, value, flag in _MODIFIER.findall(text)}
    target, *operands = (operand.strip() for operand in _MODIFIER.sub("", text).split(","))
    if target[:1] != "$":
        raise Untranslatable(target)
    old = values[int(target[1:])]
    sources = [_source(code, mnemonic, operand, values) for operand in operands]
    if re.match(r"v_(fmac|dot\dc)", mnemonic):
        sources.append(old)
    writes = code.constant(1)
    if modifiers:
        read, writes = _dpp(code, sources[0][0], modifiers)
        sources[0] = [read]
    results = [_compute(code, mnemonic, [source[index] for source in sources]) for index in range(len(old))]
    values[int(target[1:])] = [code.select(writes, new, kept) for new, kept in zip(results, old, strict=True)]


def _source(code: Code, mnemonic: str, operand: str, values: list[list[Register]]) -> list[Register]:
    if operand.startswith("$"):
        return values[int(operand[1:])]
    if mnemonic.endswith("_f32") and (inner := re.fullmatch(r"abs\((.*)\)|\|(.*)\|", operand)):
        return [code.field(value, 0, 31) for value in _source(code, mnemonic, inner[1] or inner[2], values)]
    is_real = "." in operand and mnemonic.endswith("32")
    return [code.constant(float_bits(float(operand), "float") if is_real else int(operand, 0) % 2**32)]


def _dpp(code: Code, value: Register, modifiers: dict[str, str]) -> tuple[Register, Register]:
    rows, banks = (int(modifiers.pop(name, "15"), 0) for name in ("row_mask", "bank_mask"))
    gives_zero = modifiers.pop("bound_ctrl", None) is not None
    ((name, amount),) = modifiers.items()
    if name == "quad_perm":
        control = sum(int(lane) << 2 * place for place, lane in enumerate(amount[1:-1].split(",")))
    else:
        control = (
            {"15": 0x142, "31": 0x143}[amount]
            if name == "row_bcast"
            else _DPP_CONTROLS[name] + int(amount or "0", 0)
        )
    return dpp(code, value, control, rows, banks, gives_zero)


def _compute(code: Code, mnemonic: str, words: Sequence[Register]) -> Register:
    halves: Callable[[Register], list[Register]] = lambda word: code.repack([word], [32], [16, 16])  # noqa: E731
    if mnemonic in ("v_mov_b32", "v_mov_b64", "v_accvgpr_read_b32", "v_accvgpr_write_b32"):
        return words[0]
    if mnemonic == "v_perm_b32":
        return integers.permute_bytes(code, *words)
    if mnemonic == "v_rcp_f32":
        return floats.arithmetic(code, "fdiv", "float", floats.number(code, 1, "float"), words[0])
    if found := re.fullmatch(r"v_dot2c?_f32_(b?f16)", mnemonic):
        return floats.dot(code, floats.KINDS[found[1]], halves(words[0]), halves(words[1]), words[2])
    if found := re.fullmatch(r"v_cvt_(?:pk_)?(b?f16)_f32", mnemonic):
        return code.pack([floats.convert(code, word, "float", floats.KINDS[found[1]]) for word in words], 16)
    if mnemonic == "v_cvt_f32_f16":
        return floats.convert(code, halves(words[0])[0], "half", "float")
    if found := re.fullmatch(r"v_(pk_)?(\w+)_(f16|f32)", mnemonic):
        name, kind = _FLOAT_NAMES[found[2]], floats.KINDS[found[3]]
        if kind == "float":
            return _real(code, name, kind, words)
        pairs = list(zip(*map(halves, words), strict=True))
        return code.pack([_real(code, name, kind, pair) for pair in pairs[: 2 if found[1] else 1]], 16)
    if found := re.fullmatch(r"v_(lshl|lshr|ashr)rev_[bi]32", mnemonic):
        return code.integer(_INTEGER_STEPS.get(found[1], found[1]), words[1], words[0])
    if found := re.fullmatch(
        r"v_(and|or|xor|add|sub|mul_lo|add3|or3|and_or|lshl_or|lshl_add)_[bu]32", mnemonic
    ):
        result = words[0]
        for step, word in zip(_INTEGER_STEPS.get(found[1], found[1]).split("_"), words[1:], strict=True):
            result = code.integer(_INTEGER_STEPS.get(step, step), result, word)
        return result
    raise Untranslatable(mnemonic)


def _real(code: Code, name: str, kind: str, words: Sequence[Register]) -> Register:
    if name.endswith("num"):
        return functools.reduce(lambda a, b: floats.arithmetic(code, name, kind, a, b), words)
    return floats.arithmetic(code, name, kind, *words)
