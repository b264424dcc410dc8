"""Small geometries that take every step of the full-size ones, for quick tests and race checks."""

from dataclasses import replace

from equihash import Params
from equihash.solving.gpu import planner
from equihash.solving.gpu.geometry import Geometry, words_for
from equihash.solving.gpu.layouts import candidates
from equihash.solving.gpu.pipeline import GpuRunner, Pipeline
from equihash.solving.gpu.runtime import open_runtime
from equihash.solving.limits import AMPERE, TURING

from ...support import card, expected, random_inputs
from .oracle import table_sizes

SPARED_BITS = 3


def default(params, group, kib, mib=None, name=None, unit=None):
    device = card(group=group, local=kib << 10, memory=80 << 30)
    device = replace(device, limits=replace(device.limits, multiprocessor=unit))
    return candidates(params, device, name, mib and mib << 20)[0]


DEFAULTS = {
    "longest": default(Params(192, 7), 1024, 227),
    "shared": default(Params(192, 7), 1024, 99),
    "shared+lean": default(Params(144, 5), 256, 48, 2000, "shared"),
    "scattered+lean": default(Params(192, 7), 1024, 64, 2600, unit=TURING),
    "wide+lean": default(Params(), 1024, 99, 256, unit=AMPERE),
}
# Between them these take every step of every default, which test_layouts.py checks. Where compiling
# or running is slow, only these are tried.
COVERING = ["shared+lean", "scattered+lean", "wide+lean"]


def steps(geometry):
    """The branches that the kernels' constants switch on, and the sizes of their pieces."""

    def piece(table):
        return min(table.words & -table.words, 4)

    taken = {("spare", geometry.spared_bits > 0), ("hash", piece(geometry.tables[0]))}
    for number, step in enumerate(geometry.rounds):
        source, target, is_shared = step.source, step.target, step.parts > 1
        taken |= {
            ("load", is_shared, piece(source)),
            ("write", is_shared, target.is_sorted, target.is_listed),
            ("store", piece(target), target.words > piece(target)),
            ("save", is_shared, number < len(geometry.overwritten)),
            ("send", target.is_sorted, target.words > piece(target)),
            ("ahead", step.group_rows > 1, target.is_sorted),
            ("last", is_shared, target is geometry.tables[-1]),
        }
    return taken


def miniature(real):
    """`real` with 8,192 strings, and its own slots' sizes. Of nine rounds it has seven."""
    return shrunk(real, [*real.rounds[:1], *real.rounds[1:][-6:]], digit_bits=12, row_bits=4)


def tiny(real):
    """`real` with 512 strings and five rounds, for an interpreter."""
    kept = real.rounds if real.params.k == 5 else [real.rounds[i] for i in (0, 2, 3, -2, -1)]
    return shrunk(real, kept, digit_bits=8, row_bits=1)


def shrunk(real, kept, digit_bits, row_bits):
    params = Params(digit_bits * (len(kept) + 1), len(kept))
    spared = min(real.spared_bits, SPARED_BITS)

    def table(number, like):
        shape = planner.table(params, number, row_bits, spared)
        return replace(shape, words=like.words, is_sorted=like.is_sorted, is_listed=like.is_listed)

    rounds = []
    source = replace(table(0, real.tables[0]), reference_bits=params.index_bits + spared)
    for number, like in enumerate(kept):
        target = table(number + 1, like.target)
        step = planner.round_from(params, number, source, target, min(like.parts, 3), 128)
        bits = planner.reference_bits(step, is_listed=target.is_listed)
        source = replace(target, reference_bits=bits)
        assert words_for(source.rest_bits + bits) <= source.words
        group_rows = min(like.group_rows, 4, step.source.rows)
        rounds.append(replace(step, target=source, group_rows=group_rows))
    return Geometry(params, real.layout, tuple(rounds), spared)


def runner_of(device, geometry):
    return GpuRunner(Pipeline(open_runtime(device), geometry))


def check(device, geometry, inputs=3):
    """Solves that many inputs that have solutions, and compares them and each table's size."""
    params, runner = geometry.params, runner_of(device, geometry)
    solvable = (data for data in random_inputs(30) if expected(data, params))
    for data in [next(solvable) for _ in range(inputs)]:
        found = runner.solve(data, params)
        assert sorted(found.encodings) == list(map(bytes, expected(data, params))), (
            "wrong solutions"
        )
        assert found.dropped == 0
        # Spared bits let more candidates into the last table, and fewer pairs into the one before.
        assert runner.table_sizes()[:-2] == list(table_sizes(data, params))[:-2]
