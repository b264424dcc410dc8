"""A fault in any step of any kernel is caught before the first result."""

import dataclasses

import pytest

from equihash import DeviceError, Params, Solver
from equihash.chain.chain import users_by_params
from equihash.header import ZCASH_GENESIS
from equihash.params import valid_sets
from equihash.solving.backend import Found
from equihash.solving.gpu import layouts, planner, programs, self_test
from equihash.solving.gpu.known_answers import KNOWN_ANSWERS

from ...support import SMALL, slow
from . import miniature, oracle

RESET, HASH, RECOVER = 0, 1, -1  # places among the kernels; round r is at r + 1

# The step, the kernel, its right text, the wrong text, and the stage that the error names.
FAULTS = [
    ("reset: counters", RESET, "counters[i] = 0", "counters[i] &= i % 4096 == 0", "BLAKE2b"),
    ("reset: report", RESET, "i < REPORT_ENCODINGS", "i < REPORT_DROPPED", "recovery"),
    ("hash: compress", HASH, "v[c], 24)", "v[c], 25)", "BLAKE2b"),
    ("hash: cut", HASH, "low + 32 * i, 32) :", "low + 32 * i, 32) >> (i == 0) :", "round"),
    ("hash: claim", HASH, "index < STRING_COUNT", "index + 1 < STRING_COUNT", "BLAKE2b"),
    ("hash: stage", HASH, "[piece][entry][w]", "[piece][entry ^ (piece == 0)][w]", "round"),
    ("hash: index", HASH, "piece, index <<", "piece, (index ^ 1) <<", "recovery"),
    ("collide: load", 2, "words[1] = four.y", "words[1] = four.x", "round"),
    (
        "collide: rests",
        3,
        "item][w] = batch[turn].words[w]",
        "item][w] = batch[turn].words[w] >> !w",
        "round",
    ),
    ("collide: save", 3, "first + base, reference)", "first + base, reference ^ 1)", "recovery"),
    ("collide: save high", 3, "(u8)(reference >> 8 * byte)", "0", "recovery"),
    ("collide: clear", 8, "= work->sorted_count = 0", "= 1, work->sorted_count = 0", "round 7"),
    ("collide: chain", 4, "key_in(fronts[turn]),", "(key_in(fronts[turn]) | 1),", "round 3"),
    ("collide: tag", 5, "<< KEY_BITS & ~NO", "<< KEY_BITS >> 1 & ~NO", "round 4"),
    ("collide: walk", 5, "other = work->links[other] & NO_ENTRY", "other = NO_ENTRY", "round 4"),
    ("collide: cancel", 9, "return difference == 0", "return false", "round 8"),
    ("collide: rank", 6, "i < pair_count && is_kept", "i + 1 < pair_count && is_kept", "round 5"),
    ("collide: reserve", 6, "row, lengths[turn]);", "row, lengths[turn] - (row == 7));", "round 5"),
    (
        "collide: place",
        7,
        "out_place(claims[turn].row,",
        "out_place(claims[turn].row & ~1,",
        "round",
    ),
    ("collide: write", 2, "piece * PIECE_WORDS + w);", "piece + w);", "round"),
    (
        "collide: reference",
        8,
        "2 * IN_SLOT_BITS | slots;",
        "2 * IN_SLOT_BITS | slots | 1;",
        "recovery",
    ),
    (
        "collide: last round",
        10,
        "if (tag != 0) return false",
        "if (tag != 1) return false",
        "round 9",
    ),
    (
        "recover: reference",
        RECOVER,
        "(position + 1) * table->words - 2",
        "position * table->words",
        "recovery",
    ),
    ("recover: descend", RECOVER, "reference >> i % 2 * slot_bits", "reference", "recovery"),
    (
        "recover: repeats",
        RECOVER,
        "if (held == value) return false",
        "if (held == value) break",
        "recovery",
    ),
    ("recover: least", RECOVER, "= min(left, right)", "= left", "recovery"),
    ("recover: order", RECOVER, "> least[2", "< least[2", "recovery"),
    ("recover: encode", RECOVER, "position + 1);", "position);", "recovery"),
    ("recover: candidates", RECOVER, "candidate < count", "candidate < count / 8", "recovery"),
]


@pytest.fixture
def plant_in(monkeypatch):
    """Spoils one of the kernels, so that the others need not be compiled again."""

    def replace(place, right, wrong):
        def spoiled(*arguments):
            kernels = real(*arguments)
            assert right in kernels[place].source
            source = kernels[place].source.replace(right, wrong)
            kernels[place] = dataclasses.replace(kernels[place], source=source)
            return kernels

        real = programs.solver_kernels
        monkeypatch.setattr(programs, "solver_kernels", spoiled)

    return replace


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "right", "wrong", "stage"), [f[1:] for f in FAULTS], ids=[f[0] for f in FAULTS]
)
def test_a_fault_at_full_size_is_caught(accelerator, plant_in, place, right, wrong, stage):
    plant_in(place, right, wrong)
    with pytest.raises(DeviceError, match=f"{accelerator.id} .* self-test at {stage}"):
        Solver(device=accelerator.id, layout="sorted+lean")


# The steps that `sorted` does not take: shared rows, short pieces and lists of pairs.
SHARED_FAULTS = [
    ("part: keys", 3, "least_front(part * KEYS)", "least_front(part * (KEYS - 1))", "round 2"),
    ("part: batches", 3, "number < BATCHES", "number < BATCHES - 2", "round 2"),
    ("part: end of row", 3, "count, item) ? front", "count, item + 1) ? front", "round 2"),
    (
        "part: count",
        3,
        "kept += fronts[turn] < limit",
        "kept += fronts[turn] < limit / 2",
        "round 2",
    ),
    ("part: rests", 3, "[entry][w] = words[w]", "[entry][w] = batch[0].words[w]", "round"),
    ("part: slot", 3, "| (base + item) << shift", "| entry << shift", "recovery"),
    ("part: save", 3, "number % PARTS == part", "number == part + 1", "recovery"),
    ("pieces: load one word", 3, "words[0] = *piece;", "words[0] = *piece | 1;", "round"),
    ("pieces: store one word", 2, "*piece = words[0];", "*piece = words[0] | 1;", "round"),
    ("pieces: load two words", 6, "words[0] = two.x", "words[0] = two.y", "round 5"),
    ("pieces: reference", 3, "| low_half(top)", "| high_half(top)", "r"),
    ("list: write", 2, "list[i] = slots;", "list[i] = slots ^ 1;", "recovery"),
    ("list: position", 2, "(row * PARTS + part) * PAIRS", "row * PARTS * PAIRS", "recovery"),
    ("list: read", RECOVER, "[position_of(listed)]", "[position_of(listed) & ~1]", "recovery"),
]


@pytest.fixture
def shared_solver(accelerator, monkeypatch):
    """Opens a solver whose local memory is so small that even (96,5)'s rows are shared."""
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", "128,16")
    return lambda: Solver(Params(96, 5), device=accelerator.id, layout="shared+lean")


@pytest.mark.slow
def test_shared_rows_pass_the_self_test_without_a_fault(shared_solver):
    with shared_solver() as solver:
        assert len(solver.solve(ZCASH_GENESIS.replace(nonce=17).data)) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "right", "wrong", "stage"),
    [f[1:] for f in SHARED_FAULTS],
    ids=[f[0] for f in SHARED_FAULTS],
)
def test_a_fault_in_shared_rows_is_caught(shared_solver, plant_in, place, right, wrong, stage):
    plant_in(place, right, wrong)
    with pytest.raises(DeviceError, match=f"self-test at {stage}"):
        shared_solver()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "right", "wrong"),
    [
        (HASH, "SPARED_BITS | spared)", "SPARED_BITS | spared >> 1)"),
        (RECOVER, "^ (SPARED_MASK & (left", "| (SPARED_MASK & (left"),
    ],
    ids=["hash", "recover"],
)
def test_a_fault_in_spared_bits_is_caught(accelerator, plant_in, place, right, wrong):
    plant_in(place, right, wrong)
    with pytest.raises(AssertionError, match="wrong solutions"):
        miniature.check(accelerator, miniature.miniature(miniature.DEFAULTS["shared+lean"]), 2)
    with pytest.raises(DeviceError, match="self-test at recovery"):
        Solver(device=accelerator.id, layout="wide+lean")


@pytest.mark.slow
def test_the_check_command_runs_the_full_size_kernels(accelerator, plant_in, cli):
    plant_in(2, "piece * PIECE_WORDS + w);", "piece + w);")  # harmless where a slot has one piece
    outcome = cli("devices", "--check")
    assert (outcome.status, f"{accelerator.id}: FAILED" in outcome.out) == (3, True)


@pytest.mark.parametrize(
    ("params", "place", "right", "wrong", "stage"),
    [
        (SMALL, HASH, "v[c], 24)", "v[c], 25)", "BLAKE2b"),
        (SMALL, 2, "position++;", "position += LAST_ROUND;", "round 1"),
        (SMALL, RECOVER, "> least[2", "< least[2", "recovery"),
        # These parameters have no known answer.
        slow(Params(104, 7), RESET, "counters[i] = 0", "counters[i] &= i == 0", "BLAKE2b"),
        slow(
            Params(104, 7),
            3,
            "other = work->links[other] & NO_ENTRY",
            "other = NO_ENTRY",
            "round 2",
        ),
    ],
)
def test_a_fault_names_the_device_and_the_stage(
    quick_gpu, plant_in, params, place, right, wrong, stage
):
    plant_in(place, right, wrong)
    with pytest.raises(DeviceError, match=f"{quick_gpu.id} .* self-test at {stage}:"):
        Solver(params, device=quick_gpu.id, layout="portable")


def test_every_listed_chain_has_a_known_answer():
    used = {(params.n, params.k) for params in users_by_params()}
    assert used == set(KNOWN_ANSWERS)


@pytest.mark.parametrize("n_k", [(48, 5), slow((96, 5)), slow((200, 9))])
def test_known_answers_are_the_oracles(n_k):
    known = KNOWN_ANSWERS[n_k]
    assert oracle.known_answer(Params(*n_k), known.nonce) == known


def test_a_few_dropped_entries_are_no_fault_but_many_are():
    known = KNOWN_ANSWERS[96, 5]._replace(fingerprint=self_test.fingerprint([]))
    sizes = [known.sizes[0], *((low - 2, high) for low, high in known.sizes[1:])]
    stages = [self_test.against_known(known, sizes, Found([], drops)) for drops in (0, 1, 1000)]
    assert stages == ["round 1", None, "round 1"]


@pytest.mark.slow
def test_chance_explains_the_true_tables_of_every_small_set():
    data = ZCASH_GENESIS.replace(nonce=0).data
    for params in (Params(n, k) for n, k in valid_sets() if n // (k + 1) <= 16):
        sizes = list(oracle.table_sizes(data, params, most=4 * params.string_count))
        sizes += [(0, 0)] * (params.k + 1 - len(sizes))
        plan = planner.derive_geometry(params, layouts.LAYOUTS["portable"])
        assert self_test.against_chance(plan, sizes, Found([], 0)) is None, params
