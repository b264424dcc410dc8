"""CSV, as `csv` writes it."""

import csv
import io
import random

import pytest

from equihash import read_records

from .blocks import block, chain
from .test_dumps import read

HEADERS = chain(3)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_text_may_stand_in_a_quoted_cell(separator, quoting):
    rng = random.Random(f"{separator} {quoting}")
    for _ in range(30):
        names = rng.sample(["name", "height", "hash", "header", "note"], 5)
        writer = csv.DictWriter(file := io.StringIO(), names, delimiter=separator, quoting=quoting)
        writer.writeheader()
        for height, header in enumerate(HEADERS):
            name, note = ("x" + "".join(rng.choices('x ,;|\t"\n{[1', k=6)) for _ in range(2))
            own = {"height": height, "hash": header.hash, "header": bytes(header).hex()}
            writer.writerow(own | {"name": name, "note": note})
        records = list(read_records(file.getvalue().encode()))
        assert [(each.height, each.header()) for each in records] == list(enumerate(HEADERS))


def test_a_quote_that_is_never_closed_hides_no_other_row():
    first, second, third = (bytes(header).hex() for header in HEADERS)
    found = read(f'name,header\nx,{first}\n"y,{second}\nz,{third}\n')
    assert found == [HEADERS[0], "input:3: a quote in this row is never closed", HEADERS[2]]


def test_a_quoted_cell_may_hold_a_large_block():
    large = block(HEADERS[0], "unknown") + b"\xee" * 100_000
    assert read(f'height,block\n0,"{large.hex()}"\n') == HEADERS[:1]


def test_each_line_of_words_is_an_error_if_no_table_follows():
    *errors, header = read(f"one line\nand another\n{bytes(HEADERS[0]).hex()}\n")
    assert ([error[:7] for error in errors], header) == (["input:1", "input:2"], HEADERS[0])
