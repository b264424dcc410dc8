"""Every form of input gives the right headers, and a bad record hides no other."""

import itertools
import json
import textwrap
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from equihash import Header, InputError, genesis, read_records
from equihash.records import source
from equihash.records.text import MAX_CHARACTERS

from ..support import header_of, mined, packaged, reply_of

HEADERS = [mined(0), mined(1), mined(2)]
HEXES = [bytes(header).hex() for header in HEADERS]
BLOCKS = [genesis.block(header, genesis.coinbase("text")) for header in HEADERS]
REPLIES = [reply_of(header) for header in HEADERS]
ENVELOPES = [{"jsonrpc": "2.0", "id": 1, "error": None, "result": reply} for reply in REPLIES]


def lines(texts, between="\n"):
    return between.join(texts) + "\n"


def wrapped(text, width):
    return "\n".join(textwrap.wrap(text, width))


def read(content):
    records = read_records(content if isinstance(content, bytes) else content.encode())
    return [str(item) if isinstance(item, InputError) else item.header() for item in records]


TEXTS = {
    "one a line": lines(HEXES),
    "no final newline": "\n".join(HEXES),
    "blank lines": lines(HEXES, "\n\n  \n"),
    "upper case with 0X": lines(f"0x{text}".upper() for text in HEXES),
    "quoted": lines(f'"{text}"' for text in HEXES),
    "curly quotes": lines(f"\u201c{text}\u201d" for text in HEXES),
    "spaced bytes": lines(bytes(header).hex(" ") for header in HEADERS),
    "C array": lines(", ".join(map("{:#04x}".format, bytes(header))) for header in HEADERS),
    "indented, with a hard space": lines(f"\t {text}\u00a0" for text in HEXES),
    "joined files with marks": lines(f"\ufeff{text}" for text in HEXES),
    "back to back": "".join(HEXES),
    "back to back, wrapped": wrapped("".join(HEXES), 60),
    "back to back, wrapped wide": wrapped("".join(HEXES), 500),
    "wrapped": lines(wrapped(text, 64) for text in HEXES),
    "wrapped at an odd width": lines(wrapped(text, 75) for text in HEXES),
    "wrapped wide": lines(wrapped(text, 256) for text in HEXES),
    "blocks": lines(block.hex() for block in BLOCKS),
    "blocks, wrapped": lines(wrapped(block.hex(), 80) for block in BLOCKS),
    "blocks, wrapped at the header's end": lines(wrapped(block.hex(), 118) for block in BLOCKS),
    "blocks back to back, wrapped": wrapped(b"".join(BLOCKS).hex(), 60),
    "array of hex": json.dumps(HEXES),
    "array of hex, pretty": json.dumps(HEXES, indent=2),
    "replies": lines(map(json.dumps, REPLIES)),
    "replies on one line": "".join(map(json.dumps, REPLIES)),
    "replies, pretty": lines(json.dumps(reply, indent=4) for reply in REPLIES),
    "envelopes, unindented": lines(json.dumps(reply, indent=0) for reply in ENVELOPES),
    "array of envelopes": json.dumps(ENVELOPES),
    "array of replies, pretty": json.dumps(REPLIES, indent="\t"),
    "envelopes of hex": lines(json.dumps({"result": block.hex()}) for block in BLOCKS),
    "mixed": lines([HEXES[0], json.dumps(REPLIES[1], indent=1), BLOCKS[2].hex()]),
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")],
)
def test_every_form_of_text(form, encoding, newline):
    assert read(TEXTS[form].replace("\n", newline).encode(encoding)) == HEADERS


@pytest.mark.parametrize("version", [4, 0x20000000])
def test_raw_binary(version):
    headers = [header.replace(version=version) for header in HEADERS] * 200
    assert read(b"".join(map(bytes, headers))) == headers
    assert read(b"".join(genesis.block(h, genesis.coinbase("text")) for h in headers)) == headers


def test_unsolved_headers_one_a_line():
    unsolved = [header.replace(solution=None) for header in HEADERS]
    assert read(lines(header.data.hex() for header in unsolved)) == unsolved


def test_a_dump_may_change_parameters():
    headers = [HEADERS[0], header_of(packaged("zcash")[0]), HEADERS[1]]
    assert read(lines(bytes(header).hex() for header in headers)) == headers


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (HEXES[1][:-20], "announces a solution of 36 bytes, and 26 follow"),
        (HEXES[1][:-1], "odd number"),
        (HEXES[1].replace("ab", "aq"), "'q' is not a hex digit"),
        (HEXES[1][:280] + "fd2400" + HEXES[1][282:], "not minimal"),
        (HEXES[1][:280] + "feffffffff", "announces a solution of 4,294,967,295 bytes"),
        (json.dumps(REPLIES[1])[:-30], "cut short"),
        (json.dumps(REPLIES[1]).partition('"ab')[0], "cut short"),
        ('{"tx": [', "cut short"),
        ('{"version": 4,}', "damaged: Expecting property name"),
        ('{"n": ' + "9" * 5000 + "}", "thousands of digits"),
        ('{"a":' * 100_000, "nests more than 64"),
        ("[" * 100_000, "nests more than 64"),
        ('{"id": 1}', "neither a vector record"),
        ('{"input": 5}', "input must be a string of hex"),
        (json.dumps(REPLIES[1] | {"nonce": "12"}), "nonce must have 64 hex digits, not 2"),
        (json.dumps(REPLIES[1] | {"time": "today"}), "time must be an integer"),
        ('{"merkleroot": ""}', "lacks version, time, bits, nonce, solution"),
        (
            '{"result": null, "error": {"code": -8, "message": "Too high"}}',
            "error: Too high (code -8)",
        ),
        ('{"code": -5, "message": "Block not found"}', "error: Block not found"),
    ],
    ids=lambda value: value[:25],
)
@pytest.mark.parametrize("good", [HEXES, list(map(json.dumps, REPLIES))], ids=["hex", "json"])
def test_a_bad_record_is_named_and_hides_no_other(good, bad, cause):
    first, error, last = read(lines([good[0], bad, good[2]]))
    assert (first, last) == (HEADERS[0], HEADERS[2])
    assert error.startswith("input:2: ")
    assert cause in error


def test_a_fault_in_pretty_json_names_its_own_line():
    text = json.dumps(REPLIES[0], indent=1).replace('"version"', "version")
    assert read(text)[0].endswith("on line 3")


@pytest.mark.parametrize("indent", [2, "\t"])
def test_broken_pretty_json_is_one_error_and_hides_no_other(indent):
    texts = [json.dumps(reply, indent=indent) for reply in REPLIES]
    texts[1] = texts[1].replace('"version"', "version")
    first, error, last = read(lines(texts))
    assert (first, type(error), last) == (HEADERS[0], str, HEADERS[2])


def test_a_broken_item_of_a_pretty_array_hides_no_other():
    text = json.dumps([{"hex": text} for text in HEXES], indent=2)
    first, error, last = read(text.replace(f'"{HEXES[1]}', HEXES[1]))
    assert (first, error.endswith("on line 6"), last) == (HEADERS[0], True, HEADERS[2])


def test_json_may_nest_64_deep():
    text = '{"a":' * 63 + json.dumps({"hex": HEXES[0]}) + "}" * 63
    assert read(text) == HEADERS[:1]
    assert read(f'{{"a": {text}}}') == ["input:1: the JSON nests more than 64 deep"]


def test_a_wrapped_header_that_is_cut_short_hides_no_other():
    error, *headers = read(lines(wrapped(text, 64) for text in [HEXES[0][:300], *HEXES[1:]]))
    assert ("cut short" in error, headers) == (True, HEADERS[1:])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_mark_and_no_header_passes_for_it(encoding):
    assert read(HEXES[0].encode(encoding)) == HEADERS[:1]
    header = HEADERS[0].replace(version=0x10004, previous_hash="5a" * 32, merkle_root="5a" * 32)
    header = header.replace(commitments="5a" * 32, nonce=int("5a" * 32, 16))
    assert read(bytes(header)) == [header]


def test_a_truncated_array_or_binary_file_is_an_error():
    assert read(json.dumps(REPLIES)[:-1]) == [*HEADERS, "input:1: the JSON array is cut short"]
    assert "byte 177: the header is cut short" in read(bytes.fromhex("".join(HEXES))[:340])[1]


@pytest.mark.parametrize("content", [b"", b"\n \r\n", b"\xef\xbb\xbf", b"[]"])
def test_nothing_at_all_is_an_error(content):
    assert read(content) == ["input: there is no record in it"]


def test_a_line_past_the_limit_ends_the_reading():
    *headers, error = read(f"{HEXES[0]}\n\n{'0' * (MAX_CHARACTERS + 1)}\n{HEXES[1]}")
    assert headers == HEADERS[:1]
    assert "input:3: the line or record is longer than 67,108,864" in error


def test_endless_pretty_json_is_parsed_only_a_few_times(monkeypatch):
    monkeypatch.setattr("equihash.records.text.MAX_CHARACTERS", 8 << 20)
    calls, real = [], json.JSONDecoder.raw_decode
    monkeypatch.setattr(json.JSONDecoder, "raw_decode", lambda *a: (calls.append(1), real(*a))[1])
    chunks = itertools.chain([b'{\n "a": [\n'], itertools.repeat(b'  "%b",\n' % (b"x" * 30_000)))
    ((_, error),) = source.Reader().of_chunks(chunks, "input")
    assert ("is longer than" in str(error), len(calls) < 20) == (True, True)


PIECES = [*'{}[]",: \n\\\0', "0x", "fd", "04000000", '"input"', '"result"', '"n"', "null", *HEXES]


@given(st.binary(max_size=500) | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_content_gives_headers_or_errors(content):
    assert all(isinstance(item, Header | str | None) for item in read(content))
    assert read(content)


def test_a_file_is_read_as_it_is_needed(tmp_path):
    path = tmp_path / "dump"
    for content in (lines(HEXES * 2000).encode(), b"".join(map(bytes, HEADERS * 2000))):
        path.write_bytes(content)
        with path.open("rb") as stream:
            entries = source.Reader().of_chunks(iter(partial(stream.read, 4096), b""), "dump")
            assert next(entries)[1] == bytes(HEADERS[0])
            assert stream.tell() < len(content) / 10


def test_public_replies_give_their_blocks(public, public_folder):
    records = {record["id"]: record for record in public("zcash_blocks", "other_chains")}
    paths = list(public_folder.glob("rpc/*d_*.json"))
    assert paths
    for path in paths:
        reply = json.loads(path.read_text())
        header = header_of(records[reply["vector_id"]])
        assert [record.header() for record in read_records(path)] == [header]
        for form in (reply, reply["result"], path.read_bytes(), "\ufeff" + path.read_text()):
            assert Header.from_rpc(form) == header


def test_from_rpc_holds_the_stated_hash():
    with pytest.raises(InputError, match=r"stated block hash 1{64} differs"):
        Header.from_rpc(REPLIES[0] | {"hash": "1" * 64})


def test_a_public_vectors_other_fields_are_no_records(public, public_folder):
    records = list(read_records(public_folder / "other_chains.jsonl"))
    assert [record.fields for record in records] == public("other_chains")


def test_a_missing_file_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        next(read_records(tmp_path / "missing"))
