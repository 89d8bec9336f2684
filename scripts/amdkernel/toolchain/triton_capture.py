"""Compile the launches that Triton code makes, for an AMD target, without running them.

Launches go through Triton's own argument binder, so the code has the hints that a real launch would give it
(alignment, pointer range, arguments equal to 1), and an option that the back end lacks is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from amdkernel.toolchain.assembly import parse_kernels
from amdkernel.toolchain.build import Kernel
from amdkernel.toolchain.fake_device import fake_gpu


class LaunchError(Exception):
    """Triton refused a launch. Its own error is the `__cause__`."""


@contextmanager
def capture(arch: str, device: str = "meta") -> Iterator[list[Kernel]]:
    """Inside, the machine seems to have a GPU of `arch`, and each distinct launch adds to the list.

    An autotuned launch adds every configuration. Tensors made for "cuda" are made on `device` instead.
    """
    recorder = _Recorder()
    with (
        fake_gpu(arch, device, recorder.launch_compiled),
        mock.patch.object(JITFunction, "run", _as_method(recorder.launch)),
        mock.patch.object(Autotuner, "run", _as_method(recorder.tune)),
    ):
        yield recorder.kernels


class _Recorder:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self._seen: set[str] = set()
        self._tuning = False
        self._compile = JITFunction.run

    def launch(self, function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        try:
            compiled = self._compile(function, *args, grid=grid, warmup=True, **kwargs)
        except Exception as error:
            raise LaunchError(f"{function.__name__} does not compile with {_plain(kwargs)}") from error
        if compiled.hash not in self._seen:
            self._seen.add(compiled.hash)
            self.kernels.append(self._describe(function, compiled, args, kwargs))
        return compiled

    def launch_compiled(self, compiled: Any, _grid: Any, arguments: Sequence[Any]) -> None:
        """For a launcher that calls triton.compile or warmup itself, and launches the result."""
        if compiled.hash not in self._seen:
            self._seen.add(compiled.hash)
            self.kernels.append(self._describe(compiled.src.fn, compiled, arguments, {}))

    def tune(self, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        results, refusals = [], []
        with mock.patch.object(self, "_tuning", len(tuner.configs) > 1):
            for config in tuner.prune_configs(kwargs):
                tuner.best_config = config
                if config.pre_hook:
                    config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
                try:
                    results.append(tuner.fn.run(*args, **kwargs, **config.all_kwargs()))
                except LaunchError as error:
                    # The real autotuner also passes over a configuration that fails a tl.static_assert.
                    if not isinstance(error.__cause__, CompileTimeAssertionFailure):
                        raise
                    refusals.append(error)
        if not results:
            raise refusals[0]
        return results[0]

    def _describe(self, function: Any, compiled: Any, args: Any, kwargs: dict[str, Any]) -> Kernel:
        (kernel,) = parse_kernels(compiled.asm["amdgcn"])
        metadata = compiled.metadata
        given = {**dict(zip(function.arg_names, args, strict=False)), **kwargs}
        runtime_names = {parameter.name for parameter in function.params if not parameter.is_constexpr}
        config = {name: value for name, value in given.items() if name not in runtime_names}
        kernel.config = _plain({**config, "num_warps": metadata.num_warps, "num_stages": metadata.num_stages})
        kernel.signature = {
            name: str(kind) for name, kind in compiled.src.signature.items() if kind != "constexpr"
        }
        kernel.lds_bytes += metadata.shared  # Triton asks for its LDS at launch
        kernel.autotuned = self._tuning
        return kernel


def _as_method(bound: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: bound(self, *args, **kwargs)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """Values that JSON can hold; a dtype or a function becomes its text."""
    return {
        name: value if isinstance(value, (bool, int, float, str, type(None))) else str(value)
        for name, value in values.items()
    }
