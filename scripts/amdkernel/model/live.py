"""Run a model file: `make_model(device)`, `make_inputs(device)` and, optionally, `run(model, inputs)`."""

from __future__ import annotations

import gzip
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from amdkernel.harness import roofline
from amdkernel.harness.machine import Machine, find_machine
from amdkernel.harness.options import Options
from amdkernel.harness.task import seed_everything
from amdkernel.harness.tracebacks import explain
from amdkernel.modules import load_module
from amdkernel.traces.events import PEAKS_KEY

_WARM_UP_STEPS = 3


class LiveModel:
    def __init__(self, path: Path, machine: Machine) -> None:
        self.path, self.machine = path, machine
        torch.set_grad_enabled(False)
        with self.blamed("importing it"):
            module = load_module(path)
        if missing := [name for name in ("make_model", "make_inputs") if not hasattr(module, name)]:
            raise CouldNotRunError(
                f"{path} lacks {missing[0]}(device); see examples/llama/model.py in the skill"
            )
        seed_everything(0)
        with self.blamed("make_model"):
            self.model = module.make_model(machine.device)
        if not isinstance(self.model, torch.nn.Module):
            raise CouldNotRunError(f"{path}: make_model must return a torch.nn.Module")
        with self.blamed("make_inputs"):
            self.inputs = module.make_inputs(machine.device)
        self._run = getattr(module, "run", _call)

    def step(self) -> Any:
        """It may change its inputs, so it gets copies."""
        inputs = tree_map_only(torch.Tensor, _copy, self.inputs)
        result = self._run(self.model, inputs)
        self.machine.synchronize()
        return result

    def profile(self, path: Path, steps: int = 1, stacks: bool = False, peaks: Any = None) -> None:
        kinds = torch.profiler.ProfilerActivity
        activities = [kinds.CPU, kinds.CUDA] if self.machine.is_gpu else [kinds.CPU]
        with torch.profiler.profile(activities=activities, record_shapes=True, with_stack=stacks) as profiler:
            if peaks:
                profiler.add_metadata_json(PEAKS_KEY, json.dumps(peaks))
            for _ in range(steps):
                self.step()
        profiler.export_chrome_trace(str(path))

    @contextmanager
    def blamed(self, activity: str) -> Iterator[None]:
        try:
            yield
        except CouldNotRunError:
            raise
        except (Exception, SystemExit) as error:
            raise CouldNotRunError(f"{self.path}: {activity} failed: {explain(error)}") from None


def machine_for(path: Path, device: str | None) -> Machine:
    return find_machine(Options(path, path, device))


def record_trace(path: Path, device: str | None, steps: int, stacks: bool) -> bytes:
    """A gzipped trace of warm steps, with what a copy and a GEMM reach on this GPU."""
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        machine = machine_for(path, device)
        if machine.is_emulated:
            raise CouldNotRunError(
                "this GPU is AMD's emulator, whose times mean nothing; profile on a real one"
            )
        live = LiveModel(path, machine)
        peaks = _measure_peaks() if live.machine.is_gpu else None
        with live.blamed("running the model"):
            for _ in range(_WARM_UP_STEPS):
                live.step()
            live.profile(Path(folder, "trace.json"), steps, stacks, peaks)
        return gzip.compress(Path(folder, "trace.json").read_bytes(), compresslevel=3)


def _measure_peaks() -> dict[str, Any]:
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    found = {hardware.dtype_key(str(dtype)): roofline.from_measurement(dtype) for dtype in dtypes}
    rates = {name: each.tflops for name, each in found.items()}
    return {"gb_s": max(each.gb_s for each in found.values()), **rates}


def _call(model: Any, inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return model(**inputs)
    return model(*inputs) if isinstance(inputs, (tuple, list)) else model(inputs)


def _copy(tensor: Any) -> Any:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)
