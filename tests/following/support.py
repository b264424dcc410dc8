"""Regtest branches, sources that give them, and ways to run a follower."""

import base64
import json
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from equihash import Chain, Header, Solver
from equihash.following import state
from equihash.following.follower import Follower
from equihash.following.node import Node
from equihash.following.state import Checkpoint
from equihash.remote.login import NODE_SCHEMES, login_for

from ..support import COMMAND, EASY_BITS, SMALL

WORK = 17  # of a header with EASY_BITS
_TIMES = {}  # of each header that was mined


HARD_BITS = 0x2007FFFF  # 32 of work
FIRST_TIME = 1_700_000_000
# Any bits pass, so that branches may differ in work.
LAB = """
format = 1
name = "lab"
[[era]]
from = 0
params = [48, 5]
personalization = "ZcashPoW"
limit = "200f0f0f"
difficulty = { rule = "any" }
median_of = 3
"""


@cache
def branch(parent, count, name="a", bits=EASY_BITS, version=4, gap=1):
    """Headers after `parent`, or from a first block for None. Each is `gap` seconds later."""
    headers = []
    with Solver(SMALL, device="cpu", threads=1) as solver:
        for _ in range(count):
            previous, time = (parent.hash, parent.time + gap) if parent else ("0" * 64, FIRST_TIME)
            parent = solver.search(Header(version, previous, name * 64, time=time, bits=bits))
            headers.append(parent)
    return headers


MAIN = branch(None, 30)
START = f"--checkpoint=0:{MAIN[0].hash}"


def spoiled(header):
    """With a wrong solution."""
    changed = (header.replace(nonce=header.nonce + step) for step in range(1, 999))
    return next(filter(Header.meets, changed))


def tip(outcome):
    """The status and the best header's hash, which must be the saved one too."""
    last = outcome.lines[-1]
    assert state.load(Path("s")).headers[-1][0] == last["hash"]
    return outcome.status, last["hash"]


def failures(outcome):
    return [(line["source"], line["failures"][0]) for line in outcome.lines if "failures" in line]


def real(cases, name):
    return [Header.from_hex(line) for line in (cases / f"{name}.hex").read_text().split()]


class Given:
    """A source that the test can change, as a file would."""

    can_change = True

    def __init__(self, entries):
        self.entries, self._read = entries, None

    def changes(self, on_wait):
        if self._read is self.entries:
            return None
        self._read = self.entries
        return (
            (str(number), bytes(each) if isinstance(each, Header) else each)
            for number, each in enumerate(self.entries)
        )


class Heard:
    def __init__(self):
        self.bests, self.problems, self.recoveries = [], [], []
        self.on_best, self.on_problem = self.bests.append, self.problems.append
        self.on_recovery = self.recoveries.append

    def progress(self, total):
        return nullcontext(lambda steps: None)


def follower(*sources, path="s", timeout=30, **options):
    """Of the chain in lab.toml. A source is a `NodeServer`, a `Given`, or a file's entries."""
    logins = (login_for(each.url, NODE_SCHEMES) for each in sources if hasattr(each, "url"))
    return Follower(
        Chain.load("lab.toml"),
        Path(path),
        Heard(),
        [
            each if isinstance(each, Given) else Given(each)
            for each in sources
            if not hasattr(each, "url")
        ],
        [Node(login, timeout, None) for login in logins],
        Checkpoint(0, MAIN[0].hash),
        **options,
    )


def watch(subject, *steps):
    """Takes one step after each round, and then interrupts it. Gives what it reported."""
    waiting = list(steps)

    def sleep(_):
        if not waiting:
            raise KeyboardInterrupt
        waiting.pop(0)()

    subject.watch, subject.sleep = True, sleep
    with pytest.raises(KeyboardInterrupt):
        subject.run()
    return subject.listener


def lines(headers):
    return "".join(bytes(header).hex() + "\n" for header in headers)


class NodeServer(ThreadingHTTPServer):
    """`headers` are its best chain from height 0. `on_call` may change them, or give a result."""

    request_queue_size = 16

    def __init__(self, headers, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.headers, self.login, self.is_down = list(headers), login, False
        self.takes_batches, self.requests = True, 0
        self.on_call = lambda method, params: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._known = {}

    def reply(self, request):
        call = request["method"], request["params"]
        try:
            return {"id": request["id"], "result": self.on_call(*call) or self.result(*call)}
        except LookupError:
            return {"id": request["id"], "error": {"code": -8, "message": "Out of range"}}

    def handle_error(self, *_):
        """A client may hang up."""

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
        node.requests += 1
        if not isinstance(request, list):
            reply = node.reply(request)
        elif node.takes_batches:
            reply = [node.reply(each) for each in request][::-1]
        else:
            reply = {"id": None, "error": {"code": -32600, "message": "Invalid request"}}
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
