import pytest

from equihash import Header, SourceError
from equihash.mining import Node

from ..support import SMALL
from .node import Calls, NodeServer

IMPOSSIBLE_BITS = 0x03000001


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
    server = serve(faulty("submitblock", lambda self, block: self.server.take(block)))
    events = mine(node_at(server), accepted=1)
    assert server.verdicts == [None, "duplicate"]
    assert events.of("accepted", "hash") == server.chain[1:]


@pytest.mark.parametrize(
    ("options", "last_words"),
    [({"timeout": 0.2}, "may not have reached"), ({}, "keep trying")],
    ids=["given up", "stopped"],
)
def test_a_block_that_cannot_be_delivered_is_handed_over(serve, mine, options, last_words):
    server = serve(faulty("submitblock", lambda *_: None, times=10**9))
    events = mine(node_at(server, **options), until=lambda event: last_words in str(event.fields))
    (block,) = (error["block"] for error in events.of("error") if "block" in error)
    assert server.take(block) is None
    assert Header.from_hex(block).hash in events.errors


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


@pytest.mark.parametrize(
    "error",
    [
        {"code": -10, "message": "Zebra has not synced"},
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
        (lambda self, _: self.answer({"version": 4}), "lacks 'defaultroots'"),
        (lambda self, _: self.answer(self.server.template | {"bits": "00000000"}), "zero"),
        (lambda self, _: self.answer(error={"code": 1, "message": "Oh"}), "Oh (code 1)"),
        (lambda self, _: self.rfile.read(1), "no answer in 0.3 s"),
    ],
)
def test_bad_answers_are_reported_and_outlived(serve, mine, fault, cause):
    events = mine(node_at(serve(faulty("getblocktemplate", fault)), timeout=0.3), accepted=1)
    assert cause in events.errors
