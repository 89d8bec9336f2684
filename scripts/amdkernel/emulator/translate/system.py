"""Thread and workgroup numbers, barriers, waits, hints, printf and assertions."""

from __future__ import annotations

from collections.abc import Sequence

from amdkernel.emulator.translate.calls import Call, model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.ir_types import Untranslatable

_OVERFLOW_MODE = 1 | 23 << 6  # s_setreg's name for bit 23 of the MODE register


@model(
    r"assume|lifetime.\w+|invariant.end|dbg.\w+|experimental.noalias.scope.decl|donothing|sideeffect|prefetch"
    r"|sched(?:.group)?.barrier|iglp.opt|wave.barrier|s.(?:nop|setprio|wait.\w+cnt|dcache.\w+|ttracedata|barrier.signal)"
    r"|buffer.wbinvl1(?:.\w+)?|s.prefetch.data|fake.use"
)
def _no_effect(_code: Code, _call: Call) -> None:
    """These steer the compiler or the hardware's timing."""


@model("expect|canonicalize|(?:launder|strip).invariant.group|ssa.copy|arithmetic.fence")
def _same_value(_code: Code, call: Call) -> Sequence[Register]:
    return call.arguments[0]


@model("ptrmask")
def _mask_pointer(code: Code, call: Call) -> list[Register]:
    return [code.integer("and", call[0], call[1], call.type.bits)]


@model("work(item|group).id.([xyz])")
def _id(code: Code, call: Call) -> list[Register]:
    return [
        code.compute(
            "thread_id" if call.match[1] == "item" else "workgroup_id", (), "xyz".index(call.match[2])
        )
    ]


@model("wave.id")
def _wave_id(code: Code, _call: Call) -> list[Register]:
    return [code.compute("wave_id", ())]


@model("wavefrontsize")
def _wave_size(code: Code, _call: Call) -> list[Register]:
    return [code.constant(code.wave_size)]


@model("(dispatch|kernarg.segment|implicitarg).ptr")
def _packet(code: Code, call: Call) -> list[Register]:
    return [code.compute("packet", (), ("dispatch", "kernarg.segment", "implicitarg").index(call.match[1]))]


@model("s.barrier(?:.wait)?")
def _barrier(code: Code, _call: Call) -> None:
    code.emit("barrier")


@model("__ockl_grid_sync")
def _grid_barrier(code: Code, _call: Call) -> None:
    code.emit("grid_barrier")


@model("__ockl_dm_alloc")
def _allocate(_code: Code, _call: Call) -> None:
    raise Untranslatable("malloc or new in device code")


@model("s.waitcnt")
def _wait(code: Code, call: Call) -> None:
    wait(code, code.immediate(call[0]))


def wait(code: Code, counters: int) -> None:
    """Only direct-to-LDS loads need their wait here, and only CDNA has them."""
    count = counters & 15 | counters >> 10 & 48
    if count < 63:
        code.emit("wait", immediates=[count])


@model("asyncmark")
def _mark(code: Code, _call: Call) -> None:
    code.emit("mark")


@model("wait.asyncmark")
def _wait_for_mark(code: Code, call: Call) -> None:
    code.emit("wait_for_mark", immediates=[code.immediate(call[0])])


@model("s.sleep")
def _sleep(code: Code, _call: Call) -> None:
    code.emit("sleep")


@model("s.mem(?:real)?time|read(?:cycle|steady)counter|s.sendmsg.rtn")
def _clock(code: Code, call: Call) -> list[Register]:
    return [code.field(code.emit("clock", outputs=1)[0], 0, call.type.bits)]


@model("s.setreg")
def _set_register(code: Code, call: Call) -> None:
    if code.immediate(call[0]) != _OVERFLOW_MODE:
        raise Untranslatable("s_setreg, other than for FP16_OVFL")
    code.emit("set_overflow_mode", [call[1]])


@model("endpgm")
def _end(code: Code, _call: Call) -> None:
    code.emit("end_wave")


@model("__assert_?fail|(?:debug|ubsan)?trap")
def _trap(code: Code, call: Call) -> None:
    code.stop(
        "fault",
        "an assertion failed" if "assert" in call.match[0] else "a trap, from abort() or an assertion",
    )


@model("__ockl_(?:printf|fprintf_std(?:err|out))_begin")
def _print_begin(code: Code, _call: Call) -> list[Register]:
    return code.emit("print_begin", outputs=1)


@model("__ockl_f?printf_append_(args|string_n)")
def _print(code: Code, call: Call) -> list[Register]:
    is_string = call.match[1] == "string_n"
    pieces = [call[1]] if is_string else [call[2 + index] for index in range(code.immediate(call[1]))]
    code.emit("print", [call[0], *pieces], (is_string, code.immediate(call[-1])))
    return [call[0]]
