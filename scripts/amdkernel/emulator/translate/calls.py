"""The table of intrinsics and library functions that have a model. Other modules fill it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.ir_types import Type


@dataclass
class Call:
    match: re.Match[str]  # of the callee's name
    type: Type
    types: Sequence[Type]
    arguments: Sequence[Sequence[Register]]
    line: str = ""

    def __getitem__(self, index: int) -> Register:
        """A scalar argument."""
        return self.arguments[index][0]


Model = Callable[[Code, Call], Sequence[Register] | None]
ScalarModel = Callable[[Code, Call], Register]
_MODELS: list[tuple[re.Pattern[str], Model]] = []
_OVERLOADS = r"(?:\.(?:v\d+)?(?:[ifp]|bf)\d+|\.sl_\w+)*"


def model(pattern: str) -> Callable[[Model], Model]:
    """`pattern` matches a name without `llvm.` or `llvm.amdgcn.`, and without its types. A dot is a dot."""

    def register(function: Model) -> Model:
        _MODELS.append((re.compile(f"(?:{pattern.replace('.', '[.]')}){_OVERLOADS}"), function))
        return function

    return register


def elementwise(pattern: str) -> Callable[[ScalarModel], ScalarModel]:
    """A model for scalars, which is applied to each element of vectors."""

    def register(function: ScalarModel) -> ScalarModel:
        def on_vectors(code: Code, call: Call) -> list[Register]:
            types = [kind.scalar for kind in call.types]
            results = []
            for index in range(len(call.type.widths)):
                arguments = [[argument[index % len(argument)]] for argument in call.arguments]
                results.append(function(code, Call(call.match, call.type.scalar, types, arguments)))
            return results

        model(pattern)(on_vectors)
        return function

    return register


def find_model(name: str) -> tuple[re.Match[str], Model] | None:
    if not name.startswith(("llvm.", "__")):
        return None
    short = name.removeprefix("llvm.").removeprefix("amdgcn.")
    return next(((match, found) for pattern, found in _MODELS if (match := pattern.fullmatch(short))), None)
