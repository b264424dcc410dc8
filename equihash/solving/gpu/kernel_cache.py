"""Compiled kernels, kept between runs. An entry that is missing or damaged is compiled again.

A file is the SHA-256 of the binary, then the binary. The folder's name has the format's version.
"""

import hashlib
import logging
from contextlib import suppress

from ...system.storage import cache_folder, write_whole

_FOLDER = "kernels-1"
_DIGEST_SIZE = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


class CachedKernel:
    def __init__(self, *inputs: str) -> None:
        """`inputs` are all that the binary depends on."""
        name = hashlib.sha256("\0".join(inputs).encode()).hexdigest()
        self._path = cache_folder() / _FOLDER / name
        self._binary: bytes | None = None

    def read(self) -> bytes | None:
        """The cached binary. If there is none, logs that the caller is about to compile."""
        with suppress(OSError):
            content = self._path.read_bytes()
            digest, binary = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
            if hashlib.sha256(binary).digest() == digest:
                self._binary = binary
                return binary
        log.info("Compiling kernels for this device. That takes a few seconds, the first time.")
        return None

    def write(self, binary: bytes) -> None:
        if binary != self._binary:
            with suppress(OSError):
                write_whole(self._path, hashlib.sha256(binary).digest() + binary)
