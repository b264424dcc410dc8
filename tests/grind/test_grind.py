"""Every search, on OpenCL and on the stand-in for Metal, against computations written here."""

import functools
import hashlib
import operator
import random
import signal
import struct
import subprocess
import sys

import psutil
import pytest

from equihash import DeviceError, DeviceMemoryError, InputError, grind
from equihash.grind import Blake2b, Blake2bTable, Ethash, Grinder, Hit, Sha256d
from equihash.solving.gpu.runtimes import has_nvidia_driver

from ..support import COMMAND, run_python, slow

# Every table here has this size, so that PoCL compiles the search through it only once.
ENTRIES = 1003
# Its entries of all ones carry through every word of the sum.
GIVEN_ENTRIES = [random.Random(i).randbytes(32) if i % 7 else b"\xff" * 32 for i in range(ENTRIES)]


def blake(data):
    return hashlib.blake2b(data, digest_size=32).digest()


def sia(header, nonce):
    return blake(header[:32] + struct.pack("<Q", nonce) + header[40:])


def bitcoin(header, nonce):
    once = hashlib.sha256(header[:76] + struct.pack("<I", nonce)).digest()
    return hashlib.sha256(once).digest()[::-1]


def through_table(entries, message, nonce):
    seed, total = blake(message + struct.pack("<Q", nonce)), 0
    for start in range(32):
        (window,) = struct.unpack(">I", (seed[start:] + seed[:start])[:4])
        total += int.from_bytes(entries[window % len(entries)], "little")
    return blake(total.to_bytes(33, "little")[:32])


def fnv(a, b):
    return (a * 0x01000193 ^ b) % 2**32


class TinyEthash(Ethash):
    """The real algorithm over a small cache and data set, which the library cannot compute."""

    @property
    def library(self):
        return pytest.importorskip("ethash")

    def __init__(self):
        self.cache_items, self.pages = 101, 37

    def light_cache(self):
        return random.Random(1).randbytes(64 * self.cache_items)

    @functools.cached_property
    def item(self):
        cache = list(struct.iter_unpack("<16I", self.light_cache()))

        def hashed(words):
            return struct.unpack("<16I", self.library.keccak_512(struct.pack("<16I", *words)))

        @functools.cache
        def item(number):
            first, *rest = cache[number % len(cache)]
            mix = hashed([first ^ number, *rest])
            for j in range(256):
                mix = list(map(fnv, mix, cache[fnv(number ^ j, mix[j % 16]) % len(cache)]))
            return hashed(mix)

        return item

    def compute(self, header, nonce):
        seed = self.library.keccak_512(header + struct.pack("<Q", nonce))
        mix = words = struct.unpack("<16I", seed) * 2
        for step in range(64):
            page = fnv(step ^ words[0], mix[step % 32]) % self.pages
            mix = list(map(fnv, mix, self.item(2 * page) + self.item(2 * page + 1)))
        folded = struct.pack(
            "<8I", *(functools.reduce(fnv, mix[i : i + 4]) for i in range(0, 32, 4))
        )
        return Hit(nonce, self.library.keccak_256(seed + folded).hex(), folded.hex())


TINY = TinyEthash()
CASES = {
    "blake2b": (Blake2b(), sia),
    "sha256d": (Sha256d(), bitcoin),
    "ethash": (TINY, lambda header, nonce: bytes.fromhex(TINY.compute(header, nonce).hash)),
    "table": (
        Blake2bTable(ENTRIES),
        functools.partial(through_table, [blake(struct.pack("<Q", i)) for i in range(ENTRIES)]),
    ),
    "given table": (
        Blake2bTable(b"".join(GIVEN_ENTRIES)),
        functools.partial(through_table, GIVEN_ENTRIES),
    ),
}


@pytest.fixture(params=["metal", slow("metal in reverse"), slow("opencl"), slow("cuda")])
def runtime(request):
    if request.param == "opencl":
        return request.getfixturevalue("opencl").id
    if request.param == "cuda":
        if not has_nvidia_driver():
            request.getfixturevalue("stand_in_cuda")
        return "cuda"
    request.getfixturevalue("stand_in_metal").reverse = "reverse" in request.param
    return "metal"


@pytest.mark.parametrize(
    "name", [slow(name) if name in ("ethash", "table") else name for name in CASES]
)
def test_ranges_are_exact(runtime, name):
    algorithm, oracle = CASES[name]
    grinder, rng = Grinder(algorithm, device=runtime), random.Random(name)
    limit, long = 1 << algorithm.nonce_bits, 300 if name == "ethash" else 1501
    middle = min(2**32, limit // 2)
    for start, count, stride in [
        (0, 1, 1),
        (rng.randrange(limit - long), long, 1),
        (middle - 100, 259, 1),
        (limit - 131, None, 1),
        (middle - 50_000, 100_000, 1009),
    ]:
        header = rng.randbytes(algorithm.header_size)
        nonces = [
            n for n in range(start, limit if count is None else start + count) if n % stride == 0
        ]
        hashes = [int.from_bytes(oracle(header, nonce)) for nonce in nonces]
        where = {"start": start, "count": count, "stride": stride}
        assert int(grinder.checksum(header, **where), 16) == functools.reduce(operator.xor, hashes)
        assert grinder.search(header, min(hashes) - 1, **where) is None
        # Half of all nonces meet the last target but one, and every nonce meets the last.
        for target in (min(hashes), sorted(hashes)[len(hashes) // 2], 2**256 - 1):
            first = next(i for i, value in enumerate(hashes) if value <= target)
            hit = grinder.search(header, target, **where)
            assert (hit.nonce, int(hit.hash, 16)) == (nonces[first], hashes[first])
    assert grinder.search(header, 2**256 - 1, count=0) is None


@pytest.mark.parametrize(
    ("file", "right", "wrong", "message"),
    [
        ("grind_sha256d.cl", "4, 640", "4, 641", "self-test at sha256d|wrong sha256d hit"),
        ("grind.cl", "if (meets)", "", "wrong sha256d hit"),
    ],
)
@pytest.mark.usefixtures("stand_in_metal")
def test_a_wrong_kernel_is_a_fault(plant, file, right, wrong, message):
    plant(file, right, wrong)
    just_missed = int.from_bytes(bitcoin(bytes(80), 0)) - 1
    with pytest.raises(DeviceError, match=message):
        grind.search(Sha256d(), bytes(80), just_missed, device="metal")


def test_a_data_set_too_large_is_refused_with_the_numbers(opencl):
    with pytest.raises(DeviceMemoryError, match=r"needs 252,731,97.,... bytes .* limit is [\d,]+"):
        Grinder(Ethash(900_000_000), device=opencl.id)


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        (bytes(79), {}, "80 bytes, not 79"),
        (bytes(80), {"start": 2**32 - 1, "count": 2}, "0 to 4294967295"),
        (bytes(80), {"count": -1}, "range"),
        (bytes(80), {"stride": 0}, "stride"),
        (bytes(80), {"device": "cpu"}, "one OpenCL or Metal device"),
    ],
)
def test_bad_values_are_refused(header, options, message):
    with pytest.raises(InputError, match=message):
        grind.search(Sha256d(), header, 0, **options)


def test_the_solver_does_not_import_it():
    assert "grind" not in run_python("import equihash, sys; print(*sys.modules)").stdout


def reproduces(cli, record):
    if record["algorithm"] == "blake2b-table":
        common = (
            record["message"],
            "--table-size",
            record["table_size"],
            "--start",
            record["nonce_base"],
            "--json",
        )
        (line,) = cli(
            "grind", "blake2b-table", *common, "--count", record["count"], "--checksum"
        ).lines
        assert line == {"xor_of_digests": record["xor_of_digests"]}
        (line,) = cli("grind", "blake2b-table", *common, "--target", "f" * 64).lines
        assert line == {"nonce": record["nonce_base"], "hash": record["first_digest"]}
        return
    right = {"nonce": record["nonce"], "hash": record.get("hash") or record["final_hash"]}
    options = ["--target", record.get("target", right["hash"]), "--start", record["nonce"] - 5000]
    if record["algorithm"] == "ethash":
        options += ["--block", record["block_number"]]
        right["mix_hash"] = record["mix_hash"]
    header = record.get("header") or record["header_hash"]
    assert cli("grind", record["algorithm"], header, *options, "--count", 9999, "--json").lines == [
        right
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("stand_in_metal")
def test_public_records_are_reproduced(cli, public):
    """One runtime is enough, since `test_ranges_are_exact` holds them all to the same hashes."""
    for record in public("nonce_search"):
        if record["algorithm"] != "ethash":
            reproduces(lambda *arguments: cli(*arguments, "--device=metal"), record)


@pytest.mark.slow
def test_the_model_of_ethash_gives_a_public_record_at_full_size(public):
    """The kernel is held against the model at a small size."""
    record = next(record for record in public("nonce_search") if record["algorithm"] == "ethash")
    model, real = TinyEthash(), Ethash(record["block_number"])
    model.cache_items, model.pages, model.light_cache = (
        real.cache_items,
        real.pages,
        real.light_cache,
    )
    hit = model.compute(bytes.fromhex(record["header_hash"]), record["nonce"])
    assert (hit.hash, hit.mix_hash) == (record["final_hash"], record["mix_hash"])


@pytest.mark.opt_in
def test_public_ethash_records_are_reproduced(cli, public, opencl):
    """A CPU takes minutes to build one data set, so only a GPU checks every record."""
    pytest.importorskip("ethash")
    records = [record for record in public("nonce_search") if record["algorithm"] == "ethash"]
    for record in records if opencl.kind == "gpu" else records[:1]:
        reproduces(cli, record)


@pytest.mark.usefixtures("stand_in_metal")
def test_no_hit_is_status_1_and_bad_usage_2(cli):
    search = ("grind", "sha256d", "header", "--count", 100)
    assert cli(*search, "--target", "0" * 64, header=bytes(80))[:2] == (1, "")
    for options in ((), ("--checksum", "--target", "0" * 64), ("--checksum", "--block", 1)):
        assert cli(*search, *options).status == 2


@pytest.mark.slow
@pytest.mark.usefixtures("opencl")
def test_bench_times_the_nonces_asked_for(cli):
    options = ("--algorithm", "blake2b-table", "--table-size", ENTRIES, "--nonces=5000", "--json")
    (line,) = cli("bench", *options).lines
    assert (line["nonces"], line["data_set_bytes"]) == (5000, 32 * ENTRIES)
    assert line["hashes_per_s"] == 5000 / line["seconds"]


if sys.platform != "win32":

    @pytest.mark.slow
    def test_ctrl_c_says_where_to_resume(opencl):
        Grinder(Blake2b(), device=opencl.id)  # so that the command has nothing to compile
        options = ["--target", "0" * 64, "--start", "7", "--count", str(2**60)]
        command = [*COMMAND, "grind", "blake2b", "00" * 80, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            process.stderr.readline()
            # By its processor time, so that it has searched however busy the machine is.
            spent = psutil.Process(process.pid).cpu_times
            enough = spent().user + 2
            while spent().user < enough:
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.1)
            process.send_signal(signal.SIGINT)
            *_, start, _, count = process.stderr.read().split()
        assert (process.returncode, int(start) + int(count)) == (130, 7 + 2**60)
        assert int(start) > 7
