"""Orders a function's blocks so that the lanes of a wave meet again after every branch and loop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

Graph = Mapping[str, Sequence[str]]


def latch(header: str) -> str:
    """An added block at a loop's end. Lanes that start the next iteration wait there for the others."""
    return f"latch {header}"


def order_blocks(entry: str, successors: Graph) -> list[str]:
    """Every block comes before those that it leads to, and a loop's blocks stay together."""
    return _order([entry], successors, set(successors))


def _order(entries: Sequence[str], successors: Graph, inside: set[str]) -> list[str]:
    ordered = []
    for component in reversed(list(_components(entries, successors, inside))):
        header, *body = component
        ordered.append(header)
        if body or header in successors[header]:
            ordered += [*_order(successors[header], successors, set(body)), latch(header)]
    return ordered


def _components(entries: Sequence[str], successors: Graph, inside: set[str]) -> Iterator[list[str]]:
    """Strongly connected components, last first, each starting with the block by which it was entered."""
    positions: dict[str, int] = {}
    stack: list[str] = []
    roots: list[int] = []
    finished: set[str] = set()
    path: list[tuple[str | None, Iterator[str]]] = [(None, reversed(entries))]
    while path:
        block, remaining = path[-1]
        following = next((name for name in remaining if name in inside and name not in finished), None)
        if following is None:
            path.pop()
            if block is not None and roots[-1] == positions[block]:
                component = stack[roots.pop() :]
                del stack[positions[block] :]
                finished.update(component)
                yield component
        elif following in positions:
            while roots[-1] > positions[following]:
                roots.pop()
        else:
            positions[following] = len(stack)
            roots.append(len(stack))
            stack.append(following)
            path.append((following, reversed(successors[following])))
