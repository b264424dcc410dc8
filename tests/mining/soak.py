"""The mining figures of docs/performance.md: `python -m tests.mining.soak [SECONDS [N,K]]`.

With 200,9 or 192,7, it measures only the rate at those parameters.

A benchmark, which lies here because it mines to the tests' pool. It needs a GPU to mean much.
"""

import json
import signal
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import psutil

from equihash import Params
from equihash.mining import Miner, Pool
from equihash.params import ZCASH
from equihash.solving.gpu import tuned

from ..support import COMMAND, choose, json_lines, run
from .pool import Connection, PoolServer


@contextmanager
def mining(connection, share_in, params=ZCASH):
    server, events = PoolServer(connection, params, 2**256 // share_in), []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    command = [*COMMAND, "mine", server.url, "--user", "soak", f"--params={params}", "--json"]
    with subprocess.Popen([*command, "--device=auto"], stdout=subprocess.PIPE) as process:
        reader = threading.Thread(target=lambda: events.extend(map(json.loads, process.stdout)))
        reader.start()
        try:
            while not server.accepted and process.poll() is None:
                time.sleep(0.05)
            yield server, events, psutil.Process(process.pid)
        finally:
            process.send_signal(signal.SIGINT)
            reader.join()
    stale = sum(event["event"] == "stale" for event in events)
    print(f"{len(server.accepted):,} accepted, {stale} stale, {len(server.invalid)} invalid")


def tuning(params, share_in):
    """A card with no record tunes itself. This runs first, so that `bench` has the same setting."""
    server = PoolServer(Connection, params, 2**256 // share_in)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    miner, events, stop = (
        Miner(Pool(server.url, "soak", params=params), device="auto"),
        [],
        threading.Event(),
    )
    (card,) = choose("auto")
    if card.id == "cpu" or tuned.geometry_for(card, params, card.limits.device_bytes):
        return

    def follow(event):
        events.append(event)
        if event.kind in ("message", "warning", "error"):
            print(f"{miner.progress.uptime:.1f} s: {event.fields['message']}")
        if event.kind == "rate" and any(each.kind == "message" for each in events):
            stop.set()

    miner.run(follow, stop=stop, rate_interval=2)
    rates = (event.fields["sol_per_s"] for event in events if event.kind == "rate")
    print("Sol/s every 2 s:", *(f"{each:,.0f}" for each in rates))


def rate(seconds, params, share_in):
    (bench,) = json_lines(run(*COMMAND, "bench", f"--params={params}", "--json").stdout)
    with mining(Connection, share_in, params) as (server, events, process):
        memory = []
        for _ in range(seconds):
            time.sleep(1)
            server.connections[0].new_job()
            memory.append(sum(p.memory_info().rss for p in (process, *process.children())) / 2**20)
    first, *_, last = (event for event in events if event["event"] == "rate")
    nonces, solutions, elapsed = (last[key] - first[key] for key in ("nonces", "solutions", "time"))
    # Nonces, since the solutions of two samples differ by luck.
    share = nonces / elapsed / (bench["nonces"] / bench["seconds"])
    print(f"{solutions / elapsed:,.0f} Sol/s, bench {bench['sol_per_s']:,.0f}; nonces: {share:.1%}")
    print("MiB:", *(f"{size:.1f}" for size in memory[:: max(1, seconds // 10)]))


def fallback(seconds=20):
    """(192,7), while the first pool goes away for a quarter of the time."""
    (bench,) = json_lines(run(*COMMAND, "bench", "--params=192,7", "--json").stdout)
    first, spare = (PoolServer(Connection, Params(192, 7), 2**256 // 64) for _ in range(2))
    for server in (first, spare):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    pools = [Pool(server.url, "soak", params=server.params) for server in (first, spare)]
    miner = Miner(pools, device="auto")
    events, stop = [], threading.Event()

    def outage():
        while not first.accepted:
            time.sleep(0.05)
        for step in (first.go_down, lambda: setattr(first, "is_down", False)):
            time.sleep(seconds / 4)
            step()
        time.sleep(seconds / 2)
        stop.set()

    threading.Thread(target=outage, daemon=True).start()
    miner.run(events.append, stop=stop, rate_interval=1)
    start, *_, end, _ = (
        event for event in events if event.kind == "rate" and event.fields["nonces"]
    )
    rate = (end.fields["nonces"] - start.fields["nonces"]) / (end.time - start.time)
    print(f"nonces: {rate / (bench['nonces'] / bench['seconds']):.1%} of the bench's")
    print("sources:", *(event.fields["source"] for event in events if event.kind == "source"))
    print(
        f"accepted {len(first.accepted)} and {len(spare.accepted)}; {first.invalid + spare.invalid}"
    )
    print({name: end.fields[name] for name in ("bus_id", "temperature", "power", "fan")})


def takeover(jobs=20):
    """From sending a job to its first share, which bounds from above when devices took it."""

    class Timing(Connection):
        def mining_submit(self, request):
            first_shares.setdefault(request["params"][1], time.perf_counter())
            super().mining_submit(request)

    first_shares, sent = {}, {}
    with mining(Timing, share_in=24) as (server, _, _):
        for number in range(1, jobs + 1):
            with server.connections[0].lock:
                sent[f"1-{number}"] = time.perf_counter()
                server.connections[0].new_job()
            time.sleep(0.3)
    delays = [1000 * (first_shares[name] - sent[name]) for name in sent.keys() & first_shares]
    print(
        f"{len(delays)} jobs: median {statistics.median(delays):.0f} ms, most {max(delays):.0f} ms"
    )


def restart():
    """From killing the device's process to the next accepted share."""
    with mining(Connection, share_in=64) as (server, _, process):
        (worker,) = process.children()
        worker.kill()
        killed = time.perf_counter()
        time.sleep(0.5)  # for the shares that were on their way
        before = len(server.accepted)
        while len(server.accepted) == before and time.perf_counter() < killed + 60:
            time.sleep(0.01)
        print(
            f"mining again: {len(server.accepted) > before}, {time.perf_counter() - killed:.1f} s"
        )


if __name__ == "__main__":
    seconds, only = int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:]
    cases = {"200,9": (ZCASH, 1024), "192,7": (Params(192, 7), 64)}
    for name in only or cases:
        tuning(*cases[name])
        rate(seconds, *cases[name])
    if not only:
        restart()
        takeover()
        fallback()
