"""Measures `equihash follow`: its processor time for each header, and its peak memory. Linux only.

It mines a (48,5) chain with Zcash's difficulty rule, and serves that from a mock node on loopback.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from equihash import Chain, Header, HeaderChain, Params, Solver

CHAIN = """
format = 1
name = "benchmark"
[[era]]
from = 0
params = [48, 5]
personalization = "ZcashPoW"
limit = "207fffff"
difficulty = { rule = "digishield", spacing = 25, window = 102, damping = 4, bounds = [84, 132] }
"""


def mined(count: int) -> list[Header]:
    chain, headers, parent = HeaderChain(Chain.load("chain.toml"), height=0), [], "0" * 64
    with Solver(Params(48, 5), device="cpu", threads=1) as solver:
        for time in range(1_600_000_000, 1_600_000_000 + 26 * count, 26):
            header = solver.search(Header(4, parent, time=time, bits=chain.next_bits(time) or 0))
            assert header
            assert not chain.append(header)
            headers.append(header)
            parent = header.hash
    return headers


def serve(headers: list[Header], takes_batches: bool = True) -> str:
    hashes = [header.hash for header in headers]
    texts = {own: bytes(header).hex() for own, header in zip(hashes, headers, strict=True)}

    def reply(call: dict[str, Any]) -> dict[str, Any]:
        table: Any = hashes if call["method"] == "getblockhash" else texts
        result = table[call["params"][0]] if call["params"] else len(hashes) - 1
        return {"id": call["id"], "result": result}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer: object = {"error": "no batches"}
            if isinstance(request, dict):
                answer = reply(request)
            elif takes_batches:
                answer = list(map(reply, request))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def written(first: Header, others: Iterable[Header]) -> str:
    with Path("headers.hex").open("w") as file:
        print(bytes(first).hex(), file=file)
        file.writelines(f"{bytes(header).hex()}\n" for header in others)
    return "headers.hex"


def run(source: str, first: Header, status: int) -> tuple[float, float]:
    """The processor's seconds and the peak MiB, for a new state."""
    Path("state").unlink(missing_ok=True)
    # The usage that the system reports for a child includes its parent's peak memory.
    program = (
        "import atexit, equihash.cli; "
        "atexit.register(lambda: print(open('/proc/self/status').read())); equihash.cli.main()"
    )
    options = ["--chain=chain.toml", "--state=state", f"--checkpoint=0:{first.hash}"]
    command, before = [sys.executable, "-c", program, "follow", source, *options], os.times()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return seconds, int(done.stdout.split("VmHWM:")[1].split()[0]) / 1024


def main(count: int) -> None:
    Path("chain.toml").write_text(CHAIN)
    headers = mined(count + 1)
    first, start = headers[0], run(serve(headers[:1]), headers[0], 0)
    print(f"the first header alone: {start[0]:.2f} s, {start[1]:.0f} MiB")

    def show(name: str, number: int, source: str, status: int = 0) -> None:
        seconds, memory = run(source, first, status)
        each = 1000 * (seconds - start[0]) / number
        print(f"{number:,} {name}: {each:.2f} ms each, {memory:.0f} MiB", flush=True)

    few = count // 10
    show("from a node, in batches", few, serve(headers[: few + 1]))
    show("from a node, in batches", count, serve(headers))
    show("from a node, singly", few, serve(headers[: few + 1], takes_batches=False))
    show("from a file", count, written(first, headers[1:]))
    # With solutions as long as Zcash's.
    loose = (Header(4, f"{number + 1:064x}", solution=bytes(1344)) for number in range(100_000))
    show("that do not link", 100_000, written(first, loose), status=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headers", type=int, default=30_000)
    wanted = parser.parse_args().headers
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(wanted)
