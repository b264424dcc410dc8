"""The C library on its own: other compilers, other processors, sanitizers and a fuzzer."""

import re
from pathlib import Path

import pytest

import equihash
from equihash import Params
from equihash.system.native import lib

from ..support import ROOT, SMALL, expected, packaged, random_inputs, run, solutions_of

HERE = Path(__file__).parent
SOURCES = sorted((ROOT / "csrc").glob("*.c"))
STRICT = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT / 'csrc'}"]
# Forced inlining would make a build with sanitizers take ten times as long.
CHECKED = ["-O1", "-g", "-Dalways_inline=", "-fno-sanitize-recover=all"]
SANITIZED = [*CHECKED, "-fsanitize=address,undefined"]
INPUTS = [random_inputs(1, length, seed=length)[0] for length in (0, 1, *range(120, 142), 256)]
PORTABLE, NEON = 0, 1
SHARING = """#include "equihash.h"
int main(void) {
    const uint8_t data[] = {1};
    const size_t data_size = sizeof data;
    const equihash_found *found;
    equihash_params params;
    uint32_t parts;
    equihash_params_init(&params, 200, 9, "ZcashPoW");
    equihash_solver *solver = equihash_shared_solver_create(&params, 8);
    EXAMPLE
    return (int)found->count;
}
"""


def build(compiler, main, output, *flags):
    run(compiler, *STRICT, *flags, *SOURCES, main, "-o", output)
    return output


def solve(program, params, inputs, lanes=PORTABLE, most_slots=0):
    lines = "".join(f"{data.hex()}\n" for data in inputs)
    output = run(*program, params.n, params.k, most_slots, lanes, input=lines).stdout
    return [(int(words[0]), sorted(words[1:])) for words in map(str.split, output.splitlines())]


def check(program, lanes, inputs=INPUTS, params=SMALL):
    right = [(0, [solution.hex() for solution in expected(data, params)]) for data in inputs]
    assert solve(program, params, inputs, lanes) == right


@pytest.fixture(scope="module")
def sanitized(tool, tmp_path_factory):
    return [build(tool("clang"), HERE / "solve.c", tmp_path_factory.mktemp("c") / "x", *SANITIZED)]


@pytest.mark.slow
def test_every_path_is_clean_under_the_sanitizers(sanitized):
    for lanes in filter(lib.equihash_lanes_supported, range(4)):
        check(sanitized, lanes)
    check(sanitized, PORTABLE, INPUTS[:2], Params(104, 7))
    (record,) = packaged("zcash")
    assert solve(sanitized, Params(), [bytes.fromhex(record["input"])]) == [
        (0, record["solutions"])
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("params", "most_slots"),
    # Their strings take from one piece to three.
    [(SMALL, 36), (SMALL, 1), (Params(200, 9), 6000), (Params(272, 16), 7000)],
    ids=str,
)
def test_overflowing_rows_are_clean_under_the_sanitizers(sanitized, params, most_slots):
    inputs = INPUTS if params == SMALL else INPUTS[:1]
    outcomes = solve(sanitized, params, inputs, most_slots=most_slots)
    assert all(dropped > 0 for dropped, _ in outcomes)


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_shared_rounds_are_clean_under_the_sanitizers(tool, tmp_path, sanitizer):
    flags = [*CHECKED, "-pthread", f"-fsanitize={sanitizer}"]
    # ThreadSanitizer cannot start in the address space that newer kernels randomise.
    program = ["setarch", "-R", build(tool("clang"), HERE / "share.c", tmp_path / "x", *flags)]
    params, inputs = Params(152, 7), INPUTS[:2]
    alone = [[each.hex() for each in equihash.solve(data, params, device="cpu")] for data in inputs]
    assert any(alone)
    assert solve(program, params, inputs, 5) == [(0, solutions) for solutions in alone]
    # Full sections are where a thread could write into another's.
    assert solve(program, params, inputs[:1], 3, most_slots=6000)[0][0] > 0


@pytest.mark.slow
def test_the_headers_example_shares_an_input(tool, tmp_path):
    (example,) = re.findall(r"OpenMP:(.*?)\*/", (ROOT / "csrc/equihash.h").read_text(), re.DOTALL)
    (tmp_path / "main.c").write_text(SHARING.replace("EXAMPLE", example.replace("\n *", "\n")))
    program = build(tool("gcc"), tmp_path / "main.c", tmp_path / "x", "-fopenmp")
    assert run(program, check=False).returncode == len(equihash.solve(b"\1", device="cpu")) == 3


@pytest.mark.slow
def test_neon_under_emulation(tool, tmp_path):
    program = build(tool("aarch64-linux-gnu-gcc"), HERE / "solve.c", tmp_path / "x", "-static")
    check([tool("qemu-aarch64"), program], NEON)


@pytest.mark.slow
def test_a_processor_without_avx_is_given_none(tool, tmp_path):
    program = build(tool("x86_64-linux-gnu-gcc"), HERE / "solve.c", tmp_path / "x", "-static")
    old = [tool("qemu-x86_64"), "-cpu", "core2duo", program]
    check(old, PORTABLE)
    assert [run(*old, 48, 5, 0, lanes, input="", check=False).returncode for lanes in (2, 3)] == [
        2,
        2,
    ]


@pytest.mark.slow
def test_plain_c_needs_no_extension(tool, tmp_path):
    flags = ["-DEQUIHASH_PLAIN_C", "-Wvla", "-Wgnu"]
    # System headers use attributes, so those are looked for in our own preprocessed lines.
    for source in SOURCES:
        text = run(tool("clang"), "-E", *STRICT, flags[0], source).stdout
        ours = "".join(re.findall(r'# \d+ "[^"]*csrc[^"]*"[^\n]*\n([^#]*)', text))
        assert "equihash_" in ours
        assert not re.search("__attribute__|__builtin|#pragma", ours)
    check([build(tool("clang"), HERE / "solve.c", tmp_path / "x", *flags)], PORTABLE)


@pytest.mark.slow
def test_one_call_frees_its_memory_and_hands_on_no_wrong_solution(tool, tmp_path):
    flags = [*SANITIZED, "-O0", "-DEQUIHASH_PLAIN_C", "-Wl,--wrap=equihash_solver_step"]
    program = build(tool("clang"), HERE / "one_call.c", tmp_path / "x", *flags)
    right = [solution.hex() for solution in expected(bytes(range(11, 151)), SMALL)]
    assert (len(right), run(program).stdout.split()) == (3, ["6", *right])


@pytest.mark.slow
def test_a_short_seeded_fuzzing_run(tool, tmp_path):
    flags = [*SANITIZED, "-fsanitize=fuzzer"]
    fuzzer = build(tool("clang"), HERE / "fuzz_verify.c", tmp_path / "fuzz", *flags)
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for record in packaged("complete_sets") + packaged("single_faults") + packaged("zcash"):
        data = bytes.fromhex(record["input"])[:255]
        start = record["n"].to_bytes(2) + bytes([record["k"], len(data)]) + data
        (corpus / record["id"]).write_bytes(start + b"".join(solutions_of(record)[:1]))
    # A child inherits its parent's peak memory, which libFuzzer would take for its own. So a small
    # process starts it.
    command = [tool("timeout"), "10m", fuzzer]
    limits = ["-rss_limit_mb=2048", "-malloc_limit_mb=64"]
    done = run(*command, corpus, "-seed=1", "-runs=100000", *limits, cwd=tmp_path)
    assert "Done 100000 runs" in done.stderr
