import pytest

from equihash._chains.difficulty import MAINNET, TESTNET, Past
from equihash.target import bits_from_target, target_from_bits

from . import mainnet

TARGET = target_from_bits(0x1C100000)


@pytest.mark.parametrize(("blocks", "history"), [(mainnet.FIRST, 0), (mainnet.LATER, 28)])
def test_real_blocks_have_the_only_bits_allowed(blocks, history):
    past = [Past(time, target_from_bits(bits)) for _, time, bits in blocks]
    for number, (height, time, bits) in enumerate(blocks):
        right = [bits] if number >= history else None
        assert MAINNET.allowed_bits(height, time, past[:number]) == right, height


@pytest.mark.parametrize(
    ("height", "spacing", "window"),
    [(653_599, 150, 17), (653_600, 75, 17), (3_543_404, 75, 17), (3_543_405, 25, 102)],
)
@pytest.mark.parametrize(("pace", "percent"), [(1, 100), (2, 125), (3, 132), (0.04, 84)])
def test_the_target_follows_the_pace_within_bounds(height, spacing, window, pace, percent):
    past = [Past(int(number * spacing * pace), TARGET) for number in range(window + 11)]
    usual = spacing * window
    right = bits_from_target(TARGET // usual * (usual * percent // 100))
    assert MAINNET.allowed_bits(height, past[-1].time + 9999, past) == [right]
    assert MAINNET.allowed_bits(height, 0, past[1:]) is None


def test_damping_rounds_toward_zero():
    past = [Past(75 * number - 3 * (number >= 17), TARGET) for number in range(28)]
    assert MAINNET.allowed_bits(10**6, 0, past) == [bits_from_target(TARGET // 1275 * 1275)]


@pytest.mark.parametrize(
    ("height", "gap", "is_easy"),
    [
        (299_187, 901, False),
        (299_188, 900, False),
        (299_188, 901, True),
        (584_000, 451, True),
        (4_465_026, 450, False),
        (4_465_026, 451, True),
    ],
)
def test_the_testnet_has_easy_blocks(height, gap, is_easy):
    past = [Past(75 * number, TARGET) for number in range(113)]
    assert (TESTNET.allowed_bits(height, past[-1].time + gap, past) == [0x2007FFFF]) == is_easy
