"""The C library's functions that only C programs use, called through Python's bindings."""

import random

import pytest

import equihash
from equihash import Params, Reason, Solution
from equihash.system.native import c_params, ffi, lib

from ..support import SMALL, expected, linux, random_inputs, run_python


def solve(data, params):
    found = ffi.gc(lib.equihash_solve(c_params(params), data, len(data)), lib.equihash_found_free)
    size = params.solution_size
    listed = ffi.buffer(found.solutions, found.count * size)
    return [listed[start : start + size] for start in range(0, len(listed), size)]


def test_one_call_gives_the_references_solutions_in_order():
    inputs = [b"", bytes(range(11, 151)), *random_inputs(30)]
    right = [list(map(bytes, expected(data, SMALL))) for data in inputs]
    assert {0, 1, 2, 3} <= set(map(len, right))
    assert [solve(data, SMALL) for data in inputs] == right


@linux
def test_one_call_gives_null_without_the_memory():
    source = """if True:
        import psutil, resource
        from equihash import Params
        from equihash.system.native import c_params, ffi, lib
        limit = psutil.Process().memory_info().vms + (100 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for params in Params(96, 5), Params(200, 9):
            print(lib.equihash_solve(c_params(params), b"", 0) == ffi.NULL)"""
    assert run_python(source).stdout.split() == ["False", "True"]


@pytest.mark.parametrize("params", [SMALL, Params(200, 9), Params(248, 7)], ids=str)
def test_the_indices_of_any_bytes_are_pythons(params):
    encoding = random.Random(0).randbytes(params.solution_size)
    indices = ffi.new("uint32_t[]", 2**params.k + 1)
    for wrong in (b"", encoding[1:], encoding + b"\0"):
        assert not lib.equihash_solution_indices(c_params(params), wrong, len(wrong), indices)
    assert not any(indices)
    assert lib.equihash_solution_indices(c_params(params), encoding, len(encoding), indices)
    assert list(indices) == [*Solution(encoding, params).indices, 0]


def test_each_verdict_has_pythons_name():
    codes = {name: getattr(lib, f"EQUIHASH_{name.upper()}") for name in ("valid", *Reason)}
    for name, code in (codes | {"unknown": len(codes)}).items():
        assert ffi.string(lib.equihash_verdict_name(code)).decode() == name


def test_the_version_is_the_packages():
    assert ffi.string(lib.equihash_version()).decode() == equihash.__version__
