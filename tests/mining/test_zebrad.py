"""A real Zebra node, on loopback and with no peers."""

import dataclasses
import json
import re
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from equihash import Chain, Header, HeaderChain, Params
from equihash.mining import Node
from equihash.mining import node as node_module

from ..following.support import watching
from ..support import ROOT
from .test_third_party import free_port, running

pytestmark = pytest.mark.opt_in

PAGE = (ROOT / "docs/mining.md").read_text()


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


def test_a_private_testnet_accepts_our_blocks_and_we_its_difficulty(zebrad, mine, cli, monkeypatch):
    """Follows the walk-through in docs/mining.md, with that page's own configuration."""
    arguments = re.search(r"equihash (genesis .*?) >", PAGE, re.DOTALL)[1].replace("\\", "").split()
    (genesis,) = cli(*arguments).lines

    class Intercepted(Node):
        """Mines one block more, and keeps it from the node."""

        async def run(self, state):
            state.offer = lambda share: (held.append(share), state.report("held"))
            await super().run(state)

    def at_our_pace(*arguments):
        """Blocks come fast and then slowly, so that the difficulty rises and falls."""
        job = real(*arguments)
        mined_at = 1477648033 + 20 * job.height + 300 * max(0, job.height - 24)
        return dataclasses.replace(job, header=job.header.replace(time=mined_at))

    held, real = [], node_module.parse_template
    monkeypatch.setattr(node_module, "parse_template", at_our_pace)
    with zebrad(documented_config("Private")) as node:
        assert node.call("submitblock", genesis["block"]) is None
        # A debug build of the node takes many seconds over each template.
        source = Node(node.url, cookie=node.cookie)
        events = mine(source, accepted=40, device="auto", patience=3000)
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

        mine(Intercepted(node.url, cookie=node.cookie), until=lambda _: held, device="auto")
        header, transactions = held[0].header, held[0].job.transactions
        value = int.from_bytes(header.solution)
        changed = (
            header.replace(solution=(value ^ 1 << bit).to_bytes(1344)) for bit in range(10752)
        )
        spoiled = next(filter(Header.meets, changed))  # so that only Equihash can object
        assert not spoiled.verify(Params())
        assert node.call("submitblock", (bytes(spoiled) + transactions).hex()) == "rejected"
        assert node.call("submitblock", (bytes(header) + transactions).hex()) is None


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
