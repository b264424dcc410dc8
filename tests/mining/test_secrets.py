"""What servers on loopback really receive. test_logins.py has the rules, and the random cases."""

import asyncio
import base64
import html
import json
import re
import ssl
from urllib.parse import quote_plus

import pytest

from equihash.mining import Pool
from equihash.remote import node_rpc
from equihash.remote.login import NODE_SCHEMES, login_for
from equihash.remote.redaction import redacted

from ..support import SMALL
from .node import Calls, NodeServer
from .pool import Connection, PoolServer
from .test_command import MINE

FOLLOW = ("follow", "--chain=zcash-regtest", "--state=state")
both_commands = pytest.mark.parametrize("command", [MINE, FOLLOW], ids=["mine", "follow"])


class Refusing(Connection):
    def mining_authorize(self, request):
        self.reply(request, False, [24, f"not {request['params']}", None])


class Listening(Calls):
    def do_POST(self):
        login = self.headers.get("Authorization", "").removeprefix("Basic ")
        self.server.heard.append(base64.b64decode(login).decode())
        super().do_POST()


class HangingUp(Listening):
    """As Zebra does without the right cookie."""

    def send_error(self, *_):
        pass


@pytest.fixture
def node(serve):
    """Starts one that notes each login. By default it refuses them all, which ends the command."""

    def start(login="no:body", calls=Listening):
        server = NodeServer(calls, login)
        server.heard = []
        return serve(server)

    return start


@pytest.fixture
def pool(serve):
    return serve(PoolServer(Refusing))


@pytest.fixture
def zebras(home, monkeypatch):
    """Makes a server's port count as Zebra's default one, and gives the default cookie's path."""
    home.mkdir()

    def choose(server):
        monkeypatch.setattr(node_rpc, "ZEBRA_PORTS", (server.server_port,))
        return home / ".cookie"

    return choose


def calls(url, *steps):
    """One client's call after each step. Gives whether each was answered."""

    async def run():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client, answered = node_rpc.Client(login_for(url, NODE_SCHEMES), tls), []
        async with client.http:
            for step in steps:
                step()
                try:
                    answered.append(bool(await client.fetch("getbestblockhash", [], 10)))
                except node_rpc.NoAnswer:
                    answered.append(False)
        return answered

    return asyncio.run(run())


def nothing():
    pass


def test_a_files_password_stays_with_the_files_node(cli, node, pool):
    server = node()
    text = f"url = '{server.url}'\nuser = 'rpc'\npassword = 'hunter2'"
    outcome = cli(*MINE, "--config=rig", pool.url, "--user=me", rig=text)
    assert (pool.requests[1]["params"], server.heard) == (["me", "x"], [])
    assert "the file's password is not used" in outcome.err


def test_the_environments_password_with_a_pool_and_a_node(cli, node, pool, monkeypatch):
    monkeypatch.setenv("EQUIHASH_PASSWORD", "hunter2")
    server = node()
    urls = f"me@127.0.0.1:{pool.port}", server.url
    refused = cli(*MINE, *urls)
    assert (refused.status, pool.connections, server.heard) == (2, [], [])
    assert f"EQUIHASH_PASSWORD could be meant for {pool.url} or {server.url}" in refused.err
    named = cli(*MINE, *urls, "--user=rpc")
    assert (pool.requests[1]["params"], set(server.heard)) == (["me", "x"], {"rpc:hunter2"})
    assert "hunter2" not in refused.err + named.out + named.err


@both_commands
def test_a_cookie_with_two_nodes(cli, node, command):
    first, second = node(), node()
    refused = cli(*command, first.url, second.url, "--cookie=cookie", cookie="a:hunter2")
    assert (refused.status, first.heard, second.heard) == (2, [], [])
    cli(*command, first.url, second.url.replace("//", "//b:own@"), "--cookie=cookie")
    assert (set(first.heard), set(second.heard)) == ({"a:hunter2"}, {"b:own"})


@both_commands
def test_zebras_cookie_goes_only_to_its_own_port(cli, node, zebras, command):
    other, zebra = node(), node()
    zebras(zebra).write_text("__cookie__:hunter2")
    assert cli(*command, other.url, zebra.url).status == 3
    assert (set(other.heard), zebra.heard[:2]) == ({""}, ["", "__cookie__:hunter2"])


@pytest.mark.parametrize(
    ("url", "is_zebras"),
    [
        ("http://localhost:8232", True),
        ("http://[::1]:18232", True),
        ("http://127.0.0.1:8233", False),
        ("http://node.example:8232", False),
    ],
)
def test_which_addresses_are_zebras(url, is_zebras):
    assert bool(node_rpc._zebras_cookie(login_for(url, NODE_SCHEMES).address)) == is_zebras


def test_zebras_cookie_is_not_sent_unasked_even_after_a_lost_connection(node, zebras):
    server = node(None, HangingUp)
    zebras(server).write_text("__cookie__:hunter2")
    answered = calls(server.url, nothing, nothing, lambda: setattr(server, "login", "no:body"))
    assert (answered, server.heard) == ([True, True, False], [""] * 3)


@pytest.mark.parametrize("asking", [Listening, HangingUp])
def test_zebras_cookie_may_appear_later_and_change(node, zebras, asking):
    def start(login):
        server.login = login
        cookie.write_text(login)

    cookie = zebras(server := node(calls=asking))
    answered = calls(server.url, nothing, lambda: start("a:1"), lambda: start("a:2"))
    assert (answered, server.heard) == ([False, True, True], ["", "", "a:1", "a:2"])


def test_neither_a_redirect_nor_a_proxy_hears_of_a_call(node, monkeypatch):
    class Moved(Listening):
        def getbestblockhash(self):
            self.send_response(307)
            self.send_header("Location", other.url)
            self.end_headers()

    other, server = node(None), node(None, Moved)
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert calls(server.url.replace("//", "//a:hunter2@"), nothing) == [False]
    assert (server.heard, other.heard) == (["a:hunter2"], [])


@pytest.mark.parametrize("text", ["hunter2", "user: a\nkey: hunter2"])
def test_a_file_that_is_no_cookie_is_not_sent(cli, node, text):
    server = node()
    outcome = cli(*FOLLOW, server.url, "--cookie=key", key=text)
    assert ("is not a cookie" in outcome.err, server.heard) == (True, [])


@pytest.mark.parametrize("start", ["", "htp://", "tcp://"])
def test_follow_does_not_show_the_password_of_a_mistyped_url(cli, node, start):
    outcome = cli(*FOLLOW, node().url.replace("http://", f"{start}a:hunter2@"))
    assert (outcome.status, "hunter2" in outcome.out + outcome.err) == (2, False)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_pools_redirect_does_not_take_the_password_along(serve, mine, allowed):
    class Moving(Connection):
        def begin(self):
            self.notify("client.reconnect", "127.0.0.1", second.port, 0)

    first, second = serve(PoolServer(Moving)), serve(PoolServer())
    events = mine(Pool(first.url, "me", "hunter2", params=SMALL, allow_redirect=allowed), 1)
    assert [each.requests[1]["params"][1] for each in (first, second)] == ["hunter2", "x"]
    assert "does not get the password" in events.of("warning", "message")[0]
    assert "hunter2" not in json.dumps([event.fields for event in events])


SECRET = 'p\u00e4ss/"w\\rd" <&>'


@pytest.mark.parametrize(
    "echo",
    [
        json.dumps,
        lambda text: json.dumps(json.dumps(text)).replace("/", "\\/"),
        lambda text: repr([text]),
        lambda text: repr(text.encode()),
        ascii,
        quote_plus,
        html.escape,
        lambda text: text.encode().hex(),
        *(
            lambda text, n=n: "Basic " + base64.b64encode(f"{'u' * n}:{text}".encode()).decode()
            for n in range(3)
        ),
    ],
)
def test_a_password_stays_hidden_however_it_is_echoed(echo):
    shown = redacted(f"no login {echo(SECRET)} here", SECRET)
    assert re.fullmatch(r"""no login (Basic )?[\["'\\b]*\*\*\*[]"'\\]* here""", shown)
