"""Whatever may be a header becomes a record or an error, and what stands beside it is checked."""

import json
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equihash import InputError, Params, Record, read_records, verify
from equihash.records import json_values, source
from equihash.wire import with_size

from ..support import SMALL, posix, reply_of
from .blocks import block, chain
from .test_dumps import FORMS, VERIFY, hash_of, hexes, read, rows, without

HEADERS = A, B, C = chain(3)
HEX_A, HEX_B, HEX_C = hexes(map(bytes, HEADERS))
BLOCK_B = block(B).hex()


def record_of(value):
    (record,) = read_records((value if isinstance(value, str) else json.dumps(value)).encode())
    return record


def passes(record):
    is_header = isinstance(record, Record) and (len(record.data), len(record.solutions)) == (140, 1)
    return (
        is_header
        and not record.hash_mismatch
        and verify(record.data, *record.solutions, SMALL).valid
    )


def objects(make):
    return lambda parts: json.dumps(make(hexes(parts)))


def replies(make):
    return lambda parts: make([reply_of(Record.parse(part).header()) for part in parts])


TEXTS = {name: form for name, form in FORMS.items() if isinstance(form([b""]), str)} | {
    "one line with commas": lambda parts: ",".join(hexes(parts)),
    "one line with spaces": lambda parts: " ".join(hexes(parts)),
    "spaced bytes": lambda parts: "\n".join(part.hex(" ") for part in parts),
    "decimal without brackets": lambda parts: "\n\n".join(str(list(p))[1:-1] for p in parts),
    "decimal in an object": lambda parts: json.dumps([{"data": list(part)} for part in parts]),
    "python's list": lambda parts: str(hexes(parts)),
    "python's rows": lambda parts: str(list(enumerate(hexes(parts)))),
    "node's list": lambda parts: "[\n" + rows("  '{1}',\n", parts) + "]\n",
    "go's bytes": lambda parts: "".join(f"[{' '.join(map(str, part))}]\n" for part in parts),
    "rust's bytes": lambda parts: "".join(
        "[\n" + "".join(f"    {byte},\n" for byte in part) + "]\n" for part in parts
    ),
    "c's bytes": lambda parts: "".join(f"{{{', '.join(map(hex, part))}}};\n" for part in parts),
    "line breaks in cells": lambda parts: rows(
        '"a\nb",{0},{1},"c ""d""\n\n{{e"\n', parts, "name,height,header,note\n"
    ),
    "titles": lambda parts: rows("{0},{1}\n", parts, "sep=,\nOur report,\n,\nheight,header\n"),
    "a footer alone": lambda parts: rows("{1}\n", parts) + f"\n({len(parts)} rows affected)\n",
    "json rows": lambda parts: rows('["{2}", {0}, "{1}"]\n', parts),
    "bare list": lambda parts: f"[{', '.join(hexes(parts))}]",
    "a long array": lambda parts: json.dumps(hexes(parts) + 20 * [HEX_A]),
    "any names": objects(lambda texts: {f"x{n}": text for n, text in enumerate(texts)}),
    "by height": objects(lambda texts: dict(enumerate(texts))),
    "by hash": lambda parts: json.dumps({hash_of(part): part.hex() for part in parts}),
    "rows": objects(lambda texts: {"rows": list(enumerate(texts))}),
    "nested": objects(lambda texts: {"a": [{"b": {"c": text, "size": 1}} for text in texts]}),
    "joined tables": lambda parts: "".join(rows("1,{1}\n", [p], "id,header\n") for p in parts),
    "a log": lambda parts: rows("2026-01-0{0} INFO got {1} from a peer\n", parts),
    "psql with a footer": lambda parts: FORMS["psql"](parts) + f"({len(parts)} rows)\n\n",
    "psql of one column": lambda parts: rows(" \\x{1}\n", parts, " encode\n------\n"),
    "mysql": lambda parts: (
        rows("| {0} | {1} |\n", parts, "+--+--+\n| id | data |\n+--+--+\n")
        + f"+--+--+\n{len(parts)} rows in set (0.00 sec)\n"
    ),
    "replies": replies(lambda each: "\n".join(map(json.dumps, each))),
    "replies in an object": replies(lambda each: json.dumps({"data": {"page": each}}, indent=1)),
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("make", [bytes, block])
def test_each_form_is_read_whole_however_it_arrives(form, make):
    content = TEXTS[form](list(map(make, HEADERS))).encode()
    for size in (1, 7, len(content)):
        chunks = (content[at : at + size] for at in range(0, len(content), size))
        records = [
            Record.parse(content) for _, content in source.Reader().of_chunks(chunks, "input")
        ]
        assert all(map(passes, records))
        assert [record.header() for record in records[:3]] == HEADERS


SIGNS = 214, 215, 280, 281, 353  # the hex digits of `bits`, the compact size and the header's end


def damaged(text, rng, at):
    character = rng.choice("0123456789abcdef" if rng.random() < 0.4 else "gx -,;|\t\n\"'[]{}:\\\0")
    return text[:at] + rng.choice([character, "", character + text[at]]) + text[at + 1 :]


def is_by_byte(form):
    return "bytes" in form or "decimal" in form


def weak_spot(rng, form, parts, text):
    """A place in `text` where the reader looks for the signs of a header, or any place in one."""
    which, at = rng.randrange(3), rng.choice([rng.randrange(354), rng.randrange(10), *SIGNS])
    if is_by_byte(form):  # a byte stands where the text first changes with it
        other = bytearray(parts[which])
        other[at // 2] ^= 255
        changed = TEXTS[form]([*parts[:which], bytes(other), *parts[which + 1 :]])
        start = next(n for n, (a, b) in enumerate(zip(text, changed, strict=False)) if a != b)
        return max(0, start + rng.randrange(-3, 2))
    start = text.find(parts[which].hex()[:40])
    return start + at if start >= 0 else rng.randrange(len(text))


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("rounds", [24, pytest.param(3000, marks=pytest.mark.slow)])
def test_no_damaged_character_loses_a_header_in_silence(form, rounds):
    """The damage falls anywhere, and often where the reader looks for the signs of a header."""
    rng, refused = random.Random(f"{form} {rounds}"), 0
    rounds = min(rounds, 500) if is_by_byte(form) else rounds  # these are slow to write and read
    for _ in range(rounds):
        headers = chain(3, rng.choice([4, 0x20000000]))
        layout = rng.choice([None, None, "horizen", "unknown"])
        parts = [rng.choice([bytes(header), block(header, layout)]) for header in headers]
        text = TEXTS[form](parts)
        at = rng.randrange(len(text)) if rng.random() < 0.3 else weak_spot(rng, form, parts, text)
        text = damaged(text, rng, at)
        records = list(read_records(text.encode()))
        if all(map(passes, records)):
            assert set(headers) <= {record.header() for record in records}, (at, text)
        else:
            refused += 1
    assert refused > rounds / 10


@pytest.mark.slow
@pytest.mark.parametrize("form", ["binary", "blk.dat", "a fork's blk.dat", "binary after zeros"])
def test_no_damaged_byte_loses_a_header_in_silence(form):
    rng = random.Random(form)
    for _ in range(1500):
        headers = chain(3, rng.choice([4, 0x20000000]))[:: rng.choice([1, -1])]
        layout = rng.choice([None, "horizen", "unknown"])
        parts = [rng.choice([bytes(header), block(header, layout)]) for header in headers]
        content = FORMS[form](parts)
        at = content.find(rng.choice(parts)) + rng.choice([rng.randrange(177), rng.randrange(6)])
        byte = bytes([rng.choice([0, 1, 4, rng.randrange(256)])])
        content = (
            content[:at] + rng.choice([byte, b"", byte + content[at : at + 1]]) + content[at + 1 :]
        )
        records = list(read_records(content))
        if all(map(passes, records)):
            assert [record.header() for record in records] == headers, (at, content.hex())


NAMES = st.sampled_from(
    "header headers block blocks result hex raw_block decoded_block data tip_header tip_hash hash "
    "height solution solutions input n k personalization code message error merkleroot time bits "
    f"nonce version previousblockhash block_hash id 1 2 \u00b2 {A.hash}".split()
)
LEAVES = (
    st.sampled_from([HEX_A, HEX_B, BLOCK_B, HEX_A[:280], HEX_A[:-1], A.hash, A.solution.hex(), ""])
    | st.sampled_from([reply_of(A), list(bytes(A)), [300] + [1] * 200, None, True, "\ud800" * 300])
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=5)
)


@pytest.mark.slow
@settings(max_examples=1500)
@given(VALUES, st.sampled_from([None, 0, 2]))
def test_any_json_gives_only_records_and_errors(value, indent):
    found = list(read_records(json.dumps(value, indent=indent).encode()))
    assert found
    assert all(isinstance(each, Record | InputError) for each in found)


@pytest.mark.parametrize("item", [None, "", "abcd", HEX_B[:100], 7, True, {}, {"header": None}, []])
@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize(
    "wrap", [list, lambda items: {"result": items}, lambda items: {"x": items}]
)
def test_anything_else_in_a_list_of_headers_is_an_error(item, count, wrap):
    for make in (str, lambda text: {"hex": text}):
        *headers, error = read(json.dumps(wrap([make(HEX_A)] * count + [item])))
        assert (headers, type(error)) == ([A] * count, str)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"header": HEX_A, "note": HEX_B[9:]}),
        json.dumps({"header": HEX_A, HEX_B[9:]: 1}),
        json.dumps({"header": HEX_A, "next": HEX_B[:100]}),
        json.dumps({"header": HEX_A, "tip_hash": HEX_B[9:]}),
        json.dumps({"a": {"header": HEX_A}, "b": {"header": None}}),
        json.dumps({"headers": [HEX_A], "other": {"solution": HEX_B[9:]}}),
        json.dumps(reply_of(A) | {"prev_header": HEX_B[9:]}),
        json.dumps(reply_of(B) | {"prev_block_hash": C.hash}),
        json.dumps({"count": 3, "hex": HEX_A + HEX_B, "max": 2016}),
        json.dumps({"header": HEX_A, "bits": "1d00ffff"}),
        f"height,header\n1,{HEX_A}\n2,x,{HEX_B}",
        f"1,{A.hash[1:]},{HEX_A}",
        json.dumps({"1": HEX_A, "2": None}),
        json.dumps(reply_of(A) | {"headers": [HEX_B[9:]]}),
        f'{{"header": "{HEX_B}", "header": "{HEX_A}"}}',
        f"1,{HEX_A},x={HEX_B}",
        f"{HEX_A},null,{HEX_B}",
        f"{HEX_A},{HEX_B[:100]}",
        f"a,b\n{HEX_A},{HEX_B[9:]}",
        f"a,a\n{HEX_B[9:]},{HEX_A}",
        f"height,header\n1,{HEX_A}\n2,\n",
        f"height | header\n1 | {HEX_A}\n(2 rows)\n",
        f"{HEX_A}\n(2 rows)\n",
        f"name,header\nfirst,\nsecond,{HEX_B}\n",
        f"error: no answer, try again\n{HEX_B}\n",
        f'tx,header\n"x,{HEX_A}\ny",{HEX_B}\n',
        str([HEX_A, None]),
        str([HEX_A, "", HEX_B]),
    ],
    ids=lambda text: text.replace(HEX_A, "A")[:40],
)
def test_a_damaged_header_is_an_error_wherever_it_stands(text):
    assert str in map(type, read(text))


@pytest.mark.parametrize(
    "value",
    [
        reply_of(B) | {"tx": [{"hex": "ab" * 999}], "anything": "ab" * 999},
        {"header": HEX_B, "transactions": ["ab" * 999], "coinbase": "ab" * 999},
        {"input": B.data.hex(), "solution": B.solution.hex(), "note": "ab" * 999},
        {"header": HEX_B, "block": None, "version": "1.0", "time": 5, "next_block_hash": C.hash},
        {"header": B.data.hex(), "solution": B.solution.hex()},
        {"header": HEX_B, "solution": with_size(B.solution).hex()},
        f"height,header,tx\n1,{HEX_B},{'ab' * 999}",
        f"{B.previous_hash} {B.merkle_root} {HEX_B}",
        f"{B.hash} {'ab' * 32} {HEX_B}",
        f"work,header\n{'ab' * 32},{HEX_B}",
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_blocks_other_fields_are_no_headers(value):
    assert (passes(record := record_of(value)), record.header()) == (True, B)


BESIDE = [
    lambda stated: {"hash": stated, "block": BLOCK_B},
    lambda stated: {"blockHash": f"0x{stated}", "data": HEX_B},
    lambda stated: {"hash": stated, "result": {"hex": HEX_B}},
    lambda stated: {"hash": stated, "block_hash": B.hash, "header": HEX_B},
    lambda stated: {
        "hash": B.hash,
        "header": without(reply_of(B), "nonce") | {"hash": stated},
        "raw": HEX_B,
    },
    lambda stated: {"raw": HEX_B, "decoded": {"hash": stated}},
    lambda stated: {"tip_hash": stated, "tip_header": HEX_B},
    lambda stated: {"hash": stated, "input": B.data.hex(), "solution": B.solution.hex()},
    lambda stated: {stated: HEX_B},
    lambda stated: [[1, stated, HEX_B]],
    lambda stated: f"1\t{stated}\t{HEX_B}",
    lambda stated: f'note,Block Hash,header\n"a, b",{stated.upper()},{HEX_B}',
    lambda stated: f" id | raw\n--+--\n \\x{bytes.fromhex(stated)[::-1].hex()} | \\x{HEX_B}",
]


@pytest.mark.parametrize("form", BESIDE)
def test_a_hash_beside_a_header_must_match(cli, form):
    for stated, status in ((B.hash, 0), (C.hash, 1)):
        value = form(stated)
        dump = value if isinstance(value, str) else json.dumps(value)
        assert cli(*VERIFY, "dump", dump=dump).status == status


@pytest.mark.parametrize(
    "form",
    [
        lambda stated: {"hash": stated, "headers": [HEX_A, HEX_B]},
        lambda stated: [[stated, 2**250, [[1, HEX_B], [0, HEX_A]]]],
    ],
)
def test_a_hash_beside_several_headers_is_of_one_of_them(form):
    assert set(read(json.dumps(form(B.hash)))) == {A, B}
    assert str in map(type, read(json.dumps(form(C.hash))))


@pytest.mark.parametrize(
    "value",
    [
        {"height": 7, "hex": HEX_B},
        {"block_height": "7", "data": {"header": HEX_B}},
        {"height": 7, "result": reply_of(B)},
        {"tip_height": 7, "tip": HEX_B},
        f"id;Height;header\n1;7;{HEX_B}",
        f"height header\n7 {HEX_B}",
        f"height,header\n7.0,{HEX_B}",
        f'height,header\n"0,007",{HEX_B}',
    ],
)
def test_a_height_beside_a_header_is_its_height(value):
    assert record_of(value).height == 7


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"height": "seven", "hex": HEX_B}, "whole number"),
        (reply_of(B) | {"height": 7.5}, "whole number"),
        ({"height": 7, "block": reply_of(B) | {"height": 8}}, "as 8 and as 7"),
        ({"hash": B.hash[1:], "hex": HEX_B}, "64 hex digits"),
        ({"header": HEX_A, "block": BLOCK_B}, "different headers"),
        (
            {"input": A.data.hex(), "solution": A.solution.hex(), "header": HEX_B},
            "different headers",
        ),
        (f"1,{bytes(B.replace(solution=A.solution)).hex()},{BLOCK_B}", "different headers"),
        ({"header": bytes(B.replace(time=1)).hex(), "block": BLOCK_B}, "different headers"),
        ({"header": HEX_B, "prev_hash": C.hash}, "previousblockhash"),
        ({"header": HEX_B, "solution": A.solution.hex()}, "solution"),
        *(
            ({"raw_block": BLOCK_B, "decoded_raw_block": reply_of(B) | {name: wrong}}, name)
            for name, wrong in reply_of(A.replace(version=5, bits=1)).items()
            if name not in ("hash", "tx", "finalsaplingroot")
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_contradicts_a_header_is_an_error(value, cause):
    assert cause in str(error := record_of(value))
    assert isinstance(error, InputError)


@pytest.mark.parametrize(
    "value",
    [
        {"raw_block": BLOCK_B, "decoded_raw_block": without(reply_of(B), "blockcommitments")},
        {"data": BLOCK_B, "info": reply_of(B)},
        reply_of(B) | {"hex": BLOCK_B},
        f"1,a note,{HEX_B},{BLOCK_B}",
        f"header,block\n{HEX_B},{BLOCK_B}",
    ],
    ids=lambda value: str(value)[:20],
)
def test_two_forms_of_a_block_are_one_record(value):
    assert record_of(value).header() == B


def test_each_value_is_read_once_however_deep_it_lies(monkeypatch):
    calls, real, value = [], json_values._split, {"hex": HEX_B}
    monkeypatch.setattr(json_values, "_split", lambda *args: (calls.append(1), real(*args))[1])
    for _ in range(9):
        value = {"hex": HEX_B, "raw": value}
    assert (record_of(value).header(), len(calls)) == (B, 10)


def test_parameters_hold_for_every_header_beside_them():
    value = {"n": 48, "k": 5, "personalization": "Personal", "data": {"all": [HEX_A, HEX_B]}}
    records = read_records(json.dumps(value).encode())
    assert [record.params() for record in records] == [Params(48, 5, b"Personal")] * 2
    assert record_of({"n": 1, "headers": [HEX_A]}).params(SMALL) == SMALL


def test_a_first_line_of_rubbish_hides_no_text():
    for chunks in ([b"caf\xe9\n" + HEX_A.encode()], [b"\1\2\n", b"", HEX_A.encode()]):
        (_, error), (_, header) = source.Reader().of_chunks(iter(chunks), "input")
        assert (type(error), header) == (InputError, bytes(A))


def test_one_pause_ends_an_unfinished_record():
    for line in (b"{", b"[", b'{"a": "', b"[]", HEX_A[:200].encode()):
        chunks = iter([line + b"\n", b"", HEX_A.encode()])
        remarks = []
        reader = source.Reader(on_remark=lambda *remark, remarks=remarks: remarks.append(remark))
        *answers, last = reader.of_chunks(chunks, "input")
        assert ((answers + remarks)[0][0], last) == ("input:1", ("input:2", bytes(A)))


def test_a_folder_that_export_wrote_is_read(cli):
    assert cli("vectors", "--export", "set").status == 0
    outcome = cli("vectors", "set")
    assert (outcome.status, "README.md: passed over" in outcome.err) == (0, True)
    assert cli("verify", "--quiet", "set").status == 1  # its invalid cases


def test_a_page_that_holds_a_header_is_read(tmp_path):
    (tmp_path / "notes.md").write_text(bytes(A).hex(" "))
    assert [record.header() for record in read_records(tmp_path)] == [A]


@pytest.mark.slow
@posix
def test_odd_things_in_a_folder_are_errors_and_hide_nothing(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "folder").mkdir()
    os.mkfifo(folder / "a pipe")
    (folder / "circle").symlink_to(folder)
    (folder / "z").write_text(HEX_A)
    os.chdir(folder)
    depth = 2100  # past Python's recursion, and the longest path
    for _ in range(depth):
        os.mkdir("d")  # noqa: PTH102
        os.chdir("d")
    try:
        deepest = os.open(".", os.O_RDONLY)
        os.chdir(tmp_path)
        outcome = cli(*VERIFY, "folder")
    finally:  # pytest could not remove it
        os.chdir(deepest)
        os.close(deepest)
        for _ in range(depth):
            os.chdir("..")
            os.rmdir("d")  # noqa: PTH106
    assert (outcome.status, outcome.err.splitlines()[-1]) == (
        2,
        "4 records: 1 passed, 3 unreadable",
    )


def test_a_shortage_of_memory_is_an_error_after_what_was_read():
    def chunks():
        yield f"{HEX_A}\n".encode()
        raise MemoryError

    (_, header), (_, error) = source.Reader().of_chunks(chunks(), "input")
    assert (header, "too little memory" in str(error)) == (bytes(A), True)


def test_headers_in_an_object_keep_their_order():
    value = {"height": 1, "first": reply_of(A), "header": HEX_B, "last": HEX_C}
    assert read(json.dumps(value)) == HEADERS
