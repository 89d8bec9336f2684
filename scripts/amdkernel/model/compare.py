"""Run a model with and without a patch: did the new kernels run, do the outputs match, and is it faster?"""

from __future__ import annotations

import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_map_only

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.results import WRONG, KernelError
from amdkernel.harness.task import seed_everything
from amdkernel.harness.tracebacks import explain
from amdkernel.model import outputs, timing
from amdkernel.model.emulation import Emulation
from amdkernel.model.live import LiveModel, machine_for
from amdkernel.model.outputs import Outputs
from amdkernel.model.record import Comparison, NewKernel, Request
from amdkernel.model.timing import Version
from amdkernel.modules import load_module
from amdkernel.traces import events, origins
from amdkernel.traces.calls import timeline


@dataclass
class _Observation:
    """One step, under the profiler."""

    calls: Counter[str]  # of operators and GPU kernels, by name
    launched: dict[str, set[str]]  # the kernels under each operator
    outputs: Outputs
    gpu_ms: float  # 0 on the CPU


def compare(request: Request) -> Comparison:
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory(prefix="amdkernel-") as scratch:
        comparer = _Comparer(request, Path(scratch))
        try:
            comparer.run()
        except KernelError as error:
            result = comparer.result
            result.verdict, result.failure, result.reason, result.races = WRONG, error.kind, str(error), []
        return comparer.result


class _Comparer:
    def __init__(self, request: Request, scratch: Path) -> None:
        self.request, self.scratch = request, scratch
        self.machine = machine_for(request.model, request.device)
        self.emulation = Emulation(self.machine, scratch)
        self.live = LiveModel(request.model, self.machine)
        self.result = Comparison(str(request.model), str(request.patch), self.machine.environment())

    def run(self) -> None:
        with self.live.blamed("running the original model"):
            before = self._observe()  # before the patch is imported, which could change the model by itself
        if not any(output.numel() and output.double().isfinite().any() for output in before.outputs.values()):
            raise CouldNotRunError(f"{self.request.model}: a step returns no finite tensor to compare")
        self._load_patch()
        with self.emulation.active(), self._patched():
            after = self._observe()
        with self.live.blamed("running the model after the patch was undone"):
            undone = self._observe()
        self._prove_kernels_ran(before, after)
        self._prove_undone(before, undone)
        exact = self._wider_outputs() if self.request.tolerance is None else None
        self._check_outputs(after.outputs, before.outputs, exact, "")
        if self.emulation.has_run or self.machine.is_emulated:
            self.result.not_measured = "the kernels were emulated, which says nothing about a GPU's speed."
            return
        if not self.machine.is_gpu:
            self.result.notes.append("These are CPU times. They say nothing about a GPU.")
        original, patched = Version("original", nullcontext), Version("patched", self._patched)
        self.result.races.append(timing.race(self.live.step, original, patched))
        self.result.notes += self.result.races[0].host_notes(before.gpu_ms, after.gpu_ms)
        if self.request.compile:
            self._race_compiled(patched, before, exact)

    def _load_patch(self) -> None:
        known = set(torch._C._dispatch_get_all_op_names())
        try:
            with self.emulation.active():
                module = load_module(self.request.patch)
        except (Exception, SystemExit) as error:
            raise CouldNotRunError(f"cannot import {self.request.patch}: {explain(error)}") from None
        if not callable(getattr(module, "apply", None)):
            raise CouldNotRunError(f"{self.request.patch} lacks apply(model); see swap_template.py")
        self.apply = module.apply
        self.registered = {
            name.partition(".")[0] for name in set(torch._C._dispatch_get_all_op_names()) - known
        }
        self.expected = [*self.request.expect, *getattr(module, "EXPECT", [])]

    @contextmanager
    def _patched(self) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                undo = self.apply(self.live.model)
                if isinstance(undo, AbstractContextManager):
                    stack.enter_context(undo)
                elif callable(undo):
                    stack.callback(undo)
                else:
                    raise CouldNotRunError(
                        f"{self.request.patch}: apply(model) must be a context manager, or return the "
                        "function that undoes it; see swap_template.py"
                    )
                yield
        except (CouldNotRunError, KernelError):
            raise
        except (torch.cuda.OutOfMemoryError, ModuleNotFoundError) as error:
            raise CouldNotRunError(f"this machine lacks memory or a module: {explain(error)}") from None
        except Exception as error:
            if gap := self.emulation.gap(error):
                raise CouldNotRunError(f"{gap}\nCompare the model on a GPU, with --via if need be.") from None
            raise KernelError("crash", f"the patched model failed: {explain(error)}") from None

    def _observe(self) -> _Observation:
        seed_everything(0)
        found = outputs.collect(self.live.step())  # it also compiles and autotunes, before the count
        self.live.profile(self.scratch / "step.json")
        trace = events.read(self.scratch / "step.json")
        if self.machine.is_gpu and not trace.kernels:
            raise CouldNotRunError(
                "the profiler saw no GPU kernel. Does make_model put the model on `device`?"
            )
        # An operator with a backward appears a second time inside itself.
        calls = Counter(
            each.name for each in trace.operators if not each.parent or each.parent.name != each.name
        )
        launched = defaultdict(set)
        for kernel in trace.kernels:
            calls[name := origins.short_name(kernel.name)] += 1
            operator = kernel.launch.operator if kernel.launch else None
            while operator:
                launched[operator.name].add(name)
                operator = operator.parent
        return _Observation(calls, launched, found, timeline(trace).busy_ms if trace.kernels else 0)

    def _prove_kernels_ran(self, before: _Observation, after: _Observation) -> None:
        new = [name for name in after.calls if name not in before.calls]
        if self.expected:
            names = [name for name in new if any(text in name for text in self.expected)]
            missing = [text for text in self.expected if not any(text in name for name in new)]
        else:
            names, missing = [name for name in new if name in self.registered], []
            names = names or [name for name in new if "::" not in name and self.machine.is_gpu]
        self.result.kernels = [
            NewKernel(name, after.calls[name], sorted(after.launched[name])) for name in names
        ]
        if missing or not names:
            raise KernelError(
                "did-not-run",
                f"{', '.join(missing) or 'a new operator or kernel'} is not in the patched model's profile, "
                "or is in the original's too. Check that the swap finds its modules and does not fall back. "
                f"What is new: {', '.join(new[:8]) or 'nothing'}. To count one, name it with --expect.",
            )
        idle = sorted(name for name in self.registered if name not in after.calls)
        if idle and not self.expected and len(idle) < 6:  # a library registers many more than it uses
            self.result.notes.append(f"The patch registers {', '.join(idle)}, which NEVER RAN.")
        old = [kernel.name for kernel in self.result.kernels if self._launches_nothing_new(kernel, before)]
        if old:
            self.result.notes.append(f"{', '.join(old)} launched only kernels that the original model has.")

    def _launches_nothing_new(self, kernel: NewKernel, before: _Observation) -> bool:
        return bool(kernel.launched) and all(name in before.calls for name in kernel.launched)

    def _prove_undone(self, before: _Observation, undone: _Observation) -> None:
        if left := [kernel.name for kernel in self.result.kernels if kernel.name in undone.calls]:
            raise KernelError(
                "not-undone",
                f"{left[0]} still runs after the patch is undone, so there is no baseline. Make every change "
                "inside apply(model), and reverse it on leaving.",
            )
        if not all(each.matches for each in outputs.check(undone.outputs, before.outputs, None, None)):
            raise CouldNotRunError(
                "the original model's outputs changed between two runs. Either a step keeps state, such as a "
                "cache or an optimizer, or the patch changes weights and does not restore them."
            )

    def _wider_outputs(self) -> Outputs | None:
        """Widening is exact, so each weight gets its own values back, and one copy of the model is enough."""
        weights = [
            each for each in [*self.live.model.parameters(), *self.live.model.buffers()] if _is_wide(each)
        ]
        dtypes, inputs = [weight.dtype for weight in weights], self.live.inputs
        narrowest = min((dtype.itemsize for dtype in dtypes), default=4)
        wide = torch.float32 if narrowest < 4 else torch.float64

        def widen(tensor: Any) -> Any:
            return tensor.to(wide) if _is_wide(tensor) and tensor.itemsize < wide.itemsize else tensor

        try:
            for weight in weights:
                weight.data = widen(weight.data)
            self.live.inputs = tree_map_only(torch.Tensor, widen, inputs)
            seed_everything(0)
            return outputs.collect(self.live.step())
        except Exception as error:
            reason = str(error).partition("\n")[0][:200]
            self.result.notes.append(
                f"The model does not run in {wide}, so a fixed tolerance is used: {reason}"
            )
            return None
        finally:
            self.live.inputs = inputs
            for weight, dtype in zip(weights, dtypes, strict=True):
                weight.data = weight.data.to(dtype)

    def _check_outputs(self, new: Outputs, original: Outputs, exact: Outputs | None, suffix: str) -> None:
        checks = outputs.check(new, original, exact, self.request.tolerance)
        for each in checks:
            each.name += suffix
        self.result.outputs += checks
        if not all(each.matches for each in checks):
            raise KernelError(
                "outputs",
                "the patched model's outputs differ. Swap in one kernel at a time, and compare its task with "
                "the module that it replaces. If lower precision is intended, give --tolerance.",
            )

    def _race_compiled(self, patched: Version, before: _Observation, exact: Outputs | None) -> None:
        """Each `apply` would make torch.compile start again, so the compiled patch is timed inside one."""
        compiled = self._compiled("torch.compile")
        with self.live.blamed("torch.compile of the original model"), compiled.active():
            self.live.step()
        first = timing.race(self.live.step, compiled, patched)
        torch.compiler.reset()
        with self._patched():
            both = self._compiled("patched and compiled")
            with both.active():
                seen = self._observe()
            second = timing.race(self.live.step, Version("patched", nullcontext), both)
        self._check_outputs(seen.outputs, before.outputs, exact, " under torch.compile")
        if lost := [
            each.name for each in self.result.kernels if not seen.calls.keys() & {each.name, *each.launched}
        ]:
            self.result.notes.append(f"Under torch.compile, {', '.join(lost)} did not appear by that name.")
        self.result.races += [first, timing.chained(first, second)]

    def _compiled(self, name: str) -> Version:
        forward = torch.compile(self.live.model.forward)
        return Version(name, lambda: mock.patch.object(self.live.model, "forward", forward))


def _is_wide(tensor: Any) -> bool:
    """FP8 and narrower weights are part of the model's definition, and stay as they are."""
    return bool(tensor.is_floating_point() and tensor.itemsize > 1)
