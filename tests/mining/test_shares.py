import pytest
from hypothesis import given
from hypothesis import strategies as st

from equihash import InputError, Params, reference
from equihash.mining import check_share

from ..support import SMALL, mined

HEADER = mined(1000)
NO_BLOCK = next(
    header
    for data in HEADER.inputs()
    for solution in reference.solve(data, SMALL)
    if not (header := HEADER.from_bytes(data).replace(solution=solution)).meets()
)
EASIEST = 2**256 - 1


def messages(header, job_time=None):
    """The job, the nonce's start and the share."""
    job = header.replace(time=header.time if job_time is None else job_time).data
    cuts = (0, 4, 36, 68, 100, 104, 108)
    notify = ["7", *(job[cuts[i] : cuts[i + 1]].hex() for i in range(6)), True]
    raw = bytes(header).hex()
    return notify, raw[216:224], ["me", "7", raw[200:208], raw[224:280], raw[280:]]


NOTIFY, NONCE1, SUBMIT = messages(HEADER)


def changed(place, value):
    return check_share(
        NOTIFY, NONCE1, [*SUBMIT[:place], value, *SUBMIT[place + 1 :]], EASIEST, SMALL
    )


def test_a_good_share_and_the_targets_edge():
    value = int(NO_BLOCK.hash, 16)
    good, low = (check_share(*messages(NO_BLOCK), each, SMALL) for each in (value, value - 1))
    assert (good.fault, good.header, good.difficulty) == (None, NO_BLOCK, 2**243 / value)
    assert ("low difficulty" in low.fault, bool(good), bool(low)) == (True, True, False)
    assert (good.is_block, low.is_block) == (False, False)


@pytest.mark.parametrize("target", [0, int(HEADER.hash, 16) - 1, EASIEST])
def test_a_block_has_no_fault_whatever_the_pools_target(target):
    share = check_share(NOTIFY, NONCE1, SUBMIT, target, SMALL)
    assert (share.fault, share.is_block, bool(share)) == (None, True, True)
    assert changed(4, SUBMIT[4].upper()) == share


def test_a_wrong_solution_is_no_block_whatever_its_hash():
    share = check_share(NOTIFY, NONCE1, SUBMIT, EASIEST, Params(48, 5, b"ZERO_PoW"))
    assert (share.header, share.is_block, "no_collision" in share.fault) == (HEADER, False, True)
    assert not share


@pytest.mark.parametrize(("ahead", "passes"), [(-1, 0), (0, 1), (7200, 1), (7201, 0)])
def test_the_time_may_move_two_hours_forward(ahead, passes):
    share = check_share(*messages(mined(9000), 9000 - ahead), EASIEST, SMALL)
    assert (share.fault is None, share.is_block, share.header) == (passes, passes, mined(9000))


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (0, None, "worker"),
        (1, "8", "another job"),
        (2, SUBMIT[2] + "00", "time must be 8"),
        (2, 1000, "time must be 8"),
        (3, SUBMIT[3][2:], "nonce2 must be 56"),
        (3, "0x" + SUBMIT[3][2:], "nonce2"),
        (3, "  " + SUBMIT[3][2:], "nonce2"),
        (3, "é" * 56, "nonce2"),
        (4, SUBMIT[4] + "00", "74 hex digits"),
        (4, SUBMIT[4][2:], "74 hex digits"),
        (4, "25" + SUBMIT[4][2:], "start with its size"),
        (5, "more", "a list of"),
    ],
)
def test_a_malformed_share(place, value, words):
    share = changed(place, value)
    assert (words in share.fault, share.header, share.is_block) == (True, None, False)
    assert not share


@pytest.mark.slow
@given(st.integers(1, 4), st.recursive(st.none() | st.text() | st.floats() | st.binary(), st.lists))
def test_nothing_in_a_share_raises(place, value):
    assert changed(place, value).fault or value == SUBMIT[place]
    assert check_share(NOTIFY, NONCE1, value, EASIEST, SMALL).fault


@pytest.mark.parametrize("notify", [None, [], NOTIFY[:5], ["7", *[[]] * 7]])
def test_the_pools_own_mistake_raises(notify):
    with pytest.raises(InputError):
        check_share(notify, NONCE1, SUBMIT, EASIEST, SMALL)


def test_the_job_may_name_its_parameters_and_have_a_number_for_an_id():
    assert check_share([7, *NOTIFY[1:], "48_5", "ZcashPoW"], NONCE1, SUBMIT, EASIEST)
    with pytest.raises(InputError, match="BgoldPoW"):
        check_share([*NOTIFY, "48_5", "BgoldPoW"], NONCE1, SUBMIT, EASIEST, SMALL)
