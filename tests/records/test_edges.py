"""Input that ends, or is divided, exactly where a reader has to decide something."""

import pytest

from equihash import Header, InputError
from equihash.records.source import Reader
from equihash.wire import compact_size

from .blocks import block, chain, framed
from .test_dumps import read, rows

HEADERS = chain(3)


def test_a_frame_whose_stated_end_falls_on_the_next_frames_zeros_hides_no_header():
    parts = [block(header, "unknown") for header in HEADERS]
    for missing in range(1, 16):
        found = read(framed(parts[:2])[:-missing] + framed(parts[2:]))
        assert [each for each in found if isinstance(each, Header)] == HEADERS, missing
        assert len(found) > len(HEADERS)


def test_half_a_character_at_the_end_is_an_error():
    header, error = read(f"{bytes(HEADERS[0]).hex()}\n0".encode("utf-16")[:-1])
    assert (header, error[:8]) == (HEADERS[0], "input:2:")


@pytest.mark.parametrize("stated", [2, 4])
def test_a_footer_must_count_exactly_the_rows_above_it(stated):
    table = rows(" {0} | {1}\n", map(bytes, HEADERS), " height | raw\n--------+----\n")
    fault = f"input:6: the footer counts {stated} rows, and 3 stand above it"
    assert read(f"{table}({stated} rows)\n") == [*HEADERS, fault]


@pytest.mark.parametrize("count", [1, 251, 252, 253, 256])
def test_a_headers_message_is_read_on_either_side_of_a_one_byte_count(count):
    message = compact_size(count) + (bytes(HEADERS[0]) + b"\0") * count
    assert read(message) == [HEADERS[0]] * count


def test_a_header_among_unknown_transactions_is_noticed_though_it_arrives_in_pieces():
    filler = b"\xee" * 2000
    content = block(HEADERS[0], "unknown") + filler + bytes(HEADERS[2]) + filler
    pieces = (content[at : at + 16] for at in range(0, len(content), 16))
    _, (_, error) = Reader().of_chunks(pieces, "input")
    assert isinstance(error, InputError)
    assert "seem to hold further blocks" in str(error)
