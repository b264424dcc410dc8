import pytest

from equihash import Header, genesis

from ..support import header_of

GENESIS = ("genesis", "--time", 1, "--bits", "200f0f0f", "--params", "48,5", "--device", "cpu")


@pytest.mark.slow
def test_zcashs_three_blocks_are_reproduced(cli, public):
    for record in public("genesis_blocks"):
        header = header_of(record)
        values = ("--time", header.time, "--bits", f"{header.bits:x}", "--nonce", header.nonce)
        (line,) = cli(
            "genesis", "--text", record["text"], *values, "--chain", record["chain"], "--json"
        ).lines
        assert (line["block"], line["block_hash"]) == (record["block"], record["block_hash"])
        assert (line["nonce"], line["solution"]) == (f"{header.nonce:064x}", record["solution"])


def test_a_merkle_root_gives_the_same_header_and_no_block(cli):
    outcome = cli(
        *GENESIS, "--text", "d\u00e9but", "--reward", 5, "--output-script", "51", "--json"
    )
    (first,) = outcome.lines
    (second,) = cli(*GENESIS, "--merkle-root", "0x" + first["merkle_root"], "--json").lines
    assert second == first | {"block": None}
    assert first["block"].endswith(
        "06" + "d\u00e9but".encode().hex() + "ffffffff010500000000000000015100000000"
    )
    assert Header.from_hex(first["block"]).hash == first["block_hash"]
    assert cli("verify", "--check-target", "block", block=outcome.out).status == 0


@pytest.mark.parametrize(("length", "push"), [(75, "4b"), (76, "4c4c"), (91, "4c5b")])
def test_the_text_is_pushed_as_a_script_pushes_it(length, push):
    assert f"04ffff071f0104{push}{'61' * length}ffffffff" in genesis.coinbase("a" * length).hex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--text", "a" * 92), "101 bytes"),
        (("--text", "\u00e9" * 46), "101 bytes"),
        ((), "either --text or --merkle-root"),
        (("--text", "a", "--merkle-root", "0" * 64), "either --text or --merkle-root"),
        (("--merkle-root", "00"), "64 hex digits"),
        (("--merkle-root", "0" * 64, "--reward", 0), "need --text"),
        (("--text", "a", "--reward", -1), "reward"),
        (("--text", "a", "--bits", "00000000"), "zero"),
        (("--text", "a", "--time", 2**32), "time"),
    ],
)
def test_bad_values_are_refused(cli, options, message):
    outcome = cli(*GENESIS, *options)
    assert (outcome.status, message in outcome.err) == (2, True)
