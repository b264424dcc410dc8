"""`equihash grind`, and its part of `equihash bench`."""

import itertools
import time
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from ..grind import Algorithm, Blake2b, Blake2bTable, Ethash, Grinder, Sha256d
from ..grind.grinder import checked
from ..solving.gpu.profile import copy_bandwidth
from ..system.windows import with_wildcards
from . import options, sources
from .output import Status, note, progress, say, say_json


class Name(StrEnum):
    BLAKE2B = "blake2b"
    SHA256D = "sha256d"
    ETHASH = "ethash"
    TABLE = "blake2b-table"


BlockOption = Annotated[
    int | None, Option("--block", metavar="N", help="For ethash: the block's number.")
]
TableSizeOption = Annotated[
    int | None,
    Option("--table-size", metavar="N", help="For blake2b-table: how many 32-byte entries."),
]


def grind(
    name: Annotated[Name, Argument(metavar="ALGORITHM", help=f"One of {', '.join(Name)}.")],
    header: Annotated[
        str, Argument(metavar="HEADER", help="Hex, a file, or - for standard input.")
    ],
    target: Annotated[
        str | None,
        Option(metavar="HEX", help="64 hex digits, or compact bits, as in bits:1d00ffff."),
    ] = None,
    checksum: Annotated[
        bool, Option("--checksum", help="In place of a target: give the XOR of the range's hashes.")
    ] = False,
    start: Annotated[str, Option(metavar="N", help="The first nonce.")] = "0",
    count: Annotated[
        str | None, Option(metavar="N", help="How many nonces.  [default: all the rest]")
    ] = None,
    stride: Annotated[int, Option(metavar="N", help="Try only multiples of N.")] = 1,
    block: BlockOption = None,
    table_size: TableSizeOption = None,
    device: options.OneGpuOption = "auto",
    as_json: options.JsonOption = False,
) -> Status:
    """Search BLAKE2b, SHA-256d or Ethash nonces on a GPU.

    It finds the lowest nonce whose hash meets the target.

    \b
    Examples:
      equihash grind sha256d header.hex --target bits:1d00ffff
      equihash grind ethash seal.hex --block 1 --target bits:1e00ffff
      equihash grind blake2b-table message.hex --table-size 1024 --count 64 --checksum
    """
    algorithm = _algorithm(name, block, table_size)
    if (target is None) != checksum or (checksum and count is None):
        raise InputError("give either --target, or --checksum with --count")
    target_value = None if target is None else options.parse_target(target)
    first = reached = options.parse_nonce(start, "--start")
    length = None if count is None else options.parse_nonce(count, "--count")
    data, nonces = checked(algorithm, _one_header(header), first, length, stride)

    grinder = Grinder(algorithm, device=device)
    note(f"Searching on {grinder.device}.")
    total = nonces.stop - first if count or name == Name.SHA256D else None  # 2**64 needs no bar
    with progress("nonces", total) as advance:

        def on_progress(nonce: int) -> None:
            nonlocal reached
            advance(nonce - reached)
            reached = nonce

        span: dict[str, Any] = {"start": first, "count": length, "stride": stride}
        fields = {}
        try:
            if target_value is None:
                fields = {"xor_of_digests": grinder.checksum(data, **span, progress=on_progress)}
            elif hit := grinder.search(data, target_value, **span, progress=on_progress):
                fields = {key: value for key, value in asdict(hit).items() if value is not None}
        except KeyboardInterrupt:
            resume = first if checksum else reached  # a checksum needs its whole range
            note(f"Interrupted. Resume with --start {resume} --count {nonces.stop - resume}")
            raise
    if not fields:
        note("No nonce in the range meets the target.")
        return Status.INVALID
    if as_json:
        say_json(fields)
    for key, value in [] if as_json else fields.items():
        say(f"{key.replace('_', ' '):<8} {value}")
    return Status.OK


def bench_algorithm(
    name: Name,
    block: int | None,
    table_size: int | None,
    nonces: int | None,
    seconds: float,
    device: str,
    as_json: bool,
) -> Status:
    """Times searches for a target of zero, after the self-test has checked the kernel's hashes."""
    algorithm = _algorithm(name, 0 if block is None and name == Name.ETHASH else block, table_size)
    began = time.perf_counter()
    grinder = Grinder(algorithm, device=device)
    setup_seconds = time.perf_counter() - began
    _hash_for(grinder, None, min(seconds, 0.5))  # lets the launches grow to their size
    hashes, elapsed = _hash_for(grinder, nonces, seconds)

    figures = {"device": str(grinder.device), "algorithm": name, "nonces": hashes}
    rates = {"seconds": elapsed, "hashes_per_s": hashes / elapsed, "setup_seconds": setup_seconds}
    if data_set := algorithm.data_set:
        share = hashes / elapsed * data_set.bytes_per_hash / copy_bandwidth(grinder.runtime)
        rates |= {"data_set_bytes": data_set.size, "bandwidth_share": share}
    if as_json:
        say_json(figures | rates)
        return Status.OK
    say(f"device    {grinder.device}")
    say(f"rate      {hashes / elapsed / 1e6:,.2f} MH/s of {name}, over {elapsed:.2f} s")
    say(f"set-up    {setup_seconds:.2f} s for the kernels, any data set and the self-test")
    if data_set:
        share = rates["bandwidth_share"]
        say(f"data set  {data_set.size / 2**20:,.1f} MiB, read at {share:.0%} of peak bandwidth")
    return Status.OK


def _hash_for(grinder: Grinder, nonces: int | None, seconds: float) -> tuple[int, float]:
    """Tries that many nonces, or searches of growing length until the time is up."""
    algorithm, done, began = grinder.algorithm, 0, time.perf_counter()
    for number in itertools.count():
        count = min(nonces - done if nonces else done // 2 + 1024, 1 << algorithm.nonce_bits)
        grinder.search(number.to_bytes(algorithm.header_size), 0, count=count)
        done, elapsed = done + count, time.perf_counter() - began
        if done == nonces or (nonces is None and elapsed > seconds):
            break
    return done, elapsed


def _algorithm(name: Name, block: int | None, table_size: int | None) -> Algorithm:
    match name, block, table_size:
        case Name.BLAKE2B, None, None:
            return Blake2b()
        case Name.SHA256D, None, None:
            return Sha256d()
        case Name.ETHASH, int(number), None:
            return Ethash(number)
        case Name.TABLE, None, int(entries):
            return Blake2bTable(entries)
    raise InputError("give --block for ethash, --table-size for blake2b-table, or else neither")


def _one_header(argument: str) -> bytes:
    entries = sources.Reader(split=False).entries(with_wildcards([argument]))
    (place, content), *others = itertools.islice(entries, 2)
    if isinstance(content, InputError):
        raise InputError(f"{place}: {content}")
    if others or not isinstance(content, bytes):
        raise InputError(f"{place}: give one header, in hex or raw")
    return content
