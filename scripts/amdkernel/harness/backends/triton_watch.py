"""What both CPU back ends need for Triton: which kernels a file has, and turns for their configurations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

from triton.runtime.autotuner import Autotuner

from amdkernel.harness.tracebacks import explain
from amdkernel.modules import is_users_file

# The real autotuner passes over these too.
_PASSED_OVER = ("static_assert", "CompileTimeAssertionFailure", "OutOfResources")


class TritonWatch:
    """Patches Triton for the life of the process. Make it just before the kernel's file is imported.

    Nothing can be timed here and any autotune configuration may win on a GPU, so they take turns.
    """

    def __init__(self, function_class: Any) -> None:
        """`function_class` is what @triton.jit makes in this process."""
        self.configurations: list[str] = []  # those that the current call used
        self._files: set[str] = set()
        call_before(
            function_class, "__init__", lambda _, fn, *__, **___: self._files.add(fn.__code__.co_filename)
        )
        self._turns: Counter[Any] = Counter()
        self._offered: dict[Any, set[str]] = {}
        self._tried: set[tuple[Any, str]] = set()
        launch = Autotuner.run
        Autotuner.run = lambda tuner, /, *args, **kwargs: self._take_turn(launch, tuner, args, kwargs)

    def has_kernels(self) -> bool:
        return any(map(is_users_file, self._files))

    def start_call(self) -> None:
        self.configurations.clear()

    def untried(self) -> int:
        return sum(
            (tuner, name) not in self._tried for tuner, names in self._offered.items() for name in names
        )

    def _take_turn(self, launch: Callable[..., Any], tuner: Any, args: Any, kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = list(tuner.prune_configs(kwargs)) if len(tuner.configs) > 1 else tuner.configs
        self._offered.setdefault(tuner, set()).update(map(str, configs))
        first = self._turns[tuner]
        self._turns[tuner] += 1
        for skipped in range(len(configs)):
            config = configs[(first + skipped) % len(configs)]
            self._tried.add((tuner, str(config)))
            self.configurations.append(", ".join(f"{key}={value}" for key, value in config.kwargs.items()))
            try:
                with mock.patch.object(tuner, "configs", [config]):
                    return launch(tuner, *args, **kwargs)
            except Exception as error:
                if skipped + 1 == len(configs) or not any(word in explain(error) for word in _PASSED_OVER):
                    raise
                self.configurations.pop()
        return launch(tuner, *args, **kwargs)


def call_before(owner: type, name: str, action: Callable[..., None]) -> None:
    original = getattr(owner, name)

    def patched(*args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, patched)
