"""A Stratum pool on loopback. It checks every share itself, with the reference verifier."""

import hashlib
import json
import os
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass

from equihash import Params, reference

from ..support import SMALL

EASY_TARGET = 2**253 - 1
SIZE_PREFIXES = {(48, 5): "24", (40, 4): "12", (200, 9): "fd4005", (192, 7): "fd9001"}


@dataclass
class PoolJob:
    fields: list
    nonce1: str
    target: int
    params: Params
    stale: bool = False


class Connection(socketserver.StreamRequestHandler):
    """Tests subclass this, and override a step to inject a fault."""

    nonce1_size = 4
    extras = ()
    version = "04000000"

    def handle(self):
        self.jobs, self.params, self.lock = {}, self.server.params, threading.RLock()
        self.nonce1, self.target = os.urandom(self.nonce1_size).hex(), self.server.target
        self.server.connections.append(self)
        self.number = len(self.server.connections)
        with suppress(OSError, ValueError):
            for line in self.rfile:
                if self.server.is_down:
                    return
                request = json.loads(line)
                self.server.requests.append(request)
                with self.lock:
                    getattr(self, request["method"].replace(".", "_"))(request)

    def write(self, data):
        self.request.sendall(data)

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def reply(self, request, result, error=None):
        self.send({"id": request["id"], "result": result, "error": error})

    def notify(self, method, *params):
        self.send({"id": None, "method": method, "params": params})

    def hang_up(self):
        self.request.shutdown(socket.SHUT_RDWR)

    def set_target(self, target):
        self.target = target
        self.notify("mining.set_target", f"{target:064x}")

    def new_job(self, clean=True):
        with self.lock:
            for job in self.jobs.values():
                job.stale |= clean
            name = f"{self.number}-{len(self.jobs)}"
            fields = [
                self.version,
                *(os.urandom(32).hex() for _ in range(3)),
                "01020304",
                "ffff071f",
            ]
            self.jobs[name] = PoolJob(fields, self.nonce1, self.target, self.params)
            self.notify("mining.notify", name, *fields, clean, *self.extras)

    def mining_subscribe(self, request):
        self.reply(request, [None, self.nonce1])

    def mining_authorize(self, request):
        self.reply(request, True)
        self.begin()

    def begin(self):
        self.set_target(self.target)
        self.new_job()

    def mining_extranonce_subscribe(self, request):
        self.reply(request, None, [20, "Not supported", None])

    def mining_submit(self, request):
        error = self.check(*request["params"])
        self.reply(request, None if error else True, error)
        if not error:
            self.after_share()

    def after_share(self):
        pass

    def check(self, _worker, name, time, nonce2, sized):
        if name not in self.jobs:
            return self.invalid("an unknown job")
        job = self.jobs[name]
        data = bytes.fromhex("".join(job.fields) + job.nonce1 + nonce2)
        prefix = SIZE_PREFIXES[job.params.n, job.params.k]
        solution = bytes.fromhex(sized.removeprefix(prefix))
        digest = hashlib.sha256(hashlib.sha256(data + bytes.fromhex(sized)).digest()).digest()
        if (len(data), time) != (140, job.fields[4]) or not sized.startswith(prefix):
            return self.invalid("a malformed share")
        if not reference.verify(data, solution, job.params):
            return self.invalid("a wrong solution")
        if int.from_bytes(digest, "little") > job.target:
            return self.invalid("low difficulty")
        if digest in self.server.seen:
            return self.invalid("a duplicate")
        self.server.seen.add(digest)
        if job.stale:
            return [21, "Job not found", None]
        self.server.accepted.append(name)
        return None

    def invalid(self, why):
        self.server.invalid.append(why)
        return [20, why, None]


class PoolServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    is_down = False  # it then hangs up on everyone

    def __init__(self, connection=Connection, params=SMALL, target=EASY_TARGET, tls=None):
        super().__init__(("127.0.0.1", 0), connection)
        self.params, self.target, self.tls = params, target, tls
        self.connections, self.requests, self.accepted, self.invalid = [], [], [], []
        self.seen = set()
        self.port = self.server_address[1]
        self.url = f"stratum+{'ssl' if tls else 'tcp'}://127.0.0.1:{self.port}"

    def go_down(self):
        self.is_down = True
        with suppress(OSError, IndexError):
            self.connections[-1].hang_up()

    def get_request(self):
        stream, address = super().get_request()
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.tls.wrap_socket(stream, server_side=True) if self.tls else stream, address
