"""A node on loopback. It checks every block itself, with the reference verifier."""

import base64
import hashlib
import http.server
import json
import os
import struct
import threading
from contextlib import suppress

from equihash import Header, reference

from ..support import EASY_BITS, SMALL


class Calls(http.server.BaseHTTPRequestHandler):
    """Tests subclass this, and override a method to inject a fault."""

    def do_POST(self):
        if not (body := self.rfile.read(int(self.headers["Content-Length"]))):
            return  # the miner has ended in the middle of a call
        request = json.loads(body)
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        self.server.requests.append(request)
        with suppress(OSError):
            if self.server.login not in (None, login.decode()):
                self.send_error(401)
            else:
                getattr(self, request["method"])(*request["params"])

    def log_message(self, *_):
        pass

    def answer(self, result=None, error=None):
        body = json.dumps({"id": 1, "error": error} if error else {"id": 1, "result": result})
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    def getblocktemplate(self, options):
        node = self.server
        with node.changed:
            node.changed.wait_for(
                lambda: options.get("longpollid") != node.template["longpollid"], 60
            )
        self.answer(node.template)

    def getbestblockhash(self):
        self.answer(self.server.chain[-1])

    def getblockhash(self, height):
        if 0 <= height < len(self.server.chain):
            self.answer(self.server.chain[height])
        else:
            self.answer(error={"code": -8, "message": "Block height out of range"})

    def getblockheader(self, _hash, _is_verbose):
        self.answer(self.server.newest.hex())

    def getblockchaininfo(self):
        self.answer({})

    def submitblock(self, block):
        self.answer(self.server.take(block))


class NodeServer(http.server.ThreadingHTTPServer):
    block_on_close = False
    request_queue_size = 64

    def __init__(self, calls=Calls, login=None, bits=EASY_BITS, params=SMALL):
        super().__init__(("127.0.0.1", 0), calls)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.login, self.bits, self.changed = login, bits, threading.Condition()
        self.chain, self.templates, self.requests, self.verdicts = ["ab" * 32], [], [], []
        # As on Regtest, it has no proof of work to show.
        self.params, self.newest = params, bytes(Header(solution=bytes(36)))
        self.new_template()

    def calls(self, method):
        return [each["params"] for each in self.requests if each["method"] == method]

    def new_template(self, **fields):
        roots = {"merkleroot": os.urandom(32).hex(), "blockcommitmentshash": os.urandom(32).hex()}
        with self.changed:
            self.template = {
                "version": 4,
                "previousblockhash": self.chain[-1],
                "defaultroots": roots,
                "curtime": 1700000000 + len(self.templates),
                "bits": f"{self.bits:08x}",
                "height": len(self.chain),
                "longpollid": str(len(self.templates)),
                "coinbasetxn": {"data": os.urandom(70).hex()},
                "transactions": [{"data": os.urandom(9).hex()} for _ in range(300)],
                **fields,
            }
            self.templates.append(self.template)
            self.changed.notify_all()

    def take(self, text):
        with self.changed:
            self.verdicts.append(self.judge(bytes.fromhex(text)))
            return self.verdicts[-1]

    def judge(self, block):
        version, *hashes, time, bits = struct.unpack_from("<I32s32s32sII", block)
        parent, root, commitments = (value[::-1].hex() for value in hashes)
        block_hash = hashlib.sha256(hashlib.sha256(block[:177]).digest()).digest()[::-1].hex()
        if block_hash in self.chain:
            return "duplicate"
        (template,) = (t for t in self.templates if t["defaultroots"]["merkleroot"] == root)
        entries = [template["coinbasetxn"], *template["transactions"]]
        if not (
            (version, time, f"{bits:08x}") == (4, template["curtime"], template["bits"])
            and commitments == template["defaultroots"]["blockcommitmentshash"]
            and block[140] == 36
            and reference.verify(block[:140], block[141:177], self.params)
            and int(block_hash, 16) <= bits % 2**24 << 8 * (bits // 2**24 - 3)
            and block[177:].hex() == "fd2d01" + "".join(entry["data"] for entry in entries)
        ):
            return "rejected"
        if parent != self.chain[-1]:
            return "inconclusive"
        self.chain.append(block_hash)
        self.new_template(submitold=False)
        return None
