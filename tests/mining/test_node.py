import hashlib
import json
import time

import pytest

from equihash import Header, SourceError
from equihash.mining import Node, node
from equihash.mining.template import parse_template

from ..support import SMALL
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

    def call(self, argument):
        (getattr(Calls, method) if next(remaining, None) is None else fault)(self, argument)

    return NodeServer(type("Faulty", (Calls,), {method: call}))


def test_one_block_for_each_parent(serve, mine):
    server = serve(NodeServer(login="user:word"))
    events = mine(node_at(server, "user", "word"), accepted=10)
    assert events.of("accepted", "hash") == server.chain[1:]
    assert events.of("accepted", "height") == list(range(1, 11))
    assert (server.verdicts, events.errors, events.of("stale")) == ([None] * 10, "", [])


def test_a_long_poll_brings_the_next_template(serve, mine):
    server = serve(NodeServer(bits=IMPOSSIBLE_BITS))

    def ease(event):
        if event.kind == "job" and len(server.templates) == 1:
            server.new_template(bits="200f0f0f", submitold=False)

    assert mine(node_at(server), accepted=1, until=ease).of("accepted", "job") == ["2"]
    assert server.requests[1]["params"][0]["longpollid"] == "0"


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


def test_duplicate_after_our_own_retry_is_an_acceptance(serve, mine):
    def lose_the_answer(self, block):
        self.server.new_template = lambda **_: None  # which would show that it was taken
        self.server.take(block)

    server = serve(faulty("submitblock", lose_the_answer))
    events = mine(node_at(server), accepted=1)
    assert server.verdicts == [None, "duplicate"]
    assert events.of("accepted", "hash") == server.chain[1:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "last_words"),
    [({"timeout": 0.2}, "may not have reached"), ({}, "keep trying")],
    ids=["overdue", "stopped"],
)
def test_a_block_that_cannot_be_delivered_is_handed_over(serve, mine, options, last_words):
    server = serve(faulty("submitblock", lambda *_: None, times=10**9))
    events = mine(node_at(server, **options), until=lambda event: last_words in str(event.fields))
    (block,) = {error["block"] for error in events.of("error") if "block" in error}
    assert server.take(block) is None
    assert Header.from_block(bytes.fromhex(block)).hash in events.errors


def test_after_a_rejection_the_same_parent_is_mined_again(serve, mine):
    server = serve(faulty("submitblock", lambda self, _: self.answer("rejected")))
    events = mine(node_at(server), accepted=1)
    assert (events.of("rejected", "height"), events.of("accepted", "height")) == ([1], [1])


def test_an_inconclusive_block_is_stale_and_waits_for_a_new_parent(serve, mine):
    def outrun(self, block):
        self.server.chain.append("cd" * 32)
        self.answer(self.server.take(block))
        self.server.new_template()

    server = serve(faulty("submitblock", outrun))
    events = mine(node_at(server), accepted=1)
    assert (events.of("stale", "message"), server.verdicts) == (
        ["inconclusive"],
        ["inconclusive", None],
    )


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda self, _: self.send_error(500), "status 500, is not JSON-RPC"),
        (lambda self, _: self.answer(None), "template is unusable"),
        (lambda self, _: self.answer({"version": 4}), "lacks 'coinbasetxn'"),
        (lambda self, _: self.answer(self.server.template | {"bits": "00000000"}), "zero"),
        (lambda self, _: self.answer(error={"code": 1, "message": "Oh"}), "Oh (code 1)"),
        (lambda self, _: self.rfile.read(1), "no answer in 0.3 s"),
    ],
)
def test_bad_answers_are_reported_and_outlived(serve, mine, fault, cause):
    events = mine(node_at(serve(faulty("getblocktemplate", fault)), timeout=0.3), accepted=1)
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

    template, blocks = json.loads((cases / "node_fork_template.json").read_text()), []
    assert cli("mine", serve(NodeServer(Fork)).url, "--params=48,5", "--blocks=1").status == 0
    header, coinbase = Header.from_hex(blocks[0]), template["coinbasetxn"]
    assert (header.merkle_root, header.commitments) == (
        coinbase["hash"],
        template["finalsaplingroothash"],
    )
    assert blocks == [bytes(header).hex() + "01" + coinbase["data"]]
    assert (header.verify(SMALL).valid, header.meets()) == (True, True)


def test_a_chains_era_follows_the_templates_height():
    source = Node("http://127.0.0.1:1", chain="yec")
    assert [source.params_at(height).n for height in (569_999, 570_000)] == [200, 192]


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


@pytest.mark.slow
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


class Lagging(Calls):
    """Keeps serving new templates on the first parent."""

    def getblocktemplate(self, _):
        self.server.new_template(previousblockhash=self.server.chain[0], longpollid=None)
        self.answer(self.server.template)


class LaggingWithoutTip(Lagging):
    def getbestblockhash(self):
        self.answer(error={"code": -32601, "message": "Method not found"})


@pytest.mark.parametrize("calls", [Lagging, LaggingWithoutTip])
def test_a_block_that_the_node_has_is_never_mined_against(serve, mine, monkeypatch, calls):
    monkeypatch.setattr(node, "_REST_SECONDS", 0.05)
    server = serve(NodeServer(calls))

    def asked_often(_):
        return sum(request["method"] == "getbestblockhash" for request in server.requests) > 5

    events = mine(node_at(server), until=asked_often, rate_interval=0.05, patience=20)
    assert server.verdicts == [None]
    assert "no template yet on top of block" in events.of("warning", "message")[0]


def test_a_parent_is_taken_up_again_if_the_node_lost_our_block(serve, mine, monkeypatch):
    monkeypatch.setattr(node, "_REST_SECONDS", 0.05)
    server = serve(faulty("submitblock", lambda self, _: self.answer(None)))
    assert mine(node_at(server), accepted=2).of("accepted", "height") == [1, 1]


@pytest.mark.slow
def test_blocks_found_together_give_one_for_each_parent(serve, mine):
    server = serve(NodeServer(bits=0x2100FFFF))
    mine(node_at(server), until=lambda _: len(server.chain) > 60)
    assert set(server.verdicts) == {None}


@pytest.mark.parametrize("submitold", [True, False])
def test_a_block_of_an_earlier_template_is_sent_only_if_the_node_wants_it(serve, mine, submitold):
    class Late(Node):
        """The first block reaches the node's side only after a second template has come."""

        async def run(self, state):
            def post(job):
                real_post(job)
                if job and held:
                    real_offer(held.pop())

            def offer(share):
                if len(server.templates) == 1:
                    held.append(share)
                    server.new_template(bits=f"{IMPOSSIBLE_BITS:08x}", submitold=submitold)

            real_post, real_offer, state.post, state.offer = state.post, state.offer, post, offer
            await super().run(state)

    held, server = [], serve(NodeServer())
    mine(Late(server.url, params=SMALL), until=lambda event: event.kind in ("accepted", "stale"))
    assert server.verdicts == [None] * submitold


def test_a_node_that_rejects_block_after_block_is_left(serve, mine):
    server = serve(faulty("submitblock", lambda self, _: self.answer("rejected"), times=10**9))
    with pytest.raises(SourceError, match="give --chain"):
        mine(node_at(server))
