import pytest

import equihash
from equihash.cli import app
from equihash.cli.bench import inputs_for
from equihash.cli.options import parse_memory

from ..support import SMALL, expected, slow_on_opencl


@pytest.mark.parametrize("command", [each.callback.__name__ for each in app.registered_commands])
def test_each_command_has_help(cli, command):
    assert cli(command, "--help").status == 0


@pytest.mark.parametrize(
    ("command", "argument"), [("follow", "SOURCE"), ("verify", "SOURCE"), ("mine", "URL")]
)
def test_help_names_no_python_type(cli, command, argument):
    text = cli(command, "--help").out
    assert text.splitlines()[0].endswith(f"] {argument}...")
    assert [each for each in ("list[", "x>=") if each in text] == []
    assert "[required]" not in text.partition("Arguments:")[2].partition("\n\n")[0]


def test_devices_are_listed_and_checked(cli):
    ids = [device.id for device in equihash.devices()]
    assert [row.split()[0] for row in cli("devices").out.splitlines()[1:]] == ids
    outcome = cli("devices", "--check", "--params=48,5", "--json")
    assert [(line["id"], line["passed"]) for line in outcome.lines] == [(id, True) for id in ids]


def test_the_processor_fails_the_check_of_what_it_cannot_hold(cli):
    outcome = cli("devices", "--check", "--memory=10MiB")
    assert (outcome.status, "cpu: FAILED" in outcome.out) == (3, True)


@pytest.mark.slow
def test_a_failed_check_gives_what_a_report_needs(cli, opencl, plant):
    plant("blake2b.cl", "v[c], 24)", "v[c], 25)")
    outcome = cli("devices", "--check", "--chain=zcash-regtest")
    assert outcome.status == 3
    for text in (f"{opencl.id}: FAILED", "BLAKE2b", opencl.driver, "pyopencl", "cpu: passed"):
        assert text in outcome.out


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2000MiB", 2000 << 20),
        ("3 gib", 3 << 30),
        ("1.5G", 3 << 29),
        ("3GB", 3 * 10**9),
        ("2097152", 2 << 20),
    ],
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize("text", ["2000", "0MiB", "-1GiB", "1,5GiB", "much"])
def test_an_unclear_size_is_refused(cli, text):
    outcome = cli("bench", f"--memory={text}")
    assert (outcome.status, "such as 2000MiB" in outcome.err) == (2, True)


@slow_on_opencl
def test_bench_counts_the_solutions_of_distinct_nonces(cli, device):
    (line,) = cli("bench", "--params=48,5", "--nonces=30", "--device", device, "--json").lines
    inputs = set(inputs_for(line["seed"], "rate", 30))
    right = sum(len(expected(data, SMALL)) for data in inputs)
    assert (len(inputs), line["nonces"], line["solutions"]) == (30, 30, right)
    assert line["sol_per_s"] == right / line["seconds"]


def test_bench_takes_fresh_inputs_unless_a_seed_repeats_them(cli):
    def bench(*more):
        (line,) = cli(
            "bench", "--params=48,5", "--nonces=300", "--device=cpu", "--json", *more
        ).lines
        return line["seed"], line["solutions"]

    assert bench()[0] != bench()[0]
    assert bench("--seed=1") == bench("--seed=1")
    assert bench("--seed=1")[1] != bench("--seed=2")[1]


@pytest.mark.slow
def test_the_profile_lists_every_kernel(cli, any_gpu):
    out = cli("bench", "--params=48,5", "--nonces=3", "--device", any_gpu.id, "--profile").out
    kernels = [row.split("  ")[0] for row in out.rpartition("entries")[2].strip().splitlines()]
    assert kernels == ["reset", "hash", *(f"round {n}" for n in range(1, 6)), "recover"]


@pytest.mark.slow
def test_bench_shows_the_bytes_that_a_gpu_moves(cli, opencl):
    command = ["bench", "--params=48,5", "--nonces=3", "--device"]
    (line,) = cli(*command, opencl.id, "--profile", "--json").lines
    assert line["bytes_moved"] == sum(stage["bytes_moved"] for stage in line["profile"]) > 0
    assert "MB a nonce" in cli(*command, opencl.id).out
    assert cli(*command, "cpu", "--json").lines[0]["bytes_moved"] is None


def test_the_processors_profile_has_each_rounds_entries(cli):
    command = ("bench", "--params=48,5", "--nonces=3", "--device=cpu", "--profile")
    assert "entries" in cli(*command).out.split("kernel")[1]
    (line,) = cli(*command, "--json").lines
    names = [stage["kernel"] for stage in line["profile"]]
    assert names == ["hash", *(f"round {number}" for number in range(1, 6))]
    # Table 0 has 512 slots, each with 6 bytes of a string and 4 of its index.
    assert (line["profile"][0]["entries"], line["profile"][0]["bytes_moved"]) == (512, 5120)
    assert all(stage["seconds"] > 0 for stage in line["profile"])
