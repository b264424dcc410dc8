"""Regtest branches, a node that serves one, and `follow --watch` in a process of its own."""

import base64
import json
import subprocess
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from equihash import Header, Solver

from ..support import COMMAND, EASY_BITS, SMALL

WORK = 17  # of a header with EASY_BITS
_TIMES = {}  # of each header that was mined


@cache
def branch(parent, count, name="a", bits=EASY_BITS, version=4):
    headers = []
    with Solver(SMALL, device="cpu", threads=1) as solver:
        for _ in range(count):
            time = _TIMES.get(parent, 1_699_999_999) + 1
            start = Header(version, parent, name * 64, time=time, bits=bits)
            headers.append(solver.search(start))
            parent = headers[-1].hash
            _TIMES[parent] = time
    return headers


def lines(headers):
    return "".join(bytes(header).hex() + "\n" for header in headers)


class NodeServer(ThreadingHTTPServer):
    """`headers` are its best chain from height 0. `on_call` may change them, or give a result."""

    request_queue_size = 16

    def __init__(self, headers, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.headers, self.login, self.is_down = list(headers), login, False
        self.on_call = lambda method, params: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._known = {}

    def result(self, method, params):
        if method == "getblockcount":
            return len(self.headers) - 1
        if method == "getblockhash":
            header = self.headers[params[0]]
            self._known[header.hash] = header
            return header.hash
        assert (method, params[1]) == ("getblockheader", False)
        return bytes(self._known[params[0]]).hex()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request, node = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.server,
        )
        login = node.login and f"Basic {base64.b64encode(node.login.encode()).decode()}"
        if node.is_down or (login and self.headers["Authorization"] != login):
            self.send_error(503 if node.is_down else 401)
            return
        call = request["method"], request["params"]
        try:
            reply = {"result": node.on_call(*call) or node.result(*call)}
        except LookupError:
            reply = {"error": {"code": -8, "message": "Block height out of range"}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


class Watcher:
    def __init__(self, process):
        self.process, self.lines = process, []

    def until(self, block_hash):
        while not self.lines or self.lines[-1].get("hash") != block_hash:
            self.lines.append(json.loads(self.process.stdout.readline()))
        return self.lines[-1]


@contextmanager
def watching(*arguments):
    """The process is killed at the end, and if it keeps a test waiting."""
    command = [
        *COMMAND,
        "follow",
        "--chain=zcash-regtest",
        "--watch",
        "--json",
        *map(str, arguments),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        watchdog = threading.Timer(600, process.kill)
        watchdog.start()
        try:
            yield Watcher(process)
        finally:
            watchdog.cancel()
            process.kill()
