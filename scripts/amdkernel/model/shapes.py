"""Small versions of a model's shapes, which can be verified with no GPU and keep the real memory layouts."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

_WIDEST, _MOST_ROWS, _LONG = 128, 256, 64
_SMALL_ENOUGH = 1 << 18  # elements
_SHORT_LENGTHS = (11, 5, 7, 19, 23)  # the first is listed in the task, and the others are its unseen shapes


class Layout(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_contiguous(self) -> bool:
        dense = (math.prod(self.sizes[at + 1 :]) for at in range(len(self.sizes)))
        return all(size == 1 or a == b for size, a, b in zip(self.sizes, self.strides, dense, strict=False))

    def resized(self, new: dict[int, int]) -> Layout:
        """The order of dimensions in memory, gaps between rows and expanded dimensions all stay."""
        sizes = tuple(new.get(size, size) for size in self.sizes)
        if not self.strides or sizes == self.sizes:
            return Layout(sizes, self.strides)
        strides, old_extent, new_extent = [0] * len(sizes), 1, 1
        for at in sorted(range(len(sizes)), key=lambda at: (self.strides[at], -at)):
            if self.strides[at] and self.sizes[at] > 1:
                strides[at] = new_extent * math.ceil(self.strides[at] / old_extent)
                old_extent, new_extent = self.strides[at] * self.sizes[at], strides[at] * sizes[at]
            elif self.strides[at]:
                strides[at] = new_extent
        return Layout(sizes, tuple(strides))


Shape = tuple[Layout, ...]  # one for each input


def smaller(shape: Shape, fixed: Collection[int] = ()) -> list[list[Shape]]:
    """Families of shapes, from the boldest to the real one. The first that the operation accepts is used.

    Equal sizes stay equal. `fixed` are those that belong to the model, such as its weights' sizes.
    """
    sizes = {size for layout in shape for size in layout.sizes if size > 1}
    widths = {layout.sizes[-1] for layout in shape if layout.sizes} | set(fixed)
    rows = sorted(sizes - widths)
    wide = sorted(size for size in sizes & widths if size > _WIDEST)
    # A multiple of 8 stays one, since a kernel may rely on that for its vector loads.
    narrower = {size: 72 + 8 * place + size % 8 for place, size in enumerate(wide)}
    batch = [size for layout in shape[:1] for size in layout.sizes[:1] if size in rows]
    # A vector such as the tokens' positions makes their number look like a width.
    true_widths = {layout.sizes[-1] for layout in shape if len(layout.sizes) > 1} | set(fixed)
    leading = sorted(sizes - true_widths, key=lambda size: (size in shape[0].sizes, size))
    at_full_width = (_family(shape, shrinking, {}) for shrinking in (rows, leading, rows[-1:], batch))
    families = [_family(shape, rows, narrower), *at_full_width, [shape]]
    return sorted(families, key=lambda family: max(elements(family[0]), _SMALL_ENOUGH))


def elements(shape: Shape) -> int:
    return sum(math.prod(layout.sizes) for layout in shape)


def _family(shape: Shape, rows: Sequence[int], base: dict[int, int]) -> list[Shape]:
    """The longest row dimension, usually the tokens, varies. The others halve together, in proportion."""
    new = {size: size if size <= _LONG else 8 for size in rows[:-1]}
    longest = {size: min(size, _SHORT_LENGTHS[0]) for size in rows[-1:]}

    def most_rows() -> int:
        now = {**base, **new, **longest}
        return max(math.prod(now.get(size, size) for size in layout.sizes[:-1]) for layout in shape)

    while most_rows() > _MOST_ROWS and any(size > 2 for size in new.values()):
        new = {old: max(size // 2, 2) for old, size in new.items()}
    lengths = [longest, *(dict.fromkeys(longest, length) for length in _SHORT_LENGTHS[1:])]
    return list(dict.fromkeys(tuple(each.resized({**base, **new, **n}) for each in shape) for n in lengths))
