import re

import pytest

from equihash import DeviceMemoryError, Params, Solver
from equihash.solving.gpu import layouts

from ..support import card


def test_zcashs_figures(cli):
    (line,) = cli("params", "200,9", "--json").lines
    sizes = [line[name] for name in ("n", "k", "solution_size", "index_count", "string_count")]
    assert sizes == [200, 9, 1344, 512, 2**21]
    assert line["solutions_per_nonce"] == pytest.approx(1.879, abs=0.001)
    assert {"zcash", "ycash"} <= set(line["chains"])
    assert "ycash up to height 569999" in cli("params", "200,9").out
    assert "zero" not in line["chains"]
    with Solver(device="cpu", threads=1) as solver:
        assert line["cpu_bytes"] == solver.plans[0].nonce_bytes


def test_the_gpus_memory_is_the_least_that_would_do(cli):
    (line,) = cli("params", "144,5", "--json").lines
    gpu = card(group=1024, local=64 << 10)
    assert layouts.candidates(Params(144, 5), gpu, None, line["gpu_bytes"])
    with pytest.raises(DeviceMemoryError):
        layouts.candidates(Params(144, 5), gpu, None, line["gpu_bytes"] - 1)


def test_a_set_that_no_gpu_and_no_chain_has(cli):
    out = cli("params", "272,16").out
    assert ("no GPU" in out, "none that is known" in out, "next to none" in out) == (True,) * 3


@pytest.mark.parametrize("command", [("params",), ("solve", "--params")])
@pytest.mark.parametrize(("n_k", "nearest"), [("201,9", (200, 9)), ("150,5", (144, 5))])
def test_a_refusal_suggests_valid_sets(cli, command, n_k, nearest):
    outcome = cli(*command, n_k)
    pairs = re.findall(r"\((\d+),(\d+)\)", outcome.err.partition("nearest")[2])
    assert (outcome.status, len(pairs)) == (2, 3)
    first, *_ = (Params(*map(int, pair)) for pair in pairs)
    assert first == Params(*nearest)


def test_a_refusal_names_no_option_that_the_command_lacks(cli):
    outcome = cli("params", "zcash")
    assert (outcome.status, "N,K" in outcome.err, "--params" in outcome.err) == (2, True, False)
