"""Tests the kernels that will run, so that a miscompiled one is an error and not a low rate."""

import math
from collections.abc import Sequence

from ...errors import DeviceError
from ...header import ZCASH_GENESIS
from ...params import Params
from ...verifier import verify
from ..backend import USUAL_DROPS, Found
from .geometry import Geometry
from .known_answers import KNOWN_ANSWERS, KnownAnswer, fingerprint
from .pipeline import GpuRunner, Pipeline

Sizes = Sequence[tuple[int, int]]

_SIGMAS = 7.0
# Above this, a table's entries share so many leaves that their pairs are no longer independent.
_MOST_SHARED_LEAVES = 1 / 64


def check(pipeline: Pipeline, runner: GpuRunner) -> None:
    geometry, runtime = pipeline.geometry, pipeline.runtime
    params = Params(geometry.params.n, geometry.params.k)
    known = KNOWN_ANSWERS.get((params.n, params.k))
    data = ZCASH_GENESIS.replace(nonce=known.nonce if known else 0).data
    # Fresh memory is often zeros, which would hide a reset that does nothing.
    runtime.write(runner.tables.counters, b"\1\0\0\0" * geometry.counter_words)
    runtime.write(runner.tables.report, b"\1" * geometry.report_bytes)
    found = runner.solve(data, params)
    sizes = runner.table_sizes()

    if known and geometry.spared_bits:
        # Trees whose XOR is zero except in the spared bits are candidates too: about 2 per value.
        extra = sizes[-1][0] - known.sizes[-1][0]
        sizes[-1] = known.sizes[-1] if 0 <= extra <= 8 << geometry.spared_bits else sizes[-1]
    stage = against_known(known, sizes, found) if known else against_chance(geometry, sizes, found)
    if not stage and not all(verify(data, encoding, params) for encoding in found.encodings):
        stage = "recovery"
    if stage:
        device = runtime.device
        raise DeviceError(
            f"{device} failed its self-test at {stage}: with {params} in the layout "
            f"{geometry.layout.name}, its driver, {device.driver}, gives wrong results. "
            "`equihash devices --check` tests every device, and shows the drivers' versions."
        )


def against_known(known: KnownAnswer, sizes: Sizes, found: Found) -> str | None:
    """The first stage whose outcome is wrong. The fault may be in the previous stage's output."""
    # A row may overflow by chance. Each entry that it loses takes a few pairs from the next table.
    lost = found.dropped if found.dropped <= USUAL_DROPS else 0
    for number, (halves, right_halves) in enumerate(zip(sizes, known.sizes, strict=True)):
        leeway = 4 * lost * (2**number - 1)
        if any(
            not 0 <= right - size <= leeway
            for size, right in zip(halves, right_halves, strict=True)
        ):
            return _stage(number)
    if found.dropped > lost or fingerprint(found.encodings) != known.fingerprint:
        return "recovery"
    return None


def against_chance(geometry: Geometry, sizes: Sizes, found: Found) -> str | None:
    """The first stage that fills its table with more or fewer entries than chance allows.

    N entries give N(N - 1) / 2 pairs, of which one in 2**digit collides.
    """
    params = geometry.params
    if sum(sizes[0]) != params.string_count:
        return _stage(0)
    mean = float(params.string_count)
    for number, halves in enumerate(sizes[:-1]):
        # Entries that share leaves collide more often than others, or cancel.
        shared = 4**number / params.string_count
        if shared > _MOST_SHARED_LEAVES:
            return None
        leeway = _SIGMAS * math.sqrt(mean / 2) + shared * mean
        if any(abs(size - mean / 2) > leeway for size in halves):
            return _stage(number)
        mean = sum(halves) * (sum(halves) - 1) / params.string_count
    return _stage(params.k) if found.dropped > USUAL_DROPS else None


def _stage(number: int) -> str:
    return f"round {number}" if number else "BLAKE2b"
