"""Sia's proof of work."""

import hashlib

from .algorithm import Algorithm, Hit


def blake2b_256(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=32).digest()


class Blake2b(Algorithm):
    name = "blake2b"
    kernel = "grind_blake2b"
    header_size = 80
    nonces_per_item = 64  # what does not depend on the nonce is computed once for them all

    def compute(self, header: bytes, nonce: int) -> Hit:
        return Hit(
            nonce, blake2b_256(header[:32] + nonce.to_bytes(8, "little") + header[40:]).hex()
        )
