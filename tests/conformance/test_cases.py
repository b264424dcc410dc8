"""The generated vectors are right, and catch faults planted in other verifiers."""

import ctypes
import json
from functools import cache

import pytest

from equihash import Params, Reason, reference
from equihash.conformance.generator import generate, planned
from equihash.conformance.trees import Tree
from equihash.solution import unpack
from equihash.system.native import c_params, ffi

from ..support import ROOT, packaged, params_of, run
from . import faulty

SHIPPED = ["cases_48_5", "cases_200_9", "cases_144_5", "cases_192_7"]


def made(params, seed, threads):
    return list(generate(params, seed, threads=threads).values())


@cache
def cases(name):
    return made(Params(72, 5), 7, threads=2) if name == "fresh" else packaged(name)


def inputs_of(record):
    return bytes.fromhex(record["input"]), bytes.fromhex(record["solution"])


@pytest.mark.parametrize("name", [*SHIPPED, "fresh"])
def test_each_case_breaks_what_it_says_and_in_one_place(name):
    for record in cases(name):
        (data, solution), params = inputs_of(record), params_of(record)
        broken = reference.broken_rules(data, solution, params)
        assert (broken, not broken) == (list(record.get("all_reasons", [])), record["valid"])
        if broken and broken != [Reason.WRONG_LENGTH] and "doubled" not in record["id"]:
            places = Tree(data, unpack(solution, params.index_bits), params).breaks
            assert len(places) == 1 + ("regrouped" in record["id"])
            assert (
                "level" not in record["catches"] or f"level {places[0].level}" in record["catches"]
            )


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_sets_have_every_case_that_can_be_found(name):
    params = params_of(cases(name)[0])
    names = {record["id"].partition("-case-")[2] for record in cases(name)}
    rare = {"repeat-between-pairs", "repeat-between-halves"} if params.index_bits > 24 else set()
    assert {spec.name for spec in planned(params)} - names == rare


def test_all_the_packaged_vectors_take_under_a_megabyte():
    assert sum(path.stat().st_size for path in (ROOT / "vectors").glob("*.jsonl")) < 10**6


def test_a_set_follows_from_its_seed_alone():
    again, other = (made(Params(48, 5), seed, threads=3) for seed in (0, 1))
    assert json.loads(json.dumps(again)) == cases("cases_48_5")
    assert not {record["input"] for record in again[8:]} & {record["input"] for record in other[8:]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cases_200_9", "fresh"])
def test_every_fault_planted_in_a_verifier_is_caught(name):
    def disagrees(replacements):
        scope = {"N": params.n, "K": params.k}
        exec(faulty.planted(faulty.SOURCE, replacements), scope)
        return any(
            scope["verify"](*inputs_of(record), record["personalization"].encode())
            != record["valid"]
            for record in cases(name)
        )

    params = params_of(cases(name)[0])
    faults = list(faulty.faults(params.k))
    assert len(set(map(str, faults))) >= 60
    assert not disagrees([])
    assert [fault for fault in faults if not disagrees(fault)] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cases_200_9", "fresh"])
def test_every_fault_planted_in_the_c_verifier_is_caught(tool, tmp_path, name):
    compiler = [tool("cc"), "-std=c11", "-fPIC", f"-I{ROOT / 'csrc'}"]
    run(*compiler, "-O1", "-c", ROOT / "csrc/params.c", ROOT / "csrc/blake2b.c", cwd=tmp_path)
    source = (ROOT / "csrc/verify.c").read_text()

    def disagrees(number, replacements):
        (tmp_path / "verify.c").write_text(faulty.planted(source, replacements))
        run(
            *compiler,
            "-shared",
            "verify.c",
            "params.o",
            "blake2b.o",
            "-o",
            f"{number}.so",
            cwd=tmp_path,
        )
        check, size = ctypes.CDLL(tmp_path / f"{number}.so").equihash_verify, ctypes.c_size_t
        scratch = ctypes.create_string_buffer(1 << 16)
        for record in cases(name):
            (data, solution), params = (
                inputs_of(record),
                bytes(ffi.buffer(c_params(params_of(record)))),
            )
            verdict = check(params, data, size(len(data)), solution, size(len(solution)), scratch)
            if (verdict == 0) != record["valid"]:
                return True
        return False

    faults = list(faulty.c_faults(cases(name)[0]["k"]))
    assert len(set(faults)) >= 40
    assert not disagrees("right", [])
    assert [fault for number, fault in enumerate(faults) if not disagrees(number, [fault])] == []
