"""Every byte of a dump is accounted for, and no damage to a header goes unseen."""

import gzip
import json
import random
import textwrap

import pytest

from equihash import Header, InputError, read_records
from equihash.wire import block_hash, compact_size

from ..support import reply_of
from .blocks import KNOWN, block, chain, framed, some

VERIFY = ("verify", "--params=48,5", "--quiet")


def read(content):
    records = read_records(content if isinstance(content, bytes) else content.encode())
    return [str(item) if isinstance(item, InputError) else item.header() for item in records]


def hexes(parts):
    return [part.hex() for part in parts]


def hash_of(part):
    return block_hash(part[:177])


def rows(template, parts, heading=""):
    return heading + "".join(
        template.format(n, part.hex(), hash_of(part)) for n, part in enumerate(parts)
    )


def wrap(part, width):
    return "".join(line + "\n" for line in textwrap.wrap(part.hex(), width))


# Each takes a list of headers or blocks.
FORMS = {
    "binary": b"".join,
    "binary after zeros": lambda parts: bytes(3 * 177) + b"".join(parts),
    "blk.dat": lambda parts: framed(parts) + bytes(999),
    "a fork's blk.dat": lambda parts: framed(parts, b"\xe1\x47\x6d\x44"),
    "gzip of binary": lambda parts: gzip.compress(b"".join(parts)),
    "gzip of hex": lambda parts: gzip.compress(rows("{1}\n", parts).encode()),
    "hex lines": lambda parts: rows("{1}\n", parts),
    "hex back to back": lambda parts: b"".join(parts).hex(),
    "hex wrapped": lambda parts: "".join(wrap(part, 64) for part in parts),
    "hex wrapped wide": lambda parts: "".join(wrap(part, 500) for part in parts),
    "hex wrapped as one": lambda parts: wrap(b"".join(parts), 60),
    "decimal": lambda parts: "".join(f"{list(part)}\n" for part in parts),
    "decimal, pretty": lambda parts: json.dumps(list(map(list, parts)), indent=1),
    "array": lambda parts: json.dumps(hexes(parts)),
    "array, pretty": lambda parts: json.dumps(hexes(parts), indent=2),
    "electrum": lambda parts: json.dumps({"result": {"hex": b"".join(parts).hex(), "count": 3}}),
    "list in an object": lambda parts: json.dumps(
        {"data": {"items": hexes(parts), "tip": "ab" * 32}}
    ),
    "objects": lambda parts: json.dumps({"blocks": [{"rawblock": text} for text in hexes(parts)]}),
    "envelopes": lambda parts: rows('{{"id": {0}, "result": "{1}", "error": null}}\n', parts),
    "csv": lambda parts: rows('{0},"{1}",{2}\r\n', parts, "height,header,hash\r\n"),
    "csv of one column": lambda parts: rows("{1}\n", parts, "header_hex\n"),
    "tsv": lambda parts: rows("1{0}\t{2}\t{1}\n", parts),
    "semicolons": lambda parts: rows("0x{1};a note, with a comma\n", parts, "Header;Note\n"),
    "psql": lambda parts: rows(" {0} | \\x{1}\n", parts, " height | raw\n--------+----\n"),
    "spaces": lambda parts: rows("1{0} {1}\n", parts),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("version", [4, 0x20000000])
def test_every_form_gives_every_header(form, version):
    headers = chain(20, version)
    assert read(FORMS[form](list(map(bytes, headers)))) == headers
    assert read(FORMS[form](list(map(block, headers)))) == headers


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rounds", [3, pytest.param(70, marks=pytest.mark.slow)])
def test_no_changed_or_missing_byte_of_a_header_gives_status_0(cli, form, rounds):
    rng = random.Random(form)
    for _ in range(rounds):
        headers = chain(4, rng.choice([4, 0x20000000]))
        parts = [rng.choice([bytes, block])(header) for header in headers]
        which = rng.randrange(len(parts))
        at = rng.choice([rng.randrange(177), rng.choice([0, 1, 2, 3, 35, 107, 139, 140, 141])])
        part = parts[which]
        if rng.random() < 0.5 or not any(part[:at]):  # a few zeros alone could be padding
            value = rng.choice([part[at] ^ rng.randrange(1, 256), 0 if part[at] else 1])
            parts[which] = part[:at] + bytes([value]) + part[at + 1 :]
        else:
            parts[which:] = [part[:at], *parts[which + 1 :] * rng.randrange(2)]
        outcome = cli(*VERIFY, "dump", dump=FORMS[form](parts))
        assert outcome.status in (1, 2), (which, at, hexes(parts))


@pytest.mark.parametrize("field", ["version", "previous_hash", "bits"])
@pytest.mark.parametrize("form", ["binary", "hex back to back", "blk.dat", "hex lines"])
def test_a_damaged_header_hides_no_other(form, field):
    headers = list(chain(3))
    headers[1] = headers[1].replace(**{field: "f" * 64 if "hash" in field else 0xEE000004})
    assert read(FORMS[form](list(map(block, headers)))) == headers


@pytest.mark.parametrize("layout", KNOWN)
@pytest.mark.parametrize("version", [4, 0x20000000])
def test_transactions_of_each_layout_are_measured(layout, version, caplog):
    headers = chain(3, version)[::-1]  # so that no header names the one before
    assert read(b"".join(block(header, layout) for header in headers)) == headers
    assert caplog.text == ""


@pytest.mark.parametrize("layout", KNOWN)
@pytest.mark.parametrize("form", ["binary", "hex lines", "blk.dat", "envelopes"])
def test_a_block_cut_short_is_an_error_and_hides_no_other(layout, form):
    headers = chain(3)
    parts = [block(header, layout) for header in headers]
    for missing in (1, 150, len(parts[1]) - 260):
        if form == "blk.dat":
            content = framed(parts[:2])[:-missing] + framed(parts[2:])
        else:
            content = FORMS[form]([parts[0], parts[1][:-missing], parts[2]])
        found = read(content)
        assert [item for item in found if isinstance(item, Header)] == headers
        assert "passed over" in found[2]


@pytest.mark.parametrize("layout", ["horizen", "unknown"])
def test_an_unknown_layout_is_passed_over_in_so_many_words(cli, layout):
    headers = chain(3)
    parts = [block(header, layout) for header in headers]
    for form in ("hex lines", "blk.dat", "array"):
        assert cli(*VERIFY, "dump", dump=FORMS[form](parts)) == (0, "", "3 records: 3 passed\n")

    # In binary each header names the one before, and wrapped text ends with a short line.
    for form, some_parts in (
        ("binary", parts[:1]),
        ("binary", parts),
        ("hex wrapped", parts[::-1]),
    ):
        outcome = cli(*VERIFY, "dump", dump=FORMS[form](some_parts))
        assert outcome.status == 0
        assert outcome.err.count(f"passed over {len(parts[0]) - 177:,} bytes") == len(some_parts)

    outcome = cli(*VERIFY, "dump", dump=b"".join(parts[::-1]))
    assert (outcome.status, "seem to hold further blocks" in outcome.err) == (2, True)


@pytest.mark.parametrize("layout", [*KNOWN, "horizen", "unknown"])
@pytest.mark.parametrize("hidden", [block, bytes])
def test_a_frame_holds_exactly_one_block(layout, hidden):
    first, second, third = chain(3)
    for other in (second, third, third.replace(version=99), third.replace(bits=0)):
        found = read(framed([block(first, layout) + hidden(other), block(third)]))
        assert (found[0], "its frame states" in found[1], found[2:]) == (first, True, [third])


@pytest.mark.parametrize("layout", KNOWN)
@pytest.mark.parametrize("extra", [b"\0", bytes(200), b"\xee" * 9], ids=len)
def test_known_transactions_fill_their_frame(layout, extra):
    header, error = read(framed([block(chain(1)[0], layout) + extra]))
    assert (header, "its frame states" in error) == (chain(1)[0], True)


def test_a_frames_bytes_that_look_like_no_transactions_are_an_error():
    found = read(framed([bytes(header) + b"\xee" * 99 for header in chain(3)]))
    assert (found[::2], ["frame states" in each for each in found[1::2]]) == (chain(3), [True] * 3)


@pytest.mark.parametrize("layout", ["horizen", "unknown"])
def test_a_line_after_a_block_is_none_of_its_transactions(layout):
    first, _, third = chain(3)
    for line in (bytes(third)[60:], b"\1\7\0\0\0" + some(200)):
        header, other = read(f"{block(first, layout).hex()}\n{line.hex()}\n")
        assert (header, other == third) == (first, False)


def message(headers, count=None, envelope=b""):
    body = b"".join(bytes(header) + b"\0" for header in headers)
    return envelope + compact_size(len(headers) if count is None else count) + body


@pytest.mark.parametrize("version", [4, 0x20000000])
@pytest.mark.parametrize("count", [1, 3, 4, 260])
@pytest.mark.parametrize(
    "envelope", [b"", b"\x24\xe9\x27\x64headers" + bytes(5) + b"sizesum!"], ids=len
)
def test_a_peers_headers_message(version, count, envelope):
    headers = (chain(20, version) * 13)[:count]
    raw = message(headers, envelope=envelope)
    assert read(raw) == read(raw.hex()) == headers
    assert read(2 * raw) == 2 * headers


@pytest.mark.parametrize("count", [2, 4])
def test_a_message_holds_as_many_headers_as_it_announces(cli, count):
    assert cli(*VERIFY, message(chain(3), count).hex()).status == 2


@pytest.mark.parametrize("version", [4, 0x20000000])
def test_a_wallets_list_has_a_count_and_no_zeros(version):
    headers = chain(3, version)
    assert read(b"\3" + b"".join(map(bytes, headers))) == headers
    *whole, fault = read(b"\4" + b"".join(map(bytes, headers)))
    assert (whole, "announces 4 headers" in fault) == (headers, True)


def test_a_wrong_stated_hash_is_an_error_in_place_of_its_record():
    first, second = chain(2)
    replies = [reply_of(first) | {"hash": second.hash}, reply_of(second)]
    fault, header = read(json.dumps(replies))
    assert (f"differs from the computed one, {first.hash}" in fault, header) == (True, second)


def test_each_header_of_a_message_is_followed_by_a_zero(cli):
    assert cli(*VERIFY, message(chain(3)).hex()[:-2] + "01").status == 2


def test_a_line_of_zeros_is_an_error_but_zeros_before_a_header_are_padding():
    first, second = chain(2)
    found = read(f"{bytes(first).hex()}\n{'00' * 177}\n{'00' * 177}{bytes(second).hex()}\n")
    assert found == [first, "input:2: there are 177 zero bytes in place of a header", second]


def test_a_genesis_without_a_solution_starts_a_binary_file():
    headers = [Header(bits=0x1F07FFFF, solution=b""), *chain(2)]
    assert read(b"".join(map(bytes, headers))) == read(b"".join(map(block, headers))) == headers


def test_transactions_that_have_a_headers_size_by_chance_are_no_header():
    (header,) = chain(1)
    transactions = (b"\1\7\0\0\0".ljust(140, b"\xee") + b"\x24").ljust(300, b"\xee")
    assert read((bytes(header) + transactions).hex()) == [header]


@pytest.mark.slow
def test_megabytes_of_an_unknown_layout_hold_no_header_by_chance():
    parts = [block(header, "unknown") + some(4 << 20) for header in chain(20)]
    assert read(framed(parts)) == chain(20)


def test_horizens_certificates_are_no_error():
    headers = chain(3, version=3)
    assert read(b"".join(block(header) + b"\0" for header in headers)) == headers


def test_bytes_after_the_last_block_are_an_error():
    *headers, error = read(b"".join(map(block, chain(3))) + b"\xee" * 999)
    assert (headers, "999 bytes are passed over" in error) == (chain(3), True)


@pytest.mark.parametrize(
    "start",
    [b"", b"\x89PNG\r\n\x1a\n", b"PK\3\4", b"SQLite format 3\0", b"%PDF-1.7\n", b"\4\0\0\0"],
)
def test_an_unknown_binary_format_gets_one_error(start):
    for seed in range(50):
        (error,) = read(start + random.Random(seed).randbytes(20_000))
        assert error.startswith("input, byte 0: ")


def test_the_columns_of_a_table_are_not_joined():
    fields = [[h.data[:4], h.data[4:36], h.data[36:] + b"\x24", h.solution] for h in chain(3)]
    for separator in ",;\t":
        found = read("".join(separator.join(hexes(row)) + "\n" for row in fields))
        assert [type(item) for item in found] == [str] * 3


def test_a_header_with_spaces_between_its_fields_is_one_header():
    header = chain(1)[0]
    assert read(" ".join(hexes([header.data[:4], header.data[4:], b"\x24", header.solution]))) == [
        header
    ]


def test_damaged_gzip_is_an_error_after_what_it_held():
    *headers, error = read(gzip.compress(b"".join(map(bytes, chain(20))) * 50)[:-4])
    assert (headers, "gzip data is cut short" in error) == (chain(20) * 50, True)


def test_a_folder_is_read_in_the_order_of_its_numbers(cli, tmp_path):
    (folder := tmp_path / "blocks" / "a").mkdir(parents=True)
    (folder / ".DS_Store").write_bytes(some(99))
    for number, header in enumerate(chain(20)):
        (folder / f"{number}.json").write_text(json.dumps(reply_of(header)))
    assert cli(*VERIFY, "--linked", "blocks").status == 0
    assert [record.header() for record in read_records(tmp_path / "blocks")] == chain(20)


def without(reply, *names):
    return {name: value for name, value in reply.items() if name not in names}


HEADER = chain(2)[1]
REPLY = without(reply_of(HEADER), "blockcommitments")


@pytest.mark.parametrize("name", ["chainhistoryroot", "finalsaplingroot", "scTxsCommitment"])
def test_the_stated_hash_finds_a_forks_fourth_field(name):
    reply = REPLY | {name: HEADER.commitments}
    assert read(json.dumps(reply)) == [HEADER] == [Header.from_rpc(reply)]


def test_bitcoin_golds_height_is_its_fourth_field():
    header = HEADER.replace(commitments=f"{3000:064x}")
    assert read(json.dumps(without(reply_of(header), "blockcommitments") | {"height": 3000})) == [
        header
    ]


@pytest.mark.parametrize(
    ("reply", "field"),
    [
        (REPLY, "blockcommitments"),
        (without(REPLY, "hash"), "blockcommitments"),
        (without(reply_of(HEADER), "previousblockhash"), "previousblockhash"),
    ],
)
def test_a_reply_that_lacks_a_field_gets_no_verdict(cli, reply, field):
    outcome = cli(*VERIFY, json.dumps(reply))
    assert (outcome.status, outcome.out, f"lacks {field}" in outcome.err) == (2, "", True)


@pytest.mark.parametrize(
    "names",
    [
        "block_hash version prev_block_hash merkle_root block_commitments time bits nonce solution",
        "hash nVersion hashPrevBlock hashMerkleRoot hashReserved nTime nBits nNonce nSolution",
        "blockId version parent-hash merkleRoot commitments timestamp bits nonce equihash_solution",
    ],
)
def test_other_spellings_of_the_fields(names):
    usual = "hash version previousblockhash merkleroot blockcommitments time bits nonce solution"
    values = [reply_of(HEADER)[name] for name in usual.split()]
    reply = dict(zip(names.split(), values, strict=True))
    (record,) = read_records(json.dumps(reply).encode())
    assert (record.header(), record.stated_hash) == (HEADER, HEADER.hash)
    assert Header.from_rpc(reply) == HEADER


@pytest.mark.parametrize("order", [1, -1])
def test_the_nodes_own_spelling_outranks_another(order):
    fields = [("timestamp", "2023-11-14"), *reply_of(HEADER).items()]
    assert read(json.dumps(dict(fields[::order]))) == [HEADER]


@pytest.mark.parametrize("code", [0, 200, "0"])
def test_a_code_of_success_is_no_error(code):
    envelope = {"code": code, "message": "ok"}
    for inner in ({"data": bytes(HEADER).hex()}, {"result": reply_of(HEADER)}, reply_of(HEADER)):
        assert read(json.dumps(envelope | inner)) == [HEADER]
    assert Header.from_rpc(envelope | {"result": reply_of(HEADER)}) == HEADER


@pytest.mark.parametrize("layout", [*KNOWN, "horizen", "unknown"])
def test_half_a_byte_after_a_block_is_an_error(layout):
    header, error = read(block(HEADER, layout).hex() + "0")
    assert (header, "odd number" in error) == (HEADER, True)
