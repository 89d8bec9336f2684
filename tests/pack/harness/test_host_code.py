"""Host code that was written for a GPU either runs without one, or is no fault of the kernel."""

from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
import triton

from amdkernel.harness.backends.base import Backend, Host
from amdkernel.harness.machine import Machine
from amdkernel.harness.results import KernelError, UnsupportedError
from amdkernel.modules import is_users_file

BACKEND = Backend(Host(Machine("cpu", "gfx942"), Path(), list, lambda: None, nullcontext))
RUNS = [
    "assert x.is_cuda and not x.is_cpu and x.get_device() == 0",
    "assert torch.cuda.get_device_properties(x.device).L2_cache_size == 4 << 20",
    "assert torch.cuda.mem_get_info()[1] == 192 << 30",
    "assert torch.accelerator.current_accelerator().type == 'cuda'; torch.accelerator.synchronize()",
    "torch.empty(3, pin_memory=True).pin_memory().to(0, non_blocking=True)",
    "with torch.device('cuda'), torch.cuda.device_of(x): torch.nn.Linear(4, 2).cuda()(x)",
    "torch.set_default_device('cuda'); torch.zeros(3); torch.set_default_device(None)",
    "assert torch.cuda.IntTensor(2, 3).zero_().dtype == torch.int32",
    "triton.runtime.driver.active.set_current_device(0)",
]
FAILS = {
    "torch.cuda.get_device_properties(0).regs_per_multiprocessor": UnsupportedError,
    "torch.cuda.current_stream().wait_stream(None)": UnsupportedError,
    "torch.cuda.Event(enable_timing=True).record()": UnsupportedError,
    "torch.accelerator.current_stream()": UnsupportedError,
    "triton.testing.do_bench(lambda: None)": UnsupportedError,
    "x.cuda().view(3)": KernelError,
    "assert x.is_cuda and len(x) == 3": KernelError,
}


def run(code):
    with BACKEND.user_code():
        exec(code, {"__name__": "kernel", "torch": torch, "triton": triton, "x": torch.ones(4)})


@pytest.mark.parametrize("code", RUNS)
def test_runs_and_leaves_no_trace(code):
    run(code)
    assert torch.ones(1).is_cpu and torch.accelerator.current_accelerator() is None


@pytest.mark.parametrize(("code", "kind"), FAILS.items())
def test_what_fails_is_blamed_rightly(code, kind):
    with pytest.raises(Exception) as raised:
        run(code)
    assert type(BACKEND.blame(raised.value)) is kind


def test_a_triton_that_was_built_from_source_is_not_the_users_code(tmp_path, monkeypatch):
    monkeypatch.setattr(triton, "__file__", str(tmp_path / "triton/__init__.py"))
    assert not is_users_file(tmp_path / "triton/language/core.py")
    assert is_users_file(tmp_path / "kernel.py")
