"""Rebuild dataclasses from the JSON that `cli.to_json` wrote for them."""

from __future__ import annotations

import types
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints


def from_json(kind: Any, value: Any) -> Any:
    """A value of the type `kind`, or TypeError.

    Unknown keys are ignored and missing ones take their defaults, so older and newer records both open.
    """
    if kind is Any:
        return value
    if get_origin(kind) is types.UnionType:
        return None if value is None else from_json(get_args(kind)[0], value)
    if is_dataclass(kind) and isinstance(kind, type):
        hints, given = get_type_hints(kind), from_json(dict, value)
        return kind(
            **{f.name: from_json(hints[f.name], given[f.name]) for f in fields(kind) if f.name in given}
        )
    if not isinstance(value, (int, float) if kind is float else get_origin(kind) or kind):
        raise TypeError(f"{value!r} is no {kind.__name__}")
    return [from_json(get_args(kind)[0], item) for item in value] if isinstance(value, list) else value
