"""Trees of indices that may break rules, and ways to make a valid tree invalid."""

from dataclasses import dataclass, replace
from functools import cached_property

from .. import reference
from ..checking.diagnosis import Break, breaks
from ..params import Params
from ..solution import pack
from ..verdict import Reason

Indices = tuple[int, ...]


@dataclass(frozen=True)
class Tree:
    data: bytes
    indices: Indices
    params: Params

    def __bytes__(self) -> bytes:
        return pack(self.indices, self.params.index_bits)

    @cached_property
    def breaks(self) -> list[Break]:
        """Every rule that the tree breaks, at every place."""
        strings = [reference.string(self.data, index, self.params) for index in self.indices]
        return list(breaks(self.indices, strings, self.params))

    def only(self, reason: Reason, levels: range, pairs: range | None = None) -> bool:
        """Whether the tree's only fault is `reason`, at one of these levels and pairs."""
        match self.breaks:
            case [one] if one.reason == reason and one.level in levels:
                return pairs is None or one.pair in pairs
        return False

    def subtrees(self, height: int) -> list[Indices]:
        size = 1 << height
        return [self.indices[start : start + size] for start in range(0, len(self.indices), size)]


def swapped(tree: Tree, level: int, pair: int) -> Tree:
    parts = tree.subtrees(level - 1)
    parts[2 * pair], parts[2 * pair + 1] = parts[2 * pair + 1], parts[2 * pair]
    return replace(tree, indices=sum(parts, ()))


def doubled(tree: Tree, level: int) -> bytes:
    """Makes each pair at that level one subtree twice, so every XOR from there up is zero."""
    parts = tree.subtrees(level - 1)
    return _ordered(tree, [2 * part for part in parts[: len(parts) // 2]])


def regrouped(tree: Tree, level: int) -> bytes:
    """(A, B), (C, D) becomes (A, C), (B, D), which changes no XOR above that level."""
    *others, a, b, c, d = tree.subtrees(level - 1)
    pairs = [left + right for left, right in _siblings([*others, a, c, *sorted([b, d])])]
    return _ordered(tree, pairs)


def _ordered(tree: Tree, parts: list[Indices]) -> bytes:
    while len(parts) > 1:
        parts = [min(left, right) + max(left, right) for left, right in _siblings(parts)]
    return pack(parts[0], tree.params.index_bits)


def _siblings(parts: list[Indices]) -> list[tuple[Indices, Indices]]:
    return list(zip(parts[::2], parts[1::2], strict=True))
