"""No block is lost."""

import json
import subprocess
import threading
import time

import pytest

from equihash import Header, SourceError
from equihash._machine.storage import state_folder
from equihash.mining import saved_blocks

from ..support import COMMAND
from .node import Calls, NodeServer
from .pool import PoolServer
from .test_command import MINE
from .test_node import IMPOSSIBLE_BITS, faulty, node_at
from .test_pool import pool_at

BUSY = {"code": -32603, "message": "Work queue depth exceeded"}


def saved():
    return [path.read_text() for path in state_folder().glob("blocks/*.hex")]


def busy(self, _):
    self.answer(error=BUSY)


def submitted(server):
    return [each["params"][0] for each in server.requests if each["method"] == "submitblock"]


def test_a_block_is_on_the_disk_before_the_node_sees_it_and_until_its_verdict(serve, mine):
    def look(self, block):
        seen.append(saved() == [f"{block}\n"])
        Calls.submitblock(self, block)

    seen = []
    mine(node_at(serve(faulty("submitblock", look))), accepted=1)
    assert (seen, saved()) == ([True], [])


def test_a_busy_servers_error_is_no_verdict_however_long_it_lasts(serve, mine):
    server = serve(faulty("submitblock", busy, times=6))
    events = mine(node_at(server, timeout=0.3), accepted=1)
    assert (min(7, len(submitted(server))), len(set(submitted(server))), events.of("rejected")) == (
        7,
        1,
        [],
    )
    assert sum("block" in error for error in events.of("error")) == 1


@pytest.mark.parametrize("is_ours", [False, True])
def test_delivery_ends_when_the_tip_moves(serve, mine, is_ours):
    def move(self, block):
        if len(self.server.chain) == 1:
            self.server.chain.append(
                Header.from_block(bytes.fromhex(block)).hash if is_ours else "cd" * 32
            )
            self.server.new_template(bits=f"{IMPOSSIBLE_BITS:08x}")
        busy(self, block)

    source = node_at(serve(faulty("submitblock", move, times=10**9)))
    events = mine(source, until=lambda event: event.kind in ("accepted", "stale"))
    assert (len(events.of("accepted")), len(saved())) == (is_ours, not is_ours)


def test_a_call_that_hangs_holds_up_no_later_block(serve, mine):
    def hang(self, block):
        self.server.take(block)
        release.wait(60)

    release, server = threading.Event(), serve(faulty("submitblock", hang))
    mine(node_at(server), until=lambda _: len(server.chain) > 2, patience=20)
    release.set()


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


def test_a_block_that_a_release_saved_is_sent_and_other_files_are_left(serve, mine):
    server = serve(faulty("submitblock", busy, times=10**9))
    mine(node_at(server), until=lambda event: "keep trying" in str(event.fields))
    (path,), server.RequestHandlerClass = state_folder().glob("blocks/*"), Calls
    block = path.read_text().strip()
    path.unlink()
    other = bytes(Header.from_block(bytes.fromhex(block)).replace(previous_hash="ef" * 32)).hex()
    files = {"1-1798156800.hex": f"\ufeff{block}\r\n", "2-1.hex": other, "3-1.hex": "nonsense"}
    for name, text in files.items():
        path.with_name(name).write_text(text, encoding="utf-8")
    server.new_template(bits=f"{IMPOSSIBLE_BITS:08x}")
    events = mine(node_at(server), accepted=1)
    assert (server.verdicts, sorted(saved())) == ([None], [other, "nonsense"])
    assert "3-1.hex cannot be read" in events.of("warning", "message")[0]


def test_a_block_that_cannot_be_saved_is_still_sent(serve, mine, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(saved_blocks, "write_whole", full)
    events = mine(node_at(serve(NodeServer())), accepted=1)
    assert "No space left" in events.of("warning", "message")[0]


def test_a_fallback_node_is_not_stopped_with_a_block_undelivered(serve, mine):
    pool, node = serve(PoolServer()), serve(faulty("submitblock", busy, times=10**9))
    pool.is_down = True

    def advance(event):
        if "keep trying" in str(event.fields):
            pool.is_down = False
        if len(pool.accepted) > 20:
            node.RequestHandlerClass = Calls
        return len(node.chain) > 1

    mine([pool_at(pool), node_at(node)], until=advance, patience=30)
    assert len(set(submitted(node))) == 1


def test_a_source_that_is_left_hands_over_its_block(serve, mine):
    def turn(self, block):
        self.server.new_template(equihashn=144)
        busy(self, block)

    server, events = serve(faulty("submitblock", turn, times=10**9)), []
    with pytest.raises(SourceError):
        mine(node_at(server), until=events.append)
    handed = [event.fields["block"] for event in events if "block" in event.fields]
    assert [f"{block}\n" for block in handed] == saved() != []


def set_back(server):
    """As after a restart. Gives the function that lets it catch up."""
    template = server.template
    server.new_template(previousblockhash="cd" * 32, height=0, bits=f"{IMPOSSIBLE_BITS:08x}")
    return lambda: server.new_template(bits=f"{IMPOSSIBLE_BITS:08x}", curtime=template["curtime"])


@pytest.mark.slow
def test_a_block_waits_for_a_node_that_is_behind(serve, mine):
    def restart(self, block):
        threading.Timer(1, set_back(self.server)).start()
        while self.server.requests[-1]["params"] == [block]:  # until the miner polls again
            time.sleep(0.01)
        busy(self, block)

    def submitblock(self, block):
        is_behind = self.server.template["height"] == 0
        self.answer("rejected") if is_behind else first(self, block)

    server = serve(faulty("submitblock", restart))
    first, server.RequestHandlerClass.submitblock = (
        server.RequestHandlerClass.submitblock,
        submitblock,
    )
    events = mine(node_at(server), accepted=1, patience=30)
    assert (events.of("accepted", "device"), events.of("stale"), events.of("rejected")) == (
        ["cpu"],
        [],
        [],
    )


@pytest.mark.slow
def test_a_saved_block_is_sent_once_the_node_has_caught_up(serve, mine, cli):
    server = serve(faulty("submitblock", busy, times=10**9))
    mine(node_at(server), until=lambda event: "keep trying" in str(event.fields))
    server.RequestHandlerClass = Calls
    threading.Timer(1, set_back(server)).start()
    outcome = cli(*MINE, server.url, "--blocks=1")
    assert (len(server.chain), "and 1 saved block accepted" in outcome.err) == (2, True)


def test_a_block_that_is_found_as_the_devices_leave_its_node_is_delivered(
    serve, mine, in_workers, tmp_path
):
    in_workers("""
        @patch(main._Link)
        def send(self, report):
            if isinstance(report, main.Found) and not flag("found").exists():
                flag("found").touch()
                time.sleep(2)
            real["send"](self, report)
    """)
    pool, node = serve(PoolServer()), serve(NodeServer())
    pool.is_down = True

    def advance(_):
        pool.is_down = not (tmp_path / "found").exists()
        return len(node.chain) > 1

    events = mine([pool_at(pool), node_at(node)], until=advance, patience=20, rate_interval=0.05)
    assert events.of("source", "source")[0] == node.url
