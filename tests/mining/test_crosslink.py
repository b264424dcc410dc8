"""Mining to a mock of Crosslink's node, which shares no code with the miner's block builder.

Its rules are those of ShieldedLabs/crosslink_monolith: `block/serialize.rs` for the layout,
`get_block_template.rs` for the fields, and the node's tests for the two hashes.
"""

import hashlib
import io
import random
from dataclasses import replace

import pytest

from equihash import Params, SourceError, reference
from equihash.mining import Node
from equihash.system.storage import state_folder

from ..support import SMALL
from .conftest import FAST
from .node import Calls, NodeServer
from .test_template import POINTER, VOTE, shown_hash


class CrosslinkCalls(Calls):
    def getblockchaininfo(self):
        upgrade = {"name": "FeaturenetUpgrade2", "activationheight": self.server.upgrade_height}
        self.answer({"upgrades": {"0a0b0c0d": upgrade}})


class CrosslinkNode(NodeServer):
    answer = None  # to a block that it takes

    def __init__(self, calls=CrosslinkCalls, upgrade_height=1, **options):
        self.upgrade_height, self.random = upgrade_height, random.Random(0)
        super().__init__(calls, **options)

    def new_template(self, **fields):
        """Each has another pointer, with 0, 1 or 300 signatures, to which its header commits."""
        count, draw = (0, 1, 300)[len(self.templates) % 3], self.random.randbytes
        vote, pairs = draw(44), [(draw(32), draw(64)) for _ in range(count)]
        shown = [{"pub_key": key[::-1].hex(), "vote_signature": [*rest]} for key, rest in pairs]
        roots = {
            "merkleroot": draw(32).hex(),
            "chainhistoryroot": draw(32).hex(),
            "blockcommitmentshash": commitments(vote, pairs),
        }
        fields |= {"version": 6, POINTER: {VOTE: [*vote], "signatures": shown}, "maxtime": 2**31}
        super().new_template(defaultroots=roots, **fields)

    def judge(self, block):
        stream = io.BytesIO(block)
        data, size = stream.read(140), stream.read(1)[0]
        solution = stream.read(size if size < 0xFD else int.from_bytes(stream.read(2), "little"))
        work_hash = shown_hash(block[: stream.tell()])
        vote, count = stream.read(44), int.from_bytes(stream.read(2), "little")
        pairs = [(stream.read(32), stream.read(64)) for _ in range(count)]
        header = block[: stream.tell()]
        if shown_hash(header) in self.chain:
            return "duplicate"
        template, roots = self.template, self.template["defaultroots"]
        fields = [
            "00000006",
            self.chain[-1],
            roots["merkleroot"],
            commitments(vote, pairs),
            f"{template['curtime']:08x}",
            template["bits"],
        ]
        entries = [template["coinbasetxn"], *template["transactions"]]
        if not (
            data[:108] == b"".join(bytes.fromhex(field)[::-1] for field in fields)
            and reference.verify(data, solution, self.params)
            and int(work_hash, 16) <= self.bits % 2**24 << 8 * (self.bits // 2**24 - 3)
            and stream.read().hex() == "fd2d01" + "".join(entry["data"] for entry in entries)
        ):
            return "rejected"
        self.newest = header
        self.chain.append(shown_hash(header))
        self.new_template(submitold=False)
        return self.answer


def commitments(vote, pairs):
    """Not the node's own digest, which a miner only copies."""
    return hashlib.sha256(repr((vote, pairs)).encode()).hexdigest()


@pytest.mark.parametrize("answer", [None, "inconclusive"])
def test_each_block_is_taken_and_known_by_its_id(serve, mine, answer):
    server = serve(CrosslinkNode())
    server.answer = answer
    events = mine(Node(server.url, params=SMALL), accepted=6)
    assert events.of("accepted", "hash") == server.chain[1:]
    assert ("rejected" in server.verdicts, events.errors) == (False, "")
    assert not list(state_folder().glob("blocks/*"))


@pytest.mark.slow
def test_the_command_needs_no_option(serve, cli):
    server = serve(CrosslinkNode(params=Params(), bits=0x207FFFFF))
    outcome = cli("mine", server.url, "--blocks=3", "--device=cpu", "--json")
    accepted = [line["hash"] for line in outcome.lines if line["event"] == "accepted"]
    assert (outcome.status, accepted, server.verdicts) == (0, server.chain[1:], [None] * 3)


def test_a_later_run_delivers_a_saved_block_and_reads_the_longer_header(serve, mine):
    class Busy(CrosslinkCalls):
        def submitblock(self, block):
            if len(self.server.chain) < 3 or block in welcome:
                super().submitblock(block)
            else:
                self.answer(error={"code": -1, "message": "busy"})
                offered.append(block)

    server, offered, welcome = serve(CrosslinkNode(Busy)), [], []
    options = {"rate_interval": 0.01, "timings": replace(FAST, ending=0.1)}
    mine(Node(server.url, params=SMALL), until=lambda _: offered, **options)
    (saved,) = state_folder().glob("blocks/*")
    welcome.append(offered[0])  # and no block that the next run finds
    events = mine(Node(server.url), until=lambda event: event.kind == "job")
    assert saved.name == f"3-{server.chain[3]}.hex"
    assert ("saved", server.chain[3]) in [(e["device"], e["hash"]) for e in events.of("accepted")]
    assert set(events.of("job", "n")) == {SMALL.n}


def test_a_network_before_the_upgrade_is_refused(serve, mine):
    server = serve(CrosslinkNode(upgrade_height=2))
    with pytest.raises(SourceError, match="Crosslink before FeaturenetUpgrade2"):
        mine(Node(server.url, params=SMALL), timings=replace(FAST, bad_jobs=0.05), accepted=1)
    assert server.verdicts == []
