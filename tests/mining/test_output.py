"""Output never holds up mining, and tells a rig's owner how it goes."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from equihash import __version__
from equihash._machine.storage import state_folder
from equihash.cli import background_output
from equihash.mining import Miner, Progress, Tally, miner, status_server

from ..support import COMMAND, linux
from .node import Calls, NodeServer
from .pool import Connection, PoolServer
from .test_command import MINE
from .test_delivery import busy
from .test_miner import pool_at


def wait_until(is_done):
    deadline = time.monotonic() + 90
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def mining(*arguments, command=COMMAND, **streams):
    with subprocess.Popen([*command, *MINE, *map(str, arguments)], **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def full_pipe():
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with suppress(BlockingIOError):
        while True:
            os.write(theirs, b"x")
    os.set_blocking(theirs, True)
    try:
        yield theirs
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.slow
@linux
def test_a_full_pipe_defeats_no_signal_and_loses_no_block(serve):
    class Tiring(Calls):
        def submitblock(self, block):
            held.append(block) if len(self.server.chain) > 5 else None
            (busy if held else Calls.submitblock)(self, block)

    held, server = [], serve(NodeServer(Tiring))
    with full_pipe() as pipe, mining(server.url, stdout=pipe, stderr=pipe) as process:
        wait_until(lambda: held)
        process.terminate()
        assert process.wait(30) == 130
    assert [path.read_text() for path in state_folder().glob("blocks/*")] == [f"{held[0]}\n"]


@pytest.mark.slow
@linux
def test_a_full_pipe_holds_up_no_ending(serve):
    class Refuses(Connection):
        def mining_authorize(self, request):
            self.reply(request, False)

    for connection, status in ((Connection, 0), (Refuses, 3)):
        arguments = serve(PoolServer(connection)).url, "--user=me", "--shares=3"
        with full_pipe() as pipe, mining(*arguments, stdout=pipe, stderr=pipe) as process:
            assert process.wait(60) == status


@pytest.mark.slow
@linux
def test_a_full_disk_gets_one_warning_for_each_file(serve):
    arguments = serve(PoolServer()).url, "--user=me", "--shares=20", "--log-file=/dev/full"
    with Path("/dev/full").open("w") as full:
        with mining(*arguments, stdout=full, stderr=subprocess.PIPE, text=True) as process:
            errors = process.stderr.read()
            assert (process.wait(), errors.count("No space left on device. Mining goes on")) == (
                0,
                2,
            )
        with mining(*arguments, stdout=full, stderr=full) as process:
            assert process.wait() == 0


@pytest.mark.slow
@linux
def test_a_dead_terminal_stops_nothing(serve, tmp_path):
    (ours, theirs), server, log = os.openpty(), serve(PoolServer(target=2**250)), tmp_path / "log"
    with mining(
        server.url, "--user=me", "--log-file", log, stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        wait_until(lambda: server.accepted)
        os.close(ours)
        wait_until(lambda: "output is being lost" in log.read_text())
        before = len(server.accepted)
        wait_until(lambda: len(server.accepted) > before + 20)
        process.terminate()
        assert process.wait() == 130


@pytest.mark.slow
@linux
@pytest.mark.parametrize(("options", "status"), [([], 141), (["--log-file=log"], 0)])
def test_a_closed_pipe_ends_a_miner_that_has_no_log(serve, tmp_path, options, status):
    arguments = serve(PoolServer()).url, "--user=me", "--shares=200", *options
    with mining(*arguments, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.close()
        assert process.wait(90) == status


@linux
def test_a_signal_ends_a_miner_that_is_stuck_in_a_driver(serve):
    program = """
import ctypes, equihash.mining.miner
from equihash.cli import main, signals
signals.ORDERLY_SECONDS = 0.5
def stuck(_):
    print("stuck", flush=True)
    mutex, lock = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
    lock(mutex), lock(mutex)
equihash.mining.miner.choices_for = stuck
main()
"""
    options = {"command": [sys.executable, "-c", program], "stdout": subprocess.PIPE}
    with mining(serve(PoolServer()).url, "--user=me", **options) as process:
        assert process.stdout.readline() == b"stuck\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 130


def test_a_blocked_writer_drops_whole_lines_and_says_so_once(monkeypatch):
    monkeypatch.setattr(background_output, "_MOST_WAITING", 100)
    release, texts, faults = threading.Event(), [], []
    writer = background_output.BackgroundWriter(
        lambda text: (release.wait(60), texts.append(text)), faults.append
    )
    for _ in range(99):
        print("a", "line", file=writer)
    release.set()
    writer.close()
    assert ("".join(texts), len(faults)) == ("a line\n" * 15, 1)


def test_a_caller_that_is_stuck_holds_up_no_mining_and_fills_no_memory(serve, monkeypatch):
    def on_event(event):
        wait_until(lambda: len(server.accepted) > 100)
        events.append(event)
        stop.set()

    monkeypatch.setattr(miner, "_MOST_WAITING_EVENTS", 10)
    server, events, stop = serve(PoolServer()), [], threading.Event()
    Miner(pool_at(server), device="cpu", threads=1).run(on_event, stop=stop)
    assert len(events) <= 12


def test_the_log_is_appended_to_and_ends_with_a_summary(cli, serve):
    class Slow(Connection):
        def mining_submit(self, request):
            time.sleep(0.1)
            super().mining_submit(request)

    arguments = serve(PoolServer(Slow)).url, "--user=me", "--shares=1", "--log-file=log", "--json"
    outcome = cli(*MINE, *arguments, log="earlier\n")
    earlier, *lines = Path("log").read_text().splitlines()
    words = [line.split()[2] for line in lines]
    assert (earlier, words) == ("earlier", ["Mining", "job", "accepted", "rate", "Mined"])
    assert outcome.err.endswith(lines[-1][20:] + "\n")
    latency, best = re.search(
        r"1 accepted, 0 .* latency ([\d,]+) ms, best share (.*)\.$", lines[-1]
    ).groups()
    assert int(latency.replace(",", "")) >= 100
    assert float(best) == pytest.approx(2**243 / int(outcome.lines[1]["hash"], 16), rel=1e-3)


def test_the_pools_view_of_the_rate_follows_from_the_accepted_shares(serve):
    rig = Miner(pool_at(serve(PoolServer(target=2**253 - 1))), device="cpu", threads=1)
    rig.run(accepted=5)
    assert rig.progress.accepted_work == 5 * 8


@pytest.mark.slow
def test_a_busy_port_is_waited_for_and_then_serves_the_status(serve):
    taken, pool = socket.create_server(("127.0.0.1", 0)), serve(PoolServer(target=2**250))
    address = f"127.0.0.1:{taken.getsockname()[1]}"
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with mining(pool.url, "--user=me", "--metrics", address, **options) as process:
        with taken:
            assert "the port is tried again" in process.stderr.readline()
            wait_until(lambda: len(pool.accepted) > 3)
        next(line for line in process.stderr if "Serving metrics" in line)
        status = httpx.get(f"http://{address}/status", trust_env=False).json()
    (device,) = status["devices"]
    assert [status[name] for name in ("version", "source", "n", "k")] == [
        __version__,
        pool.url,
        48,
        5,
    ]
    assert (device["id"], device["state"], device["fan"]) == ("cpu", "mining", None)
    assert status["accepted"] == device["accepted"] > 0


def test_the_status_adds_up_its_devices():
    tallies = {
        "a": Tally("A", sol_per_s=1.5, stale=1, failed=True),
        "b": Tally("B", sol_per_s=2, paused=True),
    }
    status = status_server.status(tallies, Progress())
    assert (status["sol_per_s"], status["stale"], status["n"]) == (3.5, 1, None)
    assert [device["state"] for device in status["devices"]] == ["failed", "paused"]


def test_a_stalled_scraper_is_hung_up_on(monkeypatch):
    monkeypatch.setattr(status_server, "REQUEST_SECONDS", 0.3)
    said = []
    with status_server.serving({}, Progress(), "127.0.0.1", 0, said.append):
        port = int(re.search(r"port (\d+)", said[0])[1])
        with socket.create_connection(("127.0.0.1", port)) as stalled:
            assert httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).is_success
            with pytest.raises(ConnectionError):  # noqa: PT012
                for _ in range(600):
                    stalled.sendall(b"G")
                    time.sleep(0.05)
