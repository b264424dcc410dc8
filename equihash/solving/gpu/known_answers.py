"""What a correct solver finds for one input, for each parameter set that a listed chain uses.

The input is Zcash's genesis header with another nonce, hashed under ZcashPoW: a personalisation
changes only a value that the kernels are given. tests/solving/gpu/oracle.py makes the entries.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple


class KnownAnswer(NamedTuple):
    nonce: int
    solutions: int
    fingerprint: str
    sizes: tuple[tuple[int, int], ...]  # of each table: the entries in each half of its rows


def fingerprint(encodings: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(encodings))).hexdigest()[:16]


KNOWN_ANSWERS: dict[tuple[int, int], KnownAnswer] = {
    (48, 5): KnownAnswer(
        nonce=27,
        solutions=5,
        fingerprint="25e9ea19078b634d",
        sizes=((270, 242), (275, 280), (306, 302), (354, 350), (491, 480), (55, 0)),
    ),
    (96, 5): KnownAnswer(
        nonce=17,
        solutions=6,
        fingerprint="2caa5e7ff18f273f",
        sizes=(
            (65816, 65256),
            (65575, 65442),
            (65824, 65710),
            (65992, 65846),
            (66441, 66520),
            (81, 0),
        ),
    ),
    (200, 9): KnownAnswer(
        nonce=4695,
        solutions=4,
        fingerprint="dcc22b54e46f963f",
        sizes=(
            (1048306, 1048846),
            (1048413, 1050168),
            (1050992, 1049380),
            (1051053, 1051380),
            (1055377, 1054854),
            (1060310, 1060889),
            (1072149, 1074188),
            (1099322, 1098900),
            (1153186, 1150556),
            (284, 0),
        ),
    ),
    (210, 9): KnownAnswer(
        nonce=13,
        solutions=5,
        fingerprint="edb4638cedc830e2",
        sizes=(
            (2098220, 2096084),
            (2096173, 2096613),
            (2096304, 2096815),
            (2095857, 2096254),
            (2093198, 2096658),
            (2091303, 2093342),
            (2089879, 2087811),
            (2081521, 2077967),
            (2062485, 2062238),
            (454, 0),
        ),
    ),
    (144, 5): KnownAnswer(
        nonce=11,
        solutions=4,
        fingerprint="e45352196379e193",
        sizes=(
            (16778977, 16775455),
            (16779082, 16786011),
            (16780174, 16786658),
            (16794383, 16798694),
            (16817282, 16811999),
            (62, 0),
        ),
    ),
    (192, 7): KnownAnswer(
        nonce=13,
        solutions=4,
        fingerprint="7711d94d1cb583ea",
        sizes=(
            (16780642, 16773790),
            (16781187, 16775096),
            (16774986, 16781825),
            (16778770, 16778266),
            (16782070, 16776177),
            (16774637, 16782365),
            (16779556, 16781550),
            (281, 0),
        ),
    ),
}
