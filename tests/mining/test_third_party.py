"""Servers that others wrote, each on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from equihash.mining import Pool

from ..support import SMALL, run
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
