import hashlib
import json
import time
from dataclasses import replace

import pytest

from equihash import Header, Params, SourceError
from equihash.mining import Node
from equihash.mining.template import parse_template

from ..support import SMALL, mined
from .conftest import FAST
from .node import Calls, NodeServer

IMPOSSIBLE_BITS = 0x03000001
RIGHT, WRONG = "12" * 32, "ee" * 32


def roots(commitments, history):
    return {"defaultroots": {"blockcommitmentshash": commitments, "chainhistoryroot": history}}


def node_at(server, *login, **options):
    return Node(server.url, *login, params=SMALL, **options)


def faulty(method, fault, times=1):
    """A node whose first calls of `method` have this fault."""
    remaining = iter(range(times))

    def call(self, *arguments):
        (getattr(Calls, method) if next(remaining, None) is None else fault)(self, *arguments)

    return NodeServer(type("Faulty", (Calls,), {method: call}))


def test_one_block_for_each_parent(serve, mine):
    server = serve(NodeServer(login="user:word"))
    events = mine(node_at(server, "user", "word"), accepted=4)
    assert events.of("accepted", "hash") == server.chain[1:]
    assert events.of("accepted", "height") == list(range(1, 5))
    assert (server.verdicts, events.errors, events.of("stale")) == ([None] * 4, "", [])


def test_a_long_poll_brings_the_next_template(serve, mine):
    server = serve(NodeServer(bits=IMPOSSIBLE_BITS))

    def ease(event):
        if event.kind == "job" and len(server.templates) == 1:
            server.new_template(bits="200f0f0f", submitold=False)

    assert mine(node_at(server), accepted=1, until=ease).of("accepted", "job") == ["2"]
    assert server.calls("getblocktemplate")[1][0]["longpollid"] == "0"


def test_a_node_that_hangs_in_a_long_poll_does_not_get_the_whole_timeout_again(serve, mine):
    class Hangs(Calls):
        def getblocktemplate(self, options):
            if any("longpollid" in each for (each,) in self.server.calls("getblocktemplate")[-2:]):
                self.rfile.read(1)
            else:
                super().getblocktemplate(options)

    def fails_after_a_job(event):
        kinds.append(event.kind)
        return event.kind == "error" and "job" in kinds

    kinds, node = [], node_at(serve(NodeServer(Hangs, bits=IMPOSSIBLE_BITS)), timeout=0.5)
    events = mine(node, until=fails_after_a_job, timings=replace(FAST, reply=0.1))
    assert "no answer in 0.1 s" in events.errors


def test_a_new_cookie_is_read_after_a_restart(serve, mine, tmp_path):
    def restart(self, block):
        self.server.login = "__cookie__:second"
        cookie.write_text("\ufeff__cookie__:second\r\n", encoding="utf-8")

    cookie, server = tmp_path / "cookie", serve(faulty("submitblock", restart))
    server.login = "__cookie__:first"
    cookie.write_text(server.login)
    mine(node_at(server, cookie=cookie), accepted=3)
    assert server.verdicts == [None] * 3


def test_a_wrong_password_stops(serve, mine):
    with pytest.raises(SourceError, match="refused the cookie or password") as refusal:
        mine(Node(serve(NodeServer(login="a:b")).url.replace("//", "//a:secret@")))
    assert "secret" not in str(refusal.value)


def test_a_block_whose_answer_is_lost_is_found_in_the_chain(serve, mine):
    def lose_the_answer(self, block):
        self.server.new_template = lambda **_: None  # which would show that it was taken
        self.server.take(block)

    server = serve(faulty("submitblock", lose_the_answer))
    events = mine(node_at(server), accepted=1)
    assert server.verdicts == [None]
    assert events.of("accepted", "hash") == server.chain[1:]


@pytest.mark.parametrize(
    "error",
    [
        {"code": -10, "message": "Zebra has not synced"},
        {"code": -32, "message": "Zero is syncing with network..."},
        {"code": 0, "message": "mempool is not active: wait for Zebra to sync to the tip"},
    ],
)
def test_a_syncing_node_is_waited_for_and_said_so_once(serve, mine, error):
    server = serve(faulty("getblocktemplate", lambda self, _: self.answer(error=error), times=9))
    assert mine(node_at(server), accepted=1).errors.count("still syncing") == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda self, _: self.send_error(500), "status 500, is not JSON-RPC"),
        (lambda self, _: self.answer(None), "template is unusable"),
        (lambda self, _: self.answer({"version": 4}), "lacks the field 'height'"),
        (lambda self, _: self.answer(self.server.template | {"bits": "00000000"}), "zero"),
        (lambda self, _: self.answer(error={"code": 1, "message": "Oh"}), "Oh (code 1)"),
        (lambda self, _: self.rfile.read(1), "no answer in 0.3 s"),
    ],
)
def test_bad_answers_are_reported_and_outlived(serve, mine, fault, cause):
    node = node_at(serve(faulty("getblocktemplate", fault)), timeout=0.3 if "0.3" in cause else 60)
    # With `accepted`, it would give up if a busy machine made the healthy answers late too.
    events = mine(node, until=lambda event: event.kind == "accepted")
    assert cause in events.errors


@pytest.mark.parametrize(
    ("coinbase", "fields"),
    [
        ("05000080", {"defaultroots": {"blockcommitmentshash": RIGHT, "chainhistoryroot": WRONG}}),
        ("04000080", {"defaultroots": {"blockcommitmentshash": WRONG, "chainhistoryroot": RIGHT}}),
        ("04000080", {"blockcommitmentshash": WRONG, "maxtime": 9} | roots(WRONG, RIGHT)),
        ("04000080", {"blockcommitmentshash": RIGHT} | roots(RIGHT, WRONG)),
        (
            "04000080",
            {"blockcommitmentshash": RIGHT, "defaultroots": {"chainhistoryroot": "0" * 64}},
        ),
        ("04000080", {"lightclientroothash": RIGHT, "finalsaplingroothash": RIGHT}),
        ("04000080", {"finalsaplingroothash": RIGHT}),
    ],
    ids=[
        "Zebra from NU5",
        "Zebra under Canopy",
        "the same, whole",
        "zcashd from NU5",
        "zcashd before Heartwood",
        "Ycash",
        "Zclassic",
    ],
)
def test_each_nodes_fourth_field_and_merkle_root(coinbase, fields):
    def joined(left, right):
        return hashlib.sha256(hashlib.sha256(left + right).digest()).digest()

    datas = [bytes.fromhex(coinbase), b"first", b"second"]
    a, b, c = (joined(data, b"") for data in datas)
    first, *others = (
        {"data": d.hex(), "hash": h[::-1].hex()} for d, h in zip(datas, (a, b, c), strict=True)
    )
    basics = {
        "version": 4,
        "previousblockhash": WRONG,
        "curtime": 1,
        "bits": "200f0f0f",
        "height": 9,
    }
    template = basics | fields | {"coinbasetxn": first, "transactions": others}
    header = parse_template(template, "1", lambda _: SMALL).header
    assert header.commitments == RIGHT
    assert header.merkle_root == joined(joined(a, b), joined(c, c))[::-1].hex()


def test_a_forks_template_gives_a_block(serve, cli, cases):
    class Fork(Calls):
        def getblocktemplate(self, _):
            self.answer(template)

        def submitblock(self, block):
            blocks.append(block)
            self.answer(None)

        def getblockhash(self, _):
            self.answer(Header.from_hex(blocks[0]).hash)

    template, blocks = json.loads((cases / "node_fork_template.json").read_text()), []
    assert cli("mine", serve(NodeServer(Fork)).url, "--params=48,5", "--blocks=1").status == 0
    header, coinbase = Header.from_hex(blocks[0]), template["coinbasetxn"]
    assert (header.merkle_root, header.commitments) == (
        coinbase["hash"],
        template["finalsaplingroothash"],
    )
    assert blocks == [bytes(header).hex() + "01" + coinbase["data"]]
    assert (header.verify(SMALL).valid, header.meets()) == (True, True)


@pytest.mark.parametrize(
    "answer",
    [
        {"result": {"equihashn": 144, "coinbasevalue": 1}},
        {
            "error": {
                "code": -8,
                "message": "getblocktemplate must be called with the segwit rule set",
            }
        },
    ],
)
def test_bitcoin_golds_node_is_refused_by_name(serve, mine, cli, answer):
    server = serve(faulty("getblocktemplate", lambda self, _: self.answer(**answer)))
    with pytest.raises(SourceError, match="Bitcoin Gold"):
        mine(node_at(server))
    assert "Bitcoin Gold" in cli("mine", server.url, "--chain=btg").err


def test_horizens_node_is_refused_by_name(serve, mine, cli):
    server = serve(NodeServer())
    server.new_template(certificates=[])
    with pytest.raises(SourceError, match="Horizen"):
        mine(node_at(server))
    assert "Horizen" in cli("mine", server.url, "--chain=zen").err


@pytest.mark.parametrize(
    ("part", "cause"),
    [(b" ", "not whole after 0.3 s"), (b" " * 2**20, "over 33,554,432")],
    ids=["slow", "large"],
)
def test_a_reply_is_limited_in_time_and_size(serve, mine, part, cause):
    def endless(self, _):
        self.send_response(200)
        self.end_headers()
        while True:
            self.wfile.write(part)
            time.sleep(0.05 * (len(part) == 1))

    timeout = 0.3 if len(part) == 1 else 60
    assert (
        cause
        in mine(
            node_at(serve(faulty("getblocktemplate", endless)), timeout=timeout), accepted=1
        ).errors
    )


def test_blocks_found_together_give_one_for_each_parent(serve, mine):
    server = serve(NodeServer(bits=0x2100FFFF))
    mine(node_at(server), until=lambda _: len(server.chain) > 10)
    assert set(server.verdicts) == {None}


def test_a_template_that_gives_no_block_is_refused_in_those_words(serve, mine, cases):
    template = json.loads((cases / "ycash6_template_no_root.json").read_text())
    server = serve(faulty("getblocktemplate", lambda self, _: self.answer(template), times=10**9))
    with pytest.raises(SourceError, match="lacks the field 'finalsaplingroothash'"):
        mine(node_at(server), timings=replace(FAST, bad_jobs=0.05))
    assert server.calls("submitblock") == []


def test_a_chains_era_follows_the_templates_height(serve, mine):
    def advance(event):
        if event.kind == "job":
            server.new_template(height=570_000)
        return event.kind == "job" and event.fields["height"] == 570_000

    server = serve(NodeServer())
    server.new_template(height=569_999)
    events = mine(Node(server.url, chain="yec"), until=advance, memory=1)
    assert events.of("job", "n")[0] == 200
    assert events.of("job", "n")[-1] == 192


def test_the_newest_header_gives_the_parameters_or_refuses_ours(serve, mine):
    params = Params.for_chain("zero-regtest")
    server = serve(NodeServer(params=params))
    server.newest = bytes(mined(params=params))
    with pytest.raises(SourceError, match=r"not valid under \(48,5\) ZcashPoW, but under .*ZERO"):
        mine(node_at(server))
    mine(Node(server.url), accepted=1)
    mine(node_at(server, follow_personalization=True), accepted=1)
    assert server.verdicts == [None] * 2


def test_a_node_that_gives_no_header_is_mined_to_with_one_warning(serve, mine):
    server = serve(faulty("getblockheader", lambda *_: None, times=10**9))
    (warning,) = mine(node_at(server), accepted=3).of("warning", "message")
    assert "parameters cannot be checked" in warning
