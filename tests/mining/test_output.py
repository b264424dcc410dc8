"""Output never holds up mining, and tells a rig's owner how it goes."""

import ctypes
import io
import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from equihash import __version__
from equihash.cli.signals import ending_on_signals
from equihash.mining import Miner, Progress, Tally, output, status_server
from equihash.system.storage import state_folder

from ..support import COMMAND, ROOT, SMALL, linux, posix, run_python
from .cards import rig_of
from .node import Calls, NodeServer
from .pool import Connection, PoolServer
from .test_command import MINE
from .test_delivery import busy
from .test_devices import pool_at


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


def test_the_log_is_appended_to_and_ends_with_a_summary(cli, serve):
    class Slow(Connection):
        def mining_submit(self, request):
            time.sleep(0.1)
            super().mining_submit(request)

    arguments = serve(PoolServer(Slow)).url, "--user=me", "--shares=1", "--log-file=log", "--json"
    outcome = cli(*MINE, *arguments, log="earlier\n")
    earlier, *lines = Path("log").read_text().splitlines()
    words = [line.split()[2] for line in lines]
    words[:-2] = [word for word in words[:-2] if word != "rate"]  # a slow run has more of these
    assert (earlier, words) == ("earlier", ["Mining", "Mining", "job", "accepted", "rate", "Mined"])
    assert outcome.err.endswith(lines[-1][20:] + "\n")
    latency, best = re.search(
        r"1 accepted, 0 .* latency ([\d,]+) ms, best share (.*)\.$", lines[-1]
    ).groups()
    assert int(latency.replace(",", "")) >= 100
    (share,) = (line for line in outcome.lines if line["event"] == "accepted")
    assert float(best) == pytest.approx(2**243 / int(share["hash"], 16), rel=1e-3)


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
    status = status_server.Report(tallies, Progress()).status()
    assert (status["sol_per_s"], status["stale"], status["n"]) == (3.5, 1, None)
    assert [device["state"] for device in status["devices"]] == ["failed", "paused"]


def test_metrics_have_the_readings_and_the_miners_state():
    tallies = {"cuda:0": Tally("Card", dropped=7, bus_id="0000:01:00.0", temperature=61)}
    collected = status_server.Report(tallies, Progress("stratum+tcp://a:1", 0.5)).collect()
    samples = {sample.name: sample for metric in collected for sample in metric.samples}
    names = ("dropped_entries_total", "temperature_celsius", "share_difficulty")
    assert [samples[f"equihash_{name}"].value for name in names] == [7, 61, 0.5]
    assert samples["equihash_source"].labels == {"source": "stratum+tcp://a:1"}
    assert samples["equihash_device"].labels["bus_id"] == "0000:01:00.0"
    assert ("equihash_uptime_seconds" in samples, "equihash_fan_percent" in samples) == (
        True,
        False,
    )


def test_a_blocked_writer_drops_whole_lines_and_says_so_once():
    class Blocked(io.StringIO):
        def write(self, text):
            texts.extend([text] * bool(text))
            release.wait(60)

    release, texts, faults = threading.Event(), [], []
    with output.BackgroundWriter(Blocked(), faults.append) as writer:
        print("a", "line", file=writer)
        wait_until(lambda: texts)
        for _ in range(5000):
            print("a", "line", file=writer)
        release.set()
        wait_until(lambda: len(texts) == 4097)
    assert (texts, len(faults)) == (["a line\n"] * 4097, 1)


def test_a_caller_that_is_stuck_holds_up_no_mining_and_fills_no_memory(serve):
    class Chatty(Connection):
        def begin(self):
            for _ in range(10_100):
                self.notify("client.show_message", "")
            super().begin()

    def on_event(event):
        wait_until(lambda: len(server.accepted) > 3)
        events.append(event)
        stop.set()

    server, events, stop = serve(PoolServer(Chatty)), [], threading.Event()
    Miner(pool_at(server), device=rig_of(1)).run(on_event, stop=stop)
    assert 10_000 <= sum(event.kind == "message" for event in events) <= 10_001


def test_the_status_names_the_puzzle():
    said, progress = [], Progress(params=SMALL, chain="zcash-regtest", user="me")
    with status_server.serving(status_server.Report({}, progress), "127.0.0.1", 0, said.append):
        url = f"http://127.0.0.1:{re.search(r'port ([0-9]+)', said[0])[1]}"
        status = httpx.get(f"{url}/status?a=b", trust_env=False).json()
        assert "equihash_uptime_seconds" in httpx.get(f"{url}/metrics", trust_env=False).text
    names = ("chain", "personalization", "user")
    assert [status[name] for name in names] == ["zcash-regtest", "ZcashPoW", "me"]


@pytest.mark.slow
def test_a_silent_client_is_hung_up_on_without_a_traceback(capsys):
    said = []
    with status_server.serving(status_server.Report({}, Progress()), "127.0.0.1", 0, said.append):
        address = "127.0.0.1", int(re.search(r"port (\d+)", said[0])[1])
        with socket.create_connection(address, timeout=60) as silent:
            assert (silent.recv(1), capsys.readouterr().err) == (b"", "")


def end_as_if_stuck_in_a_driver():
    with ending_on_signals(lambda: None, patience=0.2):
        mutex, lock = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
        lock(mutex)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM)).start()
        lock(mutex)


@pytest.mark.slow
@linux
def test_a_signal_ends_a_command_that_is_stuck_in_a_driver():
    source = f"import {__name__} as tests; tests.end_as_if_stuck_in_a_driver()"
    assert run_python(source, cwd=ROOT, check=False, timeout=60).returncode == 130


@pytest.mark.slow
@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("command", ["mine", "solve"])
def test_signals_to_the_group_give_no_error_whenever_they_come(
    serve, opencl, tmp_path, command, name
):
    """The caches are empty, so the later ones come while the driver compiles and links."""
    more = [serve(PoolServer()).url, "--user=me"] if command == "mine" else ["--nonces=99999999"]
    arguments = [*COMMAND, command, *more, "--params=48,5", "--device", opencl.id]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    for seconds in (0, 0.1, 0.3, 1, 3):
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / str(seconds))}
        with subprocess.Popen(arguments, env=env, process_group=0, **streams) as process:
            wait_until(lambda: psutil.Process(process.pid).num_threads() > 1)  # it has begun
            time.sleep(0.05 + seconds)
            for _ in range(20):
                os.killpg(process.pid, getattr(signal, name))
                time.sleep(0.005)
            text = process.communicate(timeout=60)[0]
        assert (process.returncode, re.findall("(?i)error|traceback|skipped", text)) == (130, []), (
            text
        )
