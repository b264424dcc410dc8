"""Geometry and its choice, which need no device."""

import itertools
from dataclasses import replace

import pytest

from equihash import DeviceMemoryError, InputError, Params
from equihash.solving.gpu.capacity import growth
from equihash.solving.gpu.layouts import LAYOUTS, budget, candidates, fitted, in_flight, named
from equihash.solving.gpu.planner import derive_geometry
from equihash.solving.gpu.programs import hash_kernel
from equihash.solving.limits import AMPERE, HOPPER, TURING

from ...support import card
from .miniature import COVERING, DEFAULTS, miniature, steps, tiny

MIB, GIB = 1 << 20, 1 << 30
BITCOIN_GOLD, YCASH = Params(144, 5), Params(192, 7)
SETS = [Params(), Params(48, 5), Params(96, 5), BITCOIN_GOLD, YCASH, Params(210, 9)]

H100 = card(group=1024, local=227 << 10, memory=80 * GIB, buffer=80 * GIB)
H100_OPENCL = card(group=1024, local=48 << 10, memory=80 * GIB, unreported=227 << 10)
# Work-items, KiB of local memory, and MiB as the driver reports them. One buffer is a quarter.
REAL_CARDS = {
    "GTX 1050": (1024, 48, 1997),
    "GTX 1060 3GB": (1024, 48, 3011),
    "RX 570 4GB": (256, 64, 4080),
    "GTX 1650": (1024, 64, 3902),
    "GTX 1660 Super": (1024, 64, 5936),
    "M1, 8 GB": (1024, 32, 5461),
    "RX 6600": (256, 64, 8176),
    "Arc A750": (512, 64, 7721),
    "RTX 3060": (1024, 99, 12044),
    "RX 6800": (256, 64, 16368),
    "RTX 4090": (1024, 99, 24210),
}


def first(params, device, **options):
    return candidates(params, device, **options)[0]


@pytest.mark.parametrize(
    ("device", "params", "name"),
    [
        (H100, Params(), "wide"),
        (H100_OPENCL, Params(), "wide"),
        (H100, BITCOIN_GOLD, "longest"),
        (H100_OPENCL, YCASH, "longest"),
        # Without a known answer, nothing shows that undocumented memory works.
        (H100_OPENCL, Params(168, 6), "auto"),
        (card(group=1024, local=163 << 10, memory=40 * GIB), BITCOIN_GOLD, "auto"),
        (card(), Params(), "wide"),
        (card(memory=2 * GIB - 64 * MIB), Params(), "wide+lean"),
        (card(local=48 << 10), Params(96, 5), "sorted"),
        (replace(card(), kind="cpu"), Params(), "portable"),
        (card(local=64 << 10, memory=4 * GIB), BITCOIN_GOLD, "auto"),
        (card(local=64 << 10, memory=3 * GIB), BITCOIN_GOLD, "auto+lean"),
        # Its tables have too many rows to sort.
        (card(group=1024, local=99 << 10, memory=48 * GIB), Params(208, 7), "padded"),
        (card(group=128), Params(96, 5), "compact"),
    ],
)
def test_the_choice_follows_the_limits(device, params, name):
    assert first(params, device).layout.name == name


@pytest.mark.parametrize(("group", "kib", "mib"), REAL_CARDS.values(), ids=REAL_CARDS)
@pytest.mark.parametrize(
    ("params", "least_mib"), [(Params(), 0), (BITCOIN_GOLD, 1997), (YCASH, 3000)]
)
def test_real_cards_get_what_fits_them_and_leaves_a_margin(params, least_mib, group, kib, mib):
    device = card(group=group, local=kib << 10, memory=mib * MIB)
    if mib < least_mib:
        with pytest.raises(DeviceMemoryError, match=r"it needs [\d,]+ bytes of memory"):
            candidates(params, device)
    else:
        for geometry in candidates(params, device):
            used = in_flight(geometry, budget(device)) * geometry.device_bytes
            assert 0 < used <= min(0.851 * mib, mib - 384) * MIB
            assert geometry.placement.size <= mib * MIB // 4
            assert geometry.local_bytes <= kib << 10
            assert geometry.layout.group_size <= group


@pytest.mark.parametrize("device", [H100, card(local=48 << 10)], ids=["H100", "small groups"])
@pytest.mark.parametrize(("params", "mib"), [(Params(), 256), (BITCOIN_GOLD, 2000), (YCASH, 2600)])
def test_a_cap_holds_all_nonces_in_flight(device, params, mib):
    memory = budget(device, cap=mib * MIB)
    for geometry in candidates(params, device, memory=memory):
        assert 0 < in_flight(geometry, memory) * geometry.device_bytes <= mib * MIB


@pytest.mark.parametrize(("group", "kib", "mib"), REAL_CARDS.values(), ids=REAL_CARDS)
@pytest.mark.parametrize("params", [BITCOIN_GOLD, YCASH], ids=str)
def test_real_cards_go_lean_only_when_they_must(params, group, kib, mib):
    device = card(group=group, local=kib << 10, memory=max(mib, 3000) * MIB)
    chosen, *others = candidates(params, device)
    same_kind = [other for other in others if other.layout.name.startswith("auto")]
    assert chosen.layout.lean == all(each.layout.lean for each in [chosen, *same_kind])


def nvidia(unit, bytes_per_cycle):
    device = card(group=1024, local=unit.room(1), memory=12 * GIB)
    limits = replace(device.limits, multiprocessor=unit, bytes_per_cycle=bytes_per_cycle)
    return replace(device, limits=limits)


@pytest.mark.parametrize("params", [BITCOIN_GOLD, YCASH], ids=str)
@pytest.mark.parametrize(
    ("device", "like"),
    [
        (nvidia(AMPERE, 3.1), "shared"),  # an RTX 4090, which its bandwidth binds
        (nvidia(TURING, 3.1), "shared"),
        (nvidia(TURING, 7.7), "scattered"),  # an RTX 2070, which its multiprocessors bind
        (nvidia(AMPERE, 0), "shared"),  # OpenCL tells no bandwidth
        (nvidia(TURING, 0), "scattered"),
    ],
)
def test_the_form_follows_the_cards_balance(params, device, like):
    assert first(params, device).rounds[:-1] == first(params, device, name=like).rounds[:-1]


@pytest.mark.parametrize(
    ("unit", "name", "rows"),
    [(AMPERE, "wide", 4), (HOPPER, "wide", 1), (TURING, "scattered", 8), (AMPERE, "shared", 1)],
)
def test_groups_load_whole_rows_ahead_if_their_items_have_the_registers(unit, name, rows):
    params = Params() if name == "wide" else BITCOIN_GOLD
    assert first(params, nvidia(unit, 0), name=name).rounds[1].group_rows == rows


def test_a_card_of_32_kib_spares_bits_and_keeps_lists():
    geometry = first(Params(), card(group=1024))
    assert (geometry.spared_bits, any(table.is_listed for table in geometry.tables)) == (7, True)


def test_the_bytes_of_a_nonce_are_its_slots_its_lists_and_its_saved_references():
    device = card(group=1024, local=99 << 10)
    for name, saved in (("shared", 0), ("shared+lean", 4 + 4 + 6)):
        geometry = first(BITCOIN_GOLD, device, name=name)
        assert [table.slot_bytes for table in geometry.tables[:-1]] == [20, 16, 16, 12, 8]
        moved = geometry.bytes_moved - geometry.traffic["reset"]
        assert moved == 2**25 * (2 * 72 + 2 * 4 + saved)


@pytest.mark.parametrize(
    ("name", "group", "kib"),
    [("longest", 1024, 227), ("medium", 512, 74), ("padded", 256, 40)],
)
@pytest.mark.parametrize("suffix", ["", "+lean", "+packed", "+lean+packed"])
def test_a_named_layout_fits_these_limits(name, group, kib, suffix):
    device = card(group=group, local=kib << 10, memory=80 * GIB)
    for params in (*SETS, Params(208, 7)):
        assert first(params, device, name=name + suffix).layout.name.partition("+")[0] == name


def test_rows_are_no_longer_than_an_items_registers_can_load():
    """Table 1 would fit local memory in 4,096 rows, but its strings have five words."""
    assert [table.rows for table in first(YCASH, H100).tables[:3]] == [8192, 8192, 4096]


def test_padding_fills_a_sector_where_the_cache_cannot_merge_slots():
    last_tables = [first(p, card(), name="portable").tables[-2] for p in (Params(), BITCOIN_GOLD)]
    assert [(table.rows, table.slot_bytes) for table in last_tables] == [(4096, 8), (65536, 32)]


def test_the_miniatures_take_every_step_of_every_default():
    def taken(shrink):
        return set().union(*(steps(shrink(DEFAULTS[name])) for name in COVERING))

    tested = taken(miniature) & taken(tiny)
    devices = [nvidia(unit, balance) for unit in (AMPERE, TURING) for balance in (3.1, 7.7)] + [
        card(group=group, local=kib << 10, memory=max(mib, 3000) * MIB)
        for group, kib, mib in [*REAL_CARDS.values(), (1024, 227, 80_000)]
    ]
    for device, params in itertools.product(devices, [Params(), *SETS[3:]]):
        assert steps(first(params, device)) - tested == set(), (params, device.limits)


def test_the_budget_is_the_least_of_the_margin_what_is_free_and_the_cap():
    device = card(memory=8000 * MIB)
    assert budget(device) == budget(device, free=7900 * MIB, cap=GIB << 9) == 6800 * MIB
    assert budget(device, free=3000 * MIB) == 2744 * MIB
    assert budget(device, free=3000 * MIB, cap=5) == 5


def test_large_parameters_keep_one_nonce_in_flight():
    assert {geometry.layout.in_flight for geometry in candidates(YCASH, H100)} == {1}


def test_a_named_layout_is_made_lean_only_if_it_must_be():
    names = [
        first(YCASH, H100, name="padded", memory=int(m * GIB)).layout.name for m in (9, 3, 2.2)
    ]
    assert names == ["padded", "padded+lean", "padded+lean+packed"]


@pytest.mark.parametrize("params", SETS, ids=str)
def test_the_portable_layout_fits_any_gpu(params):
    geometry = derive_geometry(params, LAYOUTS["portable"])
    assert geometry.local_bytes <= 32 << 10
    assert max(geometry.layout.group_size, geometry.hash_group_size) <= 256


@pytest.mark.parametrize(
    ("device", "params", "cause"),
    [
        (card(memory=2 * GIB), YCASH, r"[\d,]+ bytes of memory.* 2,147,483,648"),
        (card(buffer=300 * MIB), BITCOIN_GOLD, r"[\d,]+ bytes in one buffer.* 314,572,800"),
        (card(local=16 << 10), Params(), r"[\d,]+ bytes of local memory.* 16,384"),
        (card(group=64), Params(), "128 work-items.* 64"),
    ],
)
def test_a_refusal_quotes_the_numbers(device, params, cause):
    with pytest.raises(DeviceMemoryError, match=f"Card.* cannot hold .*needs {cause}"):
        candidates(params, device)


def test_a_refusal_names_the_layout_and_every_limit():
    with pytest.raises(DeviceMemoryError, match=r"layout sorted: .* of memory .* local memory"):
        candidates(YCASH, card(group=1024, local=64 << 10), "sorted", memory=MIB)


@pytest.mark.parametrize("device", [H100, card()])
@pytest.mark.parametrize("params", SETS, ids=str)
def test_a_refusal_says_the_least_that_would_do(device, params):
    with pytest.raises(DeviceMemoryError) as refusal:
        candidates(params, device, memory=1)
    least = int(str(refusal.value).partition("needs ")[2].split()[0].replace(",", ""))
    assert first(params, device, memory=least).device_bytes == least
    with pytest.raises(DeviceMemoryError):
        candidates(params, device, memory=least - 1)


def test_only_the_counters_of_few_unsorted_rows_are_spaced():
    for name, stride in (("shared", 32), ("scattered", 1)):
        geometry = first(BITCOIN_GOLD, nvidia(AMPERE, 0), name=name)
        assert geometry.counter_stride(geometry.tables[0]) == stride


def test_suffixes_change_the_counters_and_the_rotations():
    plain, varied = (first(Params(), card(), name=n) for n in ("wide", "wide+rotate64+unspaced"))
    assert varied.layout.name == "wide+unspaced+rotate64"
    assert varied.counter_words == sum(table.rows for table in plain.tables) < plain.counter_words
    assert "#define ROTATE_WHOLE 1" in hash_kernel(varied, 12).source


@pytest.mark.parametrize("name", ["huge", "wide+thin", "+lean"])
def test_an_unknown_layout_lists_the_known(name):
    with pytest.raises(InputError, match="portable"):
        candidates(Params(), card(), name)


def test_capacities_cover_the_largest_tables_seen():
    largest_of_958_nonces = {1: 1.002, 4: 1.02, 5: 1.045, 6: 1.09, 7: 1.19, 8: 1.42}
    assert all(growth(Params(), n) >= seen for n, seen in largest_of_958_nonces.items())


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("params", SETS, ids=str)
def test_a_slot_holds_its_bits_and_a_reference_to_any_two_parents(params, layout):
    for step in derive_geometry(params, layout).rounds:
        source, target = step.source, step.target
        pairs = step.parts * step.pairs if target.is_listed else source.slots**2
        assert 1 << target.reference_bits >= source.rows * pairs
        assert target.rest_bits + target.reference_bits <= 32 * target.words


@pytest.mark.parametrize("name", ["longest", "shared", "shared+lean", "compact+lean", "wide+lean"])
@pytest.mark.parametrize("params", [*SETS, Params(32, 3), Params(144, 11)], ids=str)
def test_nothing_overlaps_what_is_still_needed(params, name):
    geometry = fitted(params, card(buffer=600 * MIB).limits, named(name))
    placement, last = geometry.placement, params.k + 1  # recovery comes after round k
    parts = []  # the bytes that each takes, and the stages from its writing to its last reading
    for number, table in enumerate(geometry.tables):
        slots, start = geometry.bank_slots(table), placement.tables[number]
        until = number + 1 if number in placement.saved else last
        parts.append((range(start, start + slots * table.slot_bytes), range(number, until + 1)))
        if (start := placement.saved.get(number)) is not None:
            span = range(start, start + slots * table.reference_bytes)
            parts.append((span, range(number + 1, last + 1)))
    for number, start in placement.lists.items():
        step = geometry.rounds[number - 1]
        size = step.source.rows // geometry.banks * step.parts * step.pairs * 4
        parts.append((range(start, start + size), range(number, last + 1)))
    assert all(
        span.start % 128 == 0 <= span.start < span.stop <= placement.size for span, _ in parts
    )
    for one, other in itertools.combinations(parts, 2):
        assert any(a.stop <= b.start or b.stop <= a.start for a, b in zip(one, other, strict=True))
