"""Where each table lies in a bank of device memory.

A bank is two stacks that grow toward each other. Even tables go on the lower one and odd tables on
the upper, so a round reads at one end and writes at the other. A table whose references are saved
is freed once it has been read, and the next table on that stack reuses its space. While round 3
reads table 2:

    | references 1 | table 2 |          free          | table 3 | references 2 | references 0 |

No space is lost between the parts, so a bank's size is the peak of the two stacks together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_ALIGNMENT = 256


@dataclass(frozen=True)
class Placement:
    tables: tuple[int, ...]  # each table's offset
    saved: dict[int, int]  # by table, the offset of its references, if it is overwritten
    lists: dict[int, int]  # by table, the offset of its list of pairs, if it has one
    size: int


def place(
    table_sizes: Sequence[int], saved_sizes: Sequence[int], list_sizes: Mapping[int, int]
) -> Placement:
    """The first tables are overwritten. `saved_sizes` are the sizes of their saved references."""
    kept = [0, 0]  # the height of each stack, without a table that will be freed
    heights = [0, 0]
    size = 0
    # Until the size is known, an offset in the upper stack is negative: it counts from the end.
    tables: list[int] = []
    saved: dict[int, int] = {}
    lists: dict[int, int] = {}

    def push(end: int, part: int) -> int:
        below, heights[end] = heights[end], heights[end] + part + -part % _ALIGNMENT
        return -heights[end] if end else below

    for number, table_size in enumerate(table_sizes):
        end = number % 2
        heights[end] = kept[end]
        if 0 < number <= len(saved_sizes):
            saved[number - 1] = push(end, saved_sizes[number - 1])
        if number in list_sizes:
            lists[number] = push(end, list_sizes[number])
        kept[end] = heights[end]
        tables.append(push(end, table_size))
        if number >= len(saved_sizes):
            kept[end] = heights[end]
        size = max(size, sum(heights))
    return Placement(
        tuple(offset % size for offset in tables),
        {number: offset % size for number, offset in saved.items()},
        {number: offset % size for number, offset in lists.items()},
        size,
    )
