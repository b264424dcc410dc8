import json
from functools import reduce
from operator import xor
from pathlib import Path

import pytest

from equihash import Params, Solution, explain, reference
from equihash.checking.drawing import draw

from ..support import SMALL, mined, packaged, solutions_of


def drawn(data, indices, params):
    return draw(data, explain(data, Solution.from_indices(indices, params)), params)


def test_a_small_tree_is_drawn_as_on_the_design_page():
    page = (Path(__file__).parents[2] / "docs/design.md").read_text(encoding="utf-8")
    _, *rows = drawn(b"example", [113, 493, 174, 511, 213, 460, 302, 333], Params(32, 3))
    assert len(rows) == 8
    assert " ".join("\n".join(rows).split()) in " ".join(page.split())
    assert {row.index("│") for row in rows[2:4]} == {rows[0].rindex("┬"), rows[4].index("┘")}


def test_the_broken_pair_is_marked():
    indices = list(Solution(mined().solution, SMALL).indices)
    indices[8:16] = indices[12:16] + indices[8:12]
    heading, *rows = drawn(mined().data, indices, SMALL)
    assert [int(row.split()[0]) for row in rows] == indices
    assert [number for number, row in enumerate(rows) if "X" in row] == [8]
    assert rows[8].index("X") + 3 == heading.index("level 3")


@pytest.mark.parametrize(("level", "start"), [(1, 6), (2, 20), (5, 96), (9, 0)])
def test_of_a_large_tree_the_part_around_the_broken_pair_is_drawn(level, start):
    record, half, params = packaged("zcash")[0], 1 << level - 1, Params()
    data, indices = bytes.fromhex(record["input"]), list(Solution(solutions_of(record)[0]).indices)
    left, right = indices[start : start + half], indices[start + half : start + 2 * half]
    indices[start : start + 2 * half] = right + left
    _, *rows = drawn(data, indices, params)
    (marked,) = (row for row in rows if "X" in row)
    assert (len(rows), int(marked.split()[0]), max(map(len, rows)) < 76) == (4, right[0], True)
    side = reduce(xor, (reference.string(data, index) for index in right))
    assert f" {reference.digit(side, level - 1, params):05x} " in marked.partition("X")[0]


def test_the_command_draws_the_tree_only_on_request(cli):
    record = json.dumps(packaged("zcash")[0])
    assert "00000 00000 00000\n" in cli("verify", record, "--explain").out
    assert "level 9" not in cli("verify", record).out
