"""The program in a download: the command, and what its Python needs on another machine."""

import ctypes
import os
import ssl
import sys
from pathlib import Path

import certifi

from equihash.system import child_process

_CERTIFICATES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Gentoo
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, Red Hat
    "/etc/pki/tls/certs/ca-bundle.crt",  # their older releases
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",
)


def find_certificates() -> None:
    """OpenSSL would look in the folder where it was built, which anyone may make here."""
    systems = map(Path, _CERTIFICATES if sys.platform == "linux" else ())
    # Windows's own store is used too, but it fetches a root only once a browser has needed it.
    bundle = next(filter(Path.is_file, systems), Path(certifi.where()))
    os.environ.setdefault("SSL_CERT_FILE", str(bundle))
    os.environ.setdefault("SSL_CERT_DIR", str(bundle.parent))
    if "OPENSSL_CONF" not in os.environ:
        os.environ["OPENSSL_CONF"] = os.devnull
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # OpenSSL reads its configuration once, here
        del os.environ["OPENSSL_CONF"]


def load_cpp_libraries() -> None:
    """The system's where it has them, since a GPU's driver may need newer ones than ours."""
    for name in ("libgcc_s.so.1", "libstdc++.so.6"):
        try:
            ctypes.CDLL(name)
        except OSError:
            ctypes.CDLL(str(Path(__file__).parent / "fallback" / name))


def restore_library_path() -> None:
    """So that another program, such as the verifier of `vectors --against`, loads none of ours."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    if users := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = users
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"  # our own children then set it again


if __name__ == "__main__":
    find_certificates()
    if sys.platform == "linux":
        load_cpp_libraries()
        restore_library_path()
    if sys.argv[1:2] == [child_process.ARGUMENT] and sys.argv[2:]:
        child_process.serve(sys.argv[2])
    else:
        from equihash.cli import main

        main()
