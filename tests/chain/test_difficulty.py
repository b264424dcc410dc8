import pytest

from equihash import Chain
from equihash.chain.difficulty import Past, median_time
from equihash.target import bits_from_target, target_from_bits

from . import mainnet

TARGET = target_from_bits(0x1C100000)
MAINNET, TESTNET = Chain.named("zcash"), Chain.named("zcash-testnet")


def allowed_bits(chain, height, time, past):
    return chain.era_at(height).allowed_bits(height, time, past)


@pytest.mark.parametrize(("blocks", "history"), [(mainnet.FIRST, 0), (mainnet.LATER, 28)])
def test_real_blocks_have_the_only_bits_allowed(blocks, history):
    past = [Past(time, target_from_bits(bits)) for _, time, bits in blocks]
    for number, (height, time, bits) in enumerate(blocks):
        right = [bits] if number >= history else None
        assert allowed_bits(MAINNET, height, time, past[:number]) == right, height


@pytest.mark.parametrize(
    ("height", "spacing", "window"),
    [(653_599, 150, 17), (653_600, 75, 17), (3_543_404, 75, 17), (3_543_405, 25, 102)],
)
@pytest.mark.parametrize(("pace", "percent"), [(1, 100), (2, 125), (3, 132), (0.04, 84)])
def test_the_target_follows_the_pace_within_bounds(height, spacing, window, pace, percent):
    past = [Past(int(number * spacing * pace), TARGET) for number in range(window + 11)]
    usual = spacing * window
    right = bits_from_target(TARGET // usual * (usual * percent // 100))
    assert allowed_bits(MAINNET, height, past[-1].time + 9999, past) == [right]
    assert allowed_bits(MAINNET, height, 0, past[1:]) is None


def test_damping_rounds_toward_zero():
    past = [Past(75 * number - 3 * (number >= 17), TARGET) for number in range(28)]
    assert allowed_bits(MAINNET, 10**6, 0, past) == [bits_from_target(TARGET // 1275 * 1275)]


@pytest.mark.parametrize(
    ("height", "gap", "is_easy"),
    [
        (299_187, 901, False),
        (299_188, 900, False),
        (299_188, 901, True),
        (583_999, 451, False),
        (584_000, 450, False),
        (584_000, 451, True),
        (4_465_026, 450, False),
        (4_465_026, 451, True),
    ],
)
def test_the_testnet_has_easy_blocks(height, gap, is_easy):
    past = [Past(75 * number, TARGET) for number in range(113)]
    assert (allowed_bits(TESTNET, height, past[-1].time + gap, past) == [0x2007FFFF]) == is_easy


def spaced(count, seconds, target=TARGET):
    return [Past(seconds * number, target) for number in range(count)]


def test_an_easy_block_needs_only_its_parent():
    assert allowed_bits(TESTNET, 299_188, 901, []) is None
    assert allowed_bits(TESTNET, 299_188, 901, spaced(1, 0)) == [0x2007FFFF]


@pytest.mark.parametrize(("network", "limit"), [(MAINNET, 0x1F07FFFF), (TESTNET, 0x2007FFFF)])
def test_slow_blocks_ease_the_target_only_to_the_limit(network, limit):
    assert allowed_bits(network, 1000, 0, spaced(28, 300, target_from_bits(limit))) == [limit]


@pytest.mark.parametrize(("height", "history"), [(4_465_025, 28), (4_465_026, 113)])
def test_the_testnets_window_widens_at_nu7(height, history):
    assert allowed_bits(TESTNET, height, 0, spaced(history, 1)) == [0x1C0D70A3]  # 84% of TARGET
    assert allowed_bits(TESTNET, height, 0, spaced(history - 1, 1)) is None


def test_the_mainnets_first_blocks_need_no_history():
    assert [allowed_bits(MAINNET, height, 0, []) for height in (17, 18)] == [[0x1F07FFFF], None]


@pytest.mark.parametrize(
    ("height", "seconds", "allowed"),
    [
        (0, 1, [0x2007FFFF]),
        # Fast blocks leave 84% of the limit, or of their mean.
        (1, 1, [0x2007FFFF, 0x2006B851]),
        (16, 1, [0x2007FFFF, 0x2006B851]),
        (17, 1, [0x2007FFFF, 0x2006B851, 0x1C0D70A3]),
        (18, 1, [0x1C0D70A3]),
        # The median is 2200 seconds after the first block, which is damped to 2463 of 2550.
        (17, 200, [0x2007FFFF, 0x2007BA1F, 0x1C0F7441]),
    ],
)
def test_a_testnets_first_blocks_take_the_limit_or_adjust(height, seconds, allowed):
    assert allowed_bits(TESTNET, height, 0, spaced(height, seconds)) == allowed


@pytest.mark.parametrize(
    ("times", "median"),
    [([7], 7), ([7, 9], 9), ([9, 1, 7], 7), ([99, 99, 11, 1, 10, 2, 9, 3, 8, 4, 7, 5, 6], 6)],
)
def test_the_median_is_the_upper_middle_of_the_last_11_times(times, median):
    assert median_time([Past(time, TARGET) for time in times]) == median
