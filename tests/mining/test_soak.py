"""Two pools, a node and two cards that fail at random, in all the ways of the other tests."""

import gc
import random
import re
import signal
import sys
import threading
import time
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from equihash.mining import Miner, Node, blocks
from equihash.mining.messages import Found
from equihash.system.child_process import ChildProcess

from ..support import SMALL, mined
from .cards import SometimesWrong, rig_of
from .conftest import FAST
from .node import Calls, NodeServer
from .pool import Connection, PoolServer
from .test_devices import workers
from .test_pool import OtherPuzzle, pool_at

TIMINGS = replace(FAST, fallback=0.3, bad_jobs=0.5, burst=0.1, recheck=0.1, hang=2, opening=10)
TIMINGS = replace(TIMINGS, first_avoidance=0.25, longest_avoidance=0.5)
# Each round has its own faults, and sends each pool's jobs at this pace.
ROUNDS, JOBS_A_ROUND, SECONDS_A_JOB = 40, 15, 0.05
_SMALL_TABLE = sys.getsizeof({"a": 1}) - sys.getsizeof({})
POOL_FAULTS = [
    "down",
    "silent",
    "rejects",
    "other puzzle",
    "reconnects",
    "refuses",
    "garbage",
    "mute",
    "503",
]
NODE_FAULTS = ["down", "trickles", "floods", "syncing", "loses the answer", "slow template", "busy"]


class MoodyPool(Connection):
    def send(self, message):
        if self.server.fault != "silent":
            super().send(message)

    def mining_authorize(self, request):
        if self.server.fault == "refuses":
            return self.reply(request, False, [24, "No", None])
        return super().mining_authorize(request)

    def mining_subscribe(self, request):
        if self.server.fault == "503":
            return self.write(b"HTTP/1.1 503 Service Unavailable\r\n\r\n")
        return super().mining_subscribe(request)

    def mining_submit(self, request):
        if self.server.fault != "mute":
            super().mining_submit(request)

    def check(self, *values):
        error = super().check(*values)
        return [20, "No", None] if self.server.fault == "rejects" else error

    def new_job(self, clean=True):
        match self.server.fault:
            case "other puzzle":
                OtherPuzzle.new_job(self)
            case "reconnects":
                self.notify("client.reconnect")
            case "garbage":
                self.write(b"\xff\0\n")
            case "down" | "refuses" | "503":
                self.hang_up()
            case _:
                super().new_job(clean)


class MoodyNode(Calls):
    def answer(self, result=None, error=None):
        match self.server.fault:
            case "down" | "loses the answer":
                pass
            case "trickles" | "floods" as fault:
                self.send_response(200)
                self.end_headers()
                for _ in range(20):
                    self.wfile.write(b" " * (1 if fault == "trickles" else 1 << 16))
                    time.sleep(0.05 * (fault == "trickles"))
            case "syncing":
                super().answer(error={"code": -10, "message": "Syncing"})
            case _:
                super().answer(result, error)

    def getblocktemplate(self, options):
        time.sleep(0.4 * (self.server.fault == "slow template"))
        with self.server.changed:
            self.server.changed.wait_for(
                lambda: options.get("longpollid") != self.server.template["longpollid"], 0.4
            )
        self.answer(self.server.template)

    def submitblock(self, block):
        if self.server.fault == "busy":
            return self.answer(error={"code": -32603, "message": "Busy"})
        return self.answer(
            None if self.server.fault in ("down", "syncing") else self.server.take(block)
        )


def shuffled(rng, *faults):
    """Each fault comes once before any comes again, so that a short run meets them all."""
    while True:
        yield from rng.sample(faults, len(faults))


def held_by_the_miner():
    gc.collect()
    sys._clear_type_cache()  # it keeps up to 4,096 names that `match` has looked up
    ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/equihash/*")])
    threads = [each for each in threading.enumerate() if "process_request" not in each.name]
    # Python reuses small dictionaries' tables untraced, so the servers' would count as the miner's.
    size = sum(trace.size for trace in ours.traces if trace.size != _SMALL_TABLE)
    return size, len(threads), psutil.Process().num_fds()


@pytest.mark.slow
def test_nothing_is_invalid_or_lost_and_nothing_grows(serve, tmp_path):
    class Watched(ChildProcess):
        def receive(self):
            event = super().receive()
            if isinstance(event, Found) and event.header.previous_hash in chain.chain:
                # As a number, or the miner's own string would be kept, and count as its memory.
                solved.add(int(event.header.previous_hash, 16))
            return event

    rng, solved = random.Random(1), set()
    cards = rig_of(2, SometimesWrong(tmp_path / "wrong", mined().solution), new_process=Watched)
    pools = [serve(PoolServer(MoodyPool, target=2**251)) for _ in range(2)]
    chain = serve(NodeServer(MoodyNode))
    pools[0].fault, pools[1].fault, chain.fault = "down", "down", None
    stop, samples, faults, earned = threading.Event(), [], set(), set()

    def strike(fault, which):
        if fault == "wrong":
            (tmp_path / "wrong").touch()
        elif fault:
            with suppress(psutil.Error, IndexError):
                workers()[which].send_signal(fault)

    def is_enough():
        return len(earned) == len(faults) == 3 and len(chain.chain) > 27

    def chaos():
        # The node is first heard in good health, so that it always keeps the miner running. That
        # also fills the miner's memory of decided blocks, which would look like a leak later.
        with chain.changed:
            chain.changed.wait_for(lambda: len(chain.chain) > 17, 300)
        moods = [shuffled(rng, None, None, None, *POOL_FAULTS) for _ in pools]
        node_moods = shuffled(rng, *[None] * 6, *NODE_FAULTS)
        strikes = shuffled(rng, None, None, None, None, "wrong", signal.SIGKILL, signal.SIGSTOP)
        for number in range(10 * ROUNDS):  # a busy machine needs more of them
            chain.fault = next(node_moods)
            for pool, mood in zip(pools, moods, strict=True):
                pool.fault = next(mood) if number % 4 else "down"  # the node gets its turn
            strike(next(strikes), rng.randrange(2))
            for _ in range(JOBS_A_ROUND):
                for pool in pools:
                    with suppress(OSError, IndexError):
                        pool.connections[-1].new_job(clean=rng.random() < 0.5)
                time.sleep(SECONDS_A_JOB)
            if number in (4, 6, 8, ROUNDS - 5, ROUNDS - 3, ROUNDS - 1):
                samples.append(held_by_the_miner())
            if number >= ROUNDS - 1 and is_enough():
                break
        stop.set()

    def on_event(event):
        if event.kind == "accepted":
            earned.add(event.fields["source"])
        if event.kind == "error" and "device" in event.fields:
            faults.update(re.findall("hung|exit code -9|wrong", event.fields["message"]))

    sources = [
        *(pool_at(pool, timeout=0.5) for pool in pools),
        Node(chain.url, params=SMALL, timeout=0.6),
    ]
    tracemalloc.start()
    try:
        threading.Thread(target=chaos, daemon=True).start()
        Miner(sources, device=cards, timings=TIMINGS).run(on_event, stop=stop)
    finally:
        tracemalloc.stop()

    assert earned == {pools[0].url, pools[1].url, chain.url}
    assert pools[0].invalid == pools[1].invalid == []
    assert set(chain.verdicts) <= {None, "duplicate"}  # never a second block on one parent
    saved = {each.block.parent for each in blocks.load()}
    assert int(chain.chain[-1], 16) not in solved or chain.chain[-1] in saved
    assert saved <= set(chain.chain[-2:])
    assert (len(faults), len(chain.chain) > 27, workers()) == (3, True, [])
    sizes, threads, files = zip(*samples, strict=True)
    assert min(files[-3:]) <= max(files[:3]) + 10  # as many as the sources that run may add
    assert min(sizes[-3:]) < max(sizes[:3]) + 100_000
    assert min(threads[-3:]) <= max(threads[:3]) + 2
