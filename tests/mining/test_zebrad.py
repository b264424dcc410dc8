"""A real Zebra node, on loopback and with no peers."""

import dataclasses
import json
import re
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from equihash import Chain, Header, HeaderChain, Params
from equihash.mining import Node

from ..following.support import watching
from ..support import ROOT
from .conftest import FAST
from .node import Calls, NodeServer
from .test_third_party import free_port, running

pytestmark = pytest.mark.opt_in

PAGE = (ROOT / "docs/node.md").read_text()


@pytest.fixture
def zebrad(tool, cli, tmp_path):
    """Takes a configuration, and runs a node whose `url`, `cookie` and `call` it gives."""

    @dataclasses.dataclass
    class Running:
        url: str
        cookie = tmp_path / ".cookie"

        def call(self, method, *params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            login = tuple(self.cookie.read_text().split(":"))
            reply = httpx.post(self.url, json=request, auth=login, timeout=120, trust_env=False)
            return reply.json()["result"]

    @contextmanager
    def start(config, port=None):
        port = port or free_port()
        (tmp_path / "zebrad.toml").write_text(config.replace("18232", str(port)))
        with running([tool("zebrad"), "-c", "zebrad.toml", "start"], port, tmp_path / "log"):
            yield Running(f"http://127.0.0.1:{port}")

    return start


def documented_config(marker):
    return next(
        text for text in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL) if marker in text
    )


def test_regtest_before_nu5_accepts_our_blocks(zebrad, mine):
    with zebrad(documented_config("Regtest")) as node:
        source = Node(node.url, cookie=node.cookie, chain="zcash-regtest")
        events = mine(source, accepted=5, patience=600)
        assert (events.of("accepted", "height"), events.of("rejected")) == ([1, 2, 3, 4, 5], [])
        assert node.call("getbestblockhash") == events.of("accepted", "hash")[-1]


def test_a_private_testnet_accepts_our_blocks_and_we_its_difficulty(zebrad, mine, cli, serve):
    """Follows the walk-through in docs/node.md, with that page's own configuration."""
    arguments = re.search(r"equihash (genesis .*?) >", PAGE, re.DOTALL)[1].replace("\\", "").split()
    (genesis,) = cli(*arguments).lines

    class Proxy(Calls):
        """Blocks come fast and then slowly, so that the difficulty rises and falls. The last block
        is kept from the node."""

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if request["method"] == "submitblock" and node.call("getblockcount") == 40:
                held.append(bytes.fromhex(request["params"][0]))
                return
            with suppress(OSError, httpx.HTTPError, KeyError):
                result = node.call(request["method"], *request["params"])
                if request["method"] == "getblocktemplate":
                    height = result["height"]
                    result["curtime"] = 1477648033 + 20 * height + 300 * max(0, height - 24)
                self.answer(result)

    held = []
    with zebrad(documented_config("Private")) as node:
        assert node.call("submitblock", genesis["block"]) is None
        # A debug build of the node takes many seconds over each template.
        source = Node(serve(NodeServer(Proxy)).url)
        events = mine(source, accepted=40, device="auto", threads=None, patience=3000)
        assert events.of("accepted", "height") == list(range(1, 41))
        assert (events.of("rejected"), events.of("stale")) == ([], [])
        assert node.call("getbestblockhash") == events.of("accepted", "hash")[-1]
        assert cli("verify", "--check-target", json.dumps(node.call("getblock", "10"))).status == 0

        headers = [Header.from_rpc(node.call("getblockheader", str(n))) for n in range(41)]
        # This network has Blossom's spacing from its first block.
        text = Chain.named("zcash-testnet").text.replace("spacing = 150", "spacing = 75")
        Path("private.toml").write_text(text)
        chain = HeaderChain(Chain.load("private.toml"))
        assert [chain.append(header) for header in headers] == [[]] * 41
        assert chain.checked["difficulty"] == chain.checked["time"] == 41
        assert len({header.bits for header in headers[18:]}) > 10

        mine(source, until=lambda _: held, device="auto", patience=600)
        header = Header.from_block(held[0])
        transactions = held[0][len(bytes(header)) :]
        value = int.from_bytes(header.solution)
        changed = (
            header.replace(solution=(value ^ 1 << bit).to_bytes(1344)) for bit in range(10752)
        )
        spoiled = next(filter(Header.meets, changed))  # so that only Equihash can object
        assert not spoiled.verify(Params())
        assert node.call("submitblock", (bytes(spoiled) + transactions).hex()) == "rejected"
        assert node.call("submitblock", (bytes(header) + transactions).hex()) is None


def test_a_block_outlives_a_node_that_restarts_with_nothing(zebrad, mine):
    """The node forgets its chain, and is given our blocks again, though none is mined again."""
    config, port = documented_config("Regtest"), free_port()

    def restart(event):
        if event.kind == "accepted" and event.fields["height"] == 3 and not ids:
            ids.extend(node.call("getblockhash", height) for height in (1, 2, 3))
            first.close()
            second.enter_context(zebrad(config, port))
        return ids and event.kind == "job" and node.call("getblockcount") >= 3

    ids = []
    with ExitStack() as first, ExitStack() as second:
        node = first.enter_context(zebrad(config, port))
        source = Node(node.url, cookie=node.cookie, chain="zcash-regtest")
        mine(source, until=restart, patience=600, timings=dataclasses.replace(FAST, recheck=1))
        assert [node.call("getblockhash", height) for height in (1, 2, 3)] == ids


def test_follow_tracks_it_through_a_restart_and_a_reorganisation(zebrad, mine, tmp_path):
    config = documented_config("Regtest").replace("ephemeral = true", 'cache_dir = "state"')
    port = free_port()
    config = config.replace("18232", str(port))  # the same after a restart
    arguments = (
        f"http://127.0.0.1:{port}",
        "--cookie",
        tmp_path / ".cookie",
        "--state=follow.json",
    )

    def grow(node, count):
        source = Node(f"http://127.0.0.1:{port}", cookie=node.cookie, chain="zcash-regtest")
        mine(source, accepted=count, patience=600)
        return node.call("getbestblockhash")

    with ExitStack() as follower:
        with zebrad(config, port) as node:
            tip = grow(node, 5)
            with watching(*arguments) as first:
                assert first.until(tip)["height"] == 5
            second = follower.enter_context(watching(*arguments))  # after a kill
            assert second.until(grow(node, 3))["height"] == 8
            time.sleep(10)  # the node saves its latest blocks every few seconds
        with zebrad(config, port) as node:
            line = second.until(grow(node, 2))
            assert line["height"] == node.call("getblockcount")
            node.call("invalidateblock", node.call("getblockhash", line["height"] - 2))
            tip = grow(node, 4)
            assert second.until(tip)["height"] == line["height"] + 1 == node.call("getblockcount")
            assert sum(each["undone"] for each in second.lines) >= 3
            assert second.lines[-1]["work"] == 17 * (line["height"] + 2)
