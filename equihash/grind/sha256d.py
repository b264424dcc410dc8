"""Bitcoin's proof of work."""

from ..wire import sha256d
from .algorithm import Algorithm, Hit


class Sha256d(Algorithm):
    name = "sha256d"
    kernel = "grind_sha256d"
    helpers = ()
    header_size = 80
    nonce_bits = 32
    nonces_per_item = 256

    def compute(self, header: bytes, nonce: int) -> Hit:
        return Hit(nonce, sha256d(header[:76] + nonce.to_bytes(4, "little"))[::-1].hex())
