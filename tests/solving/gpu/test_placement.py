import pytest

from equihash.solving.gpu.placement import Placement, place


@pytest.mark.parametrize(("size", "taken"), [(1, 256), (255, 256), (256, 256), (257, 512)])
def test_a_part_takes_a_multiple_of_256_bytes(size, taken):
    assert place([size] * 3, [], {}) == Placement((0, 2 * taken, taken), {}, {}, 3 * taken)


def test_references_and_lists_are_aligned_at_both_ends():
    # In units of 256 bytes, while rounds 2 and 3 run:
    # | references 1: 1 | list 2: 2 | table 2: 3 |            table 1: 4            | references 0 |
    # | references 1: 1 | list 2: 2 | table 2: 3 | free: 1 | table 3: 2 | list 3: 1 | references 0 |
    assert place([1000, 900, 700, 300], [10, 20], {2: 400, 3: 30}) == Placement(
        tables=(0, 6 * 256, 3 * 256, 7 * 256),
        saved={0: 10 * 256, 1: 0},
        lists={2: 1 * 256, 3: 9 * 256},
        size=11 * 256,
    )
