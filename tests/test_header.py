import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from equihash import Header, InputError, Reason, bits_from_target, target_from_bits
from equihash.header import ZCASH_GENESIS

from .records.blocks import KNOWN, block, chain
from .support import SMALL, header_of, mined, params_of, reply_of


def test_public_headers_have_their_hashes_and_meet_their_targets(public):
    records = [r for r in public("zcash_blocks", "other_chains") if r["chain"] != "aion"]
    for record in records:
        header = Header.from_bytes(bytes(header_of(record)))
        assert header.hash == record["block_hash"]
        assert header.verify(params_of(record))
        assert header.meets()
    assert header_of(records[0]).data == ZCASH_GENESIS.data


def test_the_version_is_little_endian():
    assert Header.from_bytes(bytes.fromhex("00000020") + bytes(136)).version == 0x20000000


@given(st.binary(min_size=140, max_size=140), st.none() | st.binary(max_size=300))
def test_headers_survive_a_round_trip(data, solution):
    header = Header.from_bytes(data).replace(solution=solution)
    assert (header.data, header.solution) == (data, solution)
    assert Header.from_bytes(bytes(header)) == header


def test_only_from_block_allows_transactions():
    block = bytes(mined()) + b"\1" * 70
    assert Header.from_block(block) == mined()
    with pytest.raises(InputError, match="70 bytes follow"):
        Header.from_bytes(block)


READERS = [
    lambda raw: Header.from_hex(raw.hex()),
    lambda raw: Header.from_rpc({"result": raw.hex(), "error": None}),
]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("layout", [*KNOWN, "horizen", "unknown"])
def test_one_block_gives_its_header_and_several_are_refused(read, layout):
    first, second = chain(2)
    assert read(block(first, layout)) == first
    for more in (bytes(second), block(second, layout)):
        with pytest.raises(InputError, match="several headers"):
            read(block(first, layout) + more)


@pytest.mark.parametrize("read", [*READERS, Header.from_block])
def test_many_headers_do_not_give_the_first(read):
    with pytest.raises(InputError, match="holds several headers"):
        read(b"".join(map(bytes, chain(6))))


@pytest.mark.parametrize("read", READERS)
def test_a_header_with_anything_but_its_transactions_is_refused(read):
    header = bytes(mined())
    tails = (b"\0", bytes(200), b"junk", header[:140], header[:-1])
    for raw in (*(header + tail for tail in tails), block(mined())[:-1]):
        with pytest.raises(InputError, match=r"not one header|2 headers"):
            read(raw)


def test_a_reply_that_lacks_a_field_is_taken_only_if_its_work_shows_it_right():
    def without_fourth_field(header):
        left_out = ("hash", "blockcommitments", "finalsaplingroot")
        return {name: value for name, value in reply_of(header).items() if name not in left_out}

    assert Header.from_rpc(without_fourth_field(mined())) == mined()
    with pytest.raises(InputError, match="lacks blockcommitments"):
        Header.from_rpc(without_fourth_field(mined().replace(bits=0x1D00FFFF)))


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        ("fd2400" + "00" * 36, "not minimal"),
        ("fe40050000" + "00" * 1344, "not minimal"),
        ("ff4005000000000000" + "00" * 1344, "not minimal"),
        ("fd40", "cut short"),
        ("24" + "00" * 35, "36 bytes, and 35 follow"),
        ("feffffff7f", "cut short"),
        ("ff" * 9, "cut short"),
    ],
)
def test_bad_compact_sizes_are_refused_without_allocating(tail, cause):
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        Header.from_block(bytes(140) + bytes.fromhex(tail))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


@pytest.mark.parametrize(
    "fields", [{"nonce": 1 << 256}, {"time": -1}, {"bits": "1f07ffff"}, {"merkle_root": "ab"}]
)
def test_fields_out_of_range_are_refused(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Header(**fields)


def test_an_unsolved_header_has_no_hash():
    header = mined().replace(solution=None)
    assert header.verify(SMALL).reason == Reason.WRONG_LENGTH
    assert not header.meets()
    with pytest.raises(InputError, match="until it has a solution"):
        _ = header.hash


def test_nonces_wrap():
    inputs = Header(nonce=2**256 - 1).inputs(2)
    assert [Header.from_bytes(data).nonce for data in inputs] == [2**256 - 1, 0]


def test_a_hash_equal_to_the_target_meets_it():
    value = int(mined().hash, 16)
    assert mined().meets(value)
    assert not mined().meets(value - 1)


@pytest.mark.parametrize(
    ("bits", "target"),
    [
        (0x1F07FFFF, 0x07FFFF << 224),
        (0x01123456, 0x12),
        (0x02008000, 0x80),
        (0x220000FF, 255 << 248),
    ],
)
def test_bits_give_their_target(bits, target):
    assert target_from_bits(bits) == target


@pytest.mark.parametrize(
    ("bits", "cause"),
    [
        (0, "zero"),
        (0x01003456, "zero"),
        (0x20800000, "zero"),
        (0x20923456, "negative"),
        (0x21010000, "overflows"),
        (0xFF123456, "overflows"),
    ],
)
def test_unusable_bits_have_no_target_and_are_never_met(bits, cause):
    header = mined().replace(bits=bits)
    assert not header.meets()
    with pytest.raises(InputError, match=cause):
        _ = header.target


@given(st.integers(1, 2**256 - 1))
def test_targets_survive_a_round_trip_to_three_bytes(target):
    rounded = target_from_bits(bits_from_target(target))
    assert 0 <= target - rounded <= target >> 15
    assert bits_from_target(rounded) == bits_from_target(target)


@pytest.mark.parametrize(
    ("name", "own"), [("blockcommitments", "reserved"), ("time", "timestamp"), ("bits", "nBits")]
)
def test_an_error_names_a_field_as_the_reply_spells_it(name, own):
    reply = reply_of(mined()) | {own: "00" * 28}
    del reply[name]
    with pytest.raises(InputError, match=f"^{own} must"):
        Header.from_rpc(reply)
