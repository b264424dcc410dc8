"""Blocks, with real nodes' calls and a real disk. test_block_policy.py has the rules."""

import json
import subprocess
import threading
from dataclasses import replace

import pytest

from equihash import Header, SourceError
from equihash.system.storage import state_folder

from ..support import COMMAND
from .conftest import FAST
from .node import Calls, NodeServer
from .pool import PoolServer
from .test_command import MINE
from .test_node import IMPOSSIBLE_BITS, faulty, node_at
from .test_pool import pool_at

BUSY = {"code": -32603, "message": "Work queue depth exceeded"}
HASTY = replace(FAST, ending=0.2)  # for a run that ends with a block undecided


def saved():
    return [path.read_text() for path in state_folder().glob("blocks/*.hex")]


def busy(self, _):
    self.answer(error=BUSY)


def submitted(server):
    return [block for (block,) in server.calls("submitblock")]


def test_a_block_is_on_the_disk_before_the_node_sees_it_and_until_its_verdict(serve, mine):
    def look(self, block):
        seen.append(saved() == [f"{block}\n"])
        Calls.submitblock(self, block)

    seen = []
    mine(node_at(serve(faulty("submitblock", look))), accepted=1)
    assert (seen, saved()) == ([True], [])


@pytest.mark.parametrize("answer", [{"error": BUSY}, {"result": "inconclusive"}, {"result": None}])
def test_a_block_is_offered_until_the_chain_has_it_and_counted_once(serve, mine, answer):
    server = serve(faulty("submitblock", lambda self, _: self.answer(**answer), times=3))
    events = mine(
        node_at(server),
        until=lambda event: event.fields.get("height") == 2,
        timings=replace(FAST, recheck=0.02),
    )
    assert len(set(submitted(server)[:4])) == 1
    assert (events.of("accepted", "hash").count(server.chain[1]), events.of("stale")) == (1, [])


def test_a_node_behind_a_pool_gets_the_block_while_the_first_node_hangs(serve, mine):
    release = threading.Event()
    first, last = serve(faulty("submitblock", lambda *_: release.wait(200))), serve(NodeServer())
    last.templates = first.templates
    events = mine([node_at(first), pool_at(serve(PoolServer())), node_at(last)], accepted=1)
    release.set()
    assert (events.of("accepted", "source"), last.verdicts, saved()) == ([last.url], [None], [])
    assert last.calls("getblocktemplate") == []


@pytest.mark.slow
def test_a_block_is_sent_again_after_the_miner_is_killed(serve, mine):
    server = serve(faulty("submitblock", busy, times=10**9))
    with subprocess.Popen([*COMMAND, *MINE, server.url, "--json"], stdout=subprocess.PIPE) as miner:
        next(line for line in miner.stdout if "keep trying" in json.loads(line).get("message", ""))
        miner.kill()
    (block,), server.RequestHandlerClass = set(submitted(server)), Calls
    server.new_template(bits=f"{IMPOSSIBLE_BITS:08x}")
    events = mine(node_at(server), accepted=1)
    assert (events.of("accepted", "device"), saved()) == (["saved"], [])
    assert server.chain[1:] == [Header.from_block(bytes.fromhex(block)).hash]


def test_blocks_that_a_release_saved_are_sent_or_cleared_and_other_files_are_left(serve, mine):
    server = serve(faulty("submitblock", busy, times=10**9))
    events = mine(
        node_at(server), until=lambda event: "keep trying" in str(event.fields), timings=HASTY
    )
    (path,), server.RequestHandlerClass = state_folder().glob("blocks/*"), Calls
    (block,) = (error["block"] for error in events.of("error") if "block" in error)
    assert path.read_text() == f"{block}\n"
    path.unlink()
    header = Header.from_block(bytes.fromhex(block))
    other, rival = (bytes(header.replace(previous_hash=h)).hex() for h in ("ef" * 32, "cd" * 32))
    files = {"2-1798156800.hex": f"\ufeff{block}\r\n", "1-1.hex": other, "3-1.hex": "nonsense"}
    for name, text in (files | {"1-2.hex": rival}).items():
        path.with_name(name).write_text(text, encoding="utf-8")
    server.chain.insert(0, "cd" * 32)
    server.new_template(bits=f"{IMPOSSIBLE_BITS:08x}")
    verdicts = []
    events = mine(
        node_at(server),
        until=lambda e: verdicts.extend([e] * (e.kind in ("accepted", "stale"))) or verdicts[1:],
    )
    assert (server.verdicts, sorted(saved())) == ([None], [other, "nonsense"])
    assert (events.of("accepted", "device"), events.of("stale", "height")) == (["saved"], [1])
    assert "3-1.hex cannot be read" in events.of("warning", "message")[0]


def test_a_block_that_cannot_be_saved_is_printed_and_still_sent(serve, mine):
    state_folder().mkdir(parents=True)
    (state_folder() / "blocks").touch()
    server = serve(NodeServer())
    (error,) = mine(node_at(server), accepted=1).of("error")
    assert ("cannot be saved" in error["message"], [error["block"]]) == (True, submitted(server))


def test_a_source_that_is_left_hands_over_its_block(serve, mine):
    def turn(self, block):
        self.server.new_template(certificates=[])
        busy(self, block)

    server, events = serve(faulty("submitblock", turn, times=10**9)), []
    with pytest.raises(SourceError):
        mine(node_at(server), until=events.append, timings=HASTY)
    handed = [event.fields["block"] for event in events if "block" in event.fields]
    assert [f"{block}\n" for block in handed] == saved() != []
