import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import httpx
import pytest

from equihash import Params
from equihash.mining import Miner, Node, Pool
from equihash.system.storage import state_folder

from ..support import COMMAND, linux
from .cards import rig_of
from .conftest import FAST
from .node import Calls, NodeServer
from .pool import Connection, PoolServer

MINE = ("mine", "--params", "48,5", "--device", "cpu", "--threads", "1")


def test_json_events_and_the_password_from_the_environment(cli, serve, monkeypatch):
    monkeypatch.setenv("EQUIHASH_PASSWORD", "hunter2")
    server = serve(PoolServer())
    outcome = cli(*MINE, server.url, "--user", "me", "--shares", 3, "--json")
    assert (outcome.status, len(server.accepted)) == (0, 3)
    assert [line["event"] for line in outcome.lines] == ["job", *["accepted"] * 3, "rate"]
    assert all(line["time"] > 0 for line in outcome.lines)
    assert server.requests[1]["params"] == ["me", "hunter2"]
    assert "hunter2" not in outcome.out + outcome.err + cli("mine", "--help").out


def test_log_lines_show_the_height(cli, serve):
    server = serve(NodeServer(login="a:b"))
    outcome = cli(*MINE, server.url, "--cookie", "cookie", "--blocks", 2, cookie="a:b")
    assert outcome.status == 0
    assert f"accepted {server.chain[2]} at height 2" in outcome.out


def test_a_servers_text_is_shown_as_text(cli, serve):
    class Loud(Connection):
        def mining_authorize(self, request):
            self.notify("client.show_message", "[red]\x1b[2J")
            self.reply(request, False, [24, "\x1b]0;no\x07\nerror: forged", None])

    outcome = cli(*MINE, serve(PoolServer(Loud)).url, "--user", "me")
    assert outcome.status == 3
    assert r"[red]\x1b[2J" in outcome.out
    assert r"refused the login: \x1b]0;no\x07\nerror: forged" in outcome.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "needs a user"),
        (("--user", "me", "0"), "URL 2; a word that belongs to no option"),
        (("--user", "me", "--blocks", 1), "a pool takes --shares"),
        (("--user", "me", "--max-temperature", 9), "or 0 for no limit"),
        (("--user", "me", "--metrics", "9100"), "HOST:PORT"),
        (("--user", "me", "--metrics", "a..b:{port}"), "cannot serve metrics"),
        (("--user", "me", "--log-file", "no/folder"), "cannot write a log"),
    ],
)
def test_bad_usage(cli, serve, options, message):
    server = serve(PoolServer())
    outcome = cli(*MINE, server.url, *(str(option).format(port=server.port) for option in options))
    assert (outcome.status, message in outcome.err, server.connections) == (2, True, [])


@pytest.mark.parametrize("mistake", ["--chain=yacsh", "--metrics=9100", "--memory=2", "--blocks=1"])
def test_a_wrong_option_reaches_the_log(cli, serve, tmp_path, mistake):
    outcome = cli(*MINE, serve(PoolServer()).url, "--user=me", "--log-file=log", mistake)
    assert (outcome.status, outcome.err[:7]) == (2, "error: ")
    assert (tmp_path / "log").read_text(encoding="utf-8").endswith(outcome.err)


def test_a_configuration_file_gives_options_and_the_command_line_overrides_it(cli, serve, tmp_path):
    pool, node = serve(PoolServer()), serve(NodeServer(login="a:b"))
    pool.is_down = True
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/cookie").write_text("a:b")
    text = f"""\ufeff# A rig\r
urls = ["me:secret@127.0.0.1:{pool.port}", "{node.url}"]\r
params = "48,5"\r
cookie = "cookie"\r
max-temperature = 80\r
device = "cpu"\r
json = true\r
blocks = 9\r
"""
    outcome = cli("mine", "--config=etc/rig.toml", "--blocks=2", **{"etc/rig.toml": text})
    accepted = [line["source"] for line in outcome.lines if line["event"] == "accepted"]
    assert (outcome.status, accepted) == (0, [node.url] * 2)
    pool.is_down = False
    assert cli("mine", "--config=etc/rig.toml", f"you@127.0.0.1:{pool.port}", node.url).status == 0
    assert pool.requests[1]["params"] == ["you", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pool = 'a:1'", "unknown key 'pool'; choose from urls,"),
        ("urls = [1]", "a string, or a table with a url"),
        ("urls = [{url = 'a:1', threads = 1}]", "unknown key 'threads'"),
        ("urls = [{url = 'a:1', password = 123456}]", "password must be a string"),
        ("password = 123456", "password must be a string"),
        ("threads = 1.5", "threads must be a whole number"),
        ("json = 'no'", "json must be true or false"),
        ("user = me", "not TOML"),
        ("", "Missing argument"),
    ],
)
def test_a_bad_configuration_is_refused(cli, text, message):
    outcome = cli("mine", "--config=rig", rig=text)
    assert (outcome.status, message in outcome.err, "123456" in outcome.err) == (2, True, False)


@pytest.mark.slow
def test_a_configuration_may_give_one_url_and_a_list_of_devices(cli, serve, opencl):
    text = f"url = '{serve(PoolServer()).url}'\nuser = 'me'\ndevice = ['cpu', 0]\nparams = '48,5'"
    outcome = cli("mine", "--config=rig", "--shares=1", rig=text)
    assert (outcome.status, "on cpu, " in outcome.err) == (0, True)


def test_each_pool_may_have_its_own_chain_and_login(cli, serve):
    first, second = serve(PoolServer()), serve(PoolServer(params=Params(48, 5, b"ZERO_PoW")))
    first.is_down = True
    text = f"""
user = "me"
password = "secret"
params = "96,5"
urls = ["{first.url}", {{ url = "{second.url}", user = "you", chain = "zero-regtest" }}]
"""
    assert cli("mine", "--config=rig", "--shares=2", "--device=cpu", rig=text).status == 0
    assert (second.requests[1]["params"], second.invalid) == (["you", "x"], [])


def test_the_help_is_grouped(cli):
    sections = re.findall(r"^(\S.*):\n  (\S+)", cli("mine", "--help").out, re.MULTILINE)
    assert sections[1:] == [
        ("Pools and nodes", "--user"),
        ("The chain", "--chain"),
        ("Devices", "--device"),
        ("Output", "--json"),
        ("When to stop", "--shares"),
        ("Other options", "--config"),
        ("As in lolMiner", "-p,"),
    ]


def test_a_nodes_password_never_goes_to_a_pool(cli, serve):
    node, pool = serve(NodeServer(login="a:other")), serve(PoolServer())
    urls = (node.url, f"me@127.0.0.1:{pool.port}")
    assert cli(*MINE, *urls, "--user=a", "--password=secret", "--shares=1").status == 0
    assert pool.requests[1]["params"] == ["me", "x"]


if sys.platform != "win32":
    import pty

    def test_a_slow_signal_handler_can_stop_a_miner_that_has_no_events(serve):
        class Signalling(Connection):
            def mining_subscribe(self, request):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

        def handle(*_):
            time.sleep(2 * FAST.counts)  # as on a busy machine, the wait for an event runs out
            stop.set()

        events, stop, earlier = [], threading.Event(), signal.signal(signal.SIGUSR1, handle)
        pool = Pool(serve(PoolServer(Signalling)).url, "me")
        try:
            Miner(pool, device=rig_of(1), timings=FAST).run(
                events.append, stop=stop, rate_interval=30
            )
        finally:
            signal.signal(signal.SIGUSR1, earlier)
        assert [event.kind for event in events] == ["rate"]  # no earlier one had to wake it

    @pytest.mark.slow
    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    def test_metrics_and_a_signal_with_an_undelivered_block(serve, number):
        class Deaf(Calls):
            def submitblock(self, block):
                if len(self.server.chain) < 3:
                    super().submitblock(block)

        server = serve(NodeServer(Deaf))
        command = [*COMMAND, *MINE, server.url, "--metrics", "127.0.0.1:0", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            try:
                port = re.search(r"port (\d+)", process.stderr.readline())[1]
                next(line for line in process.stdout if "keep trying" in line)
                metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
            finally:
                process.send_signal(number)
            (block,) = (json.loads(line)["block"] for line in process.stdout if '"block"' in line)
        assert 'equihash_shares_total{device="cpu",outcome="accepted"} 2.0' in metrics
        assert all(line.startswith(("#", "equihash_")) for line in metrics.splitlines())
        assert (process.returncode, server.take(block)) == (130, None)
        assert f"{block}\n" in [path.read_text() for path in state_folder().glob("blocks/*.hex")]

    @pytest.mark.slow
    def test_a_terminal_gets_a_table(serve):
        ours, theirs = pty.openpty()
        command = [*COMMAND, *MINE, serve(PoolServer()).url, "--user", "me", "--shares", "7"]
        env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
        with subprocess.Popen(command, stdout=theirs, env=env) as process:
            os.close(theirs)
            shown = b""
            with suppress(OSError):  # which is how Linux ends a terminal's output
                while part := os.read(ours, 1 << 16):
                    shown += part
        os.close(ours)
        screen = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
        assert process.returncode == 0
        assert re.search(r"Sol/s +accepted +rejected +stale", screen)
        assert re.search(
            r"cpu .* (mining|idle) .* 7 +0 +0 *\r\ntotal .* 7 +0 +0 *\r\njob 1-0", screen
        )
        assert "(48,5) ZcashPoW, user me" in screen
        assert re.search(r"Sol/s by accepted shares, latency \d+ ms, best share", screen)


def test_a_chains_file_gives_the_parameters(cli, serve):
    server = serve(PoolServer())
    text = cli("chains", "zcash-regtest").out
    options = ("--chain=own.toml", "--user=me", "--shares=1", "--device=cpu", "--threads=1")
    outcome = cli("mine", server.url, *options, **{"own.toml": text})
    assert (outcome.status, len(server.accepted)) == (0, 1)


@linux  # the words and the refusal are Linux's
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("kind", [Pool, Node])
def test_a_refused_connection_is_called_so(mine, kind, host):
    with socket.socket() as taken:  # it does not listen
        taken.bind(("127.0.0.1", 0))
        place = f"{host}:{taken.getsockname()[1]}"
        source = Pool(place, "me") if kind is Pool else Node(f"http://{place}")
        events = mine(source, until=lambda event: event.kind == "error")
    assert f"{place}: cannot connect: connection refused; " in events.of("error", "message")[0]
