"""Servers that others wrote, each on loopback."""

import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

from equihash import Header, Params
from equihash.mining import Node, Pool

from ..support import ROOT, SMALL, run
from .pool import Connection, PoolServer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, log):
    with (
        log.open("a") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            for _ in range(1200):
                assert process.poll() is None, log.read_text()[-3000:]
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield
        finally:
            process.kill()


@pytest.mark.slow
def test_aiostratum_proxy_accepts_our_shares(serve, mine, tmp_path):
    class Upstream(Connection):
        def mining_subscribe(self, request):
            super().mining_subscribe(request)
            self.begin()

        def mining_authorize(self, request):
            self.reply(request, True)

    # Its own pins no longer install.
    packages = ["aiostratum-proxy==1.1", "aiojsonrpc2==1.0.0", "PyYAML"]
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        tmp_path / "site",
        *packages,
    )
    upstream, port = serve(PoolServer(Upstream, target=2**250)), free_port()
    account = {"account_name": "account", "account_password": "x"}
    settings = {
        "worker_class": "aiostratum_proxy.protocols.equihash.EquihashWorkerProtocol",
        "pool_class": "aiostratum_proxy.protocols.equihash.EquihashPoolProtocol",
        "listen": [{"host": "127.0.0.1", "port": port}],
        "pools": [{"host": "127.0.0.1", "port": upstream.port, **account}],
    }
    source = f"""
import asyncio, sys
sys.path.insert(0, {str(tmp_path / "site")!r})
from aiostratum_proxy.application import Proxy
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
loop.run_until_complete(Proxy(**{settings!r}).startup())
loop.run_forever()
"""
    with running([sys.executable, "-c", source], port, tmp_path / "log"):
        events = mine(Pool(f"stratum+tcp://127.0.0.1:{port}", "me", params=SMALL), accepted=10)
    assert (len(upstream.accepted), upstream.invalid) == (10, [])
    # It calls a nonce's second solution a duplicate.
    assert all("uplicate" in message for message in events.of("rejected", "message"))


@pytest.mark.opt_in
def test_zebrad_accepts_ten_blocks_in_a_row(tool, mine, cli, tmp_path):
    """Follows the walk-through in docs/mining.md, with that page's own configuration."""
    page, port = (ROOT / "docs/mining.md").read_text(), free_port()
    arguments = re.search(r"equihash (genesis .*?) >", page, re.DOTALL)[1].replace("\\", "").split()
    (genesis,) = cli(*arguments).lines
    config = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    config = config.replace("18232", str(port))
    (tmp_path / "zebrad.toml").write_text(config)
    url, cookie = f"http://127.0.0.1:{port}", tmp_path / ".cookie"

    def call(method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        login = tuple(cookie.read_text().split(":"))
        return httpx.post(url, json=request, auth=login, timeout=120, trust_env=False).json()[
            "result"
        ]

    class Intercepted(Node):
        """Mines one block more, and keeps it from the node."""

        async def run(self, desk):
            desk.offer = lambda share: (held.append(share), desk.report("held"))
            await super().run(desk)

    held = []
    with running([tool("zebrad"), "-c", "zebrad.toml", "start"], port, tmp_path / "log"):
        assert call("submitblock", genesis["block"]) is None
        # A debug build of the node takes many seconds over each template.
        events = mine(Node(url, cookie=cookie), accepted=10, device="auto", patience=1200)
        assert events.of("accepted", "height") == list(range(1, 11))
        assert (events.of("rejected"), events.of("stale")) == ([], [])
        assert call("getbestblockhash") == events.of("accepted", "hash")[-1]
        assert cli("verify", "--check-target", json.dumps(call("getblock", "10"))).status == 0

        mine(Intercepted(url, cookie=cookie), until=lambda _: held, device="auto")
        header, transactions = held[0].header, held[0].job.transactions
        value = int.from_bytes(header.solution)
        changed = (
            header.replace(solution=(value ^ 1 << bit).to_bytes(1344)) for bit in range(10752)
        )
        spoiled = next(filter(Header.meets, changed))  # so that only Equihash can object
        assert not spoiled.verify(Params())
        assert call("submitblock", (bytes(spoiled) + transactions).hex()) == "rejected"
        assert call("submitblock", (bytes(header) + transactions).hex()) is None
