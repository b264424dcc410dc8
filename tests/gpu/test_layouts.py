"""Geometry and its choice, which need no device."""

import itertools

import pytest

from equihash import DeviceMemoryError, InputError, Params
from equihash.gpu.geometry import growth, plan
from equihash.gpu.layouts import LAYOUTS, budget, candidates, fitted, in_flight, named

from ..support import card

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
        (H100_OPENCL, Params(168, 6), "padded"),
        (card(group=1024, local=163 << 10, memory=40 * GIB), BITCOIN_GOLD, "long"),
        (card(group=1024, local=48 << 10), Params(), "sorted"),
        (card(), Params(), "portable"),
        (card(memory=2 * GIB), Params(), "portable+lean"),
        (card(local=64 << 10, memory=6 * GIB), BITCOIN_GOLD, "padded+lean"),
        (card(local=64 << 10, memory=3 * GIB), BITCOIN_GOLD, "padded+lean+packed"),
        (card(group=128), Params(), "compact"),
    ],
)
def test_the_choice_follows_the_limits(device, params, name):
    assert first(params, device).layout.name == name


@pytest.mark.parametrize(("group", "kib", "mib"), REAL_CARDS.values(), ids=REAL_CARDS)
@pytest.mark.parametrize(
    ("params", "least_mib"), [(Params(), 0), (BITCOIN_GOLD, 3000), (YCASH, 3900)]
)
def test_real_cards_get_what_fits_them_and_leaves_a_margin(params, least_mib, group, kib, mib):
    device = card(group=group, local=kib << 10, memory=mib * MIB)
    if params != Params() and mib < 3000:
        with pytest.raises(DeviceMemoryError, match=r"it needs [\d,]+ bytes of memory"):
            candidates(params, device)
    elif mib >= least_mib:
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


def test_the_budget_is_the_least_of_the_margin_what_is_free_and_the_cap():
    device = card(memory=8000 * MIB)
    assert budget(device) == budget(device, free=7900 * MIB, cap=GIB << 9) == 6800 * MIB
    assert budget(device, free=3000 * MIB) == 2744 * MIB
    assert budget(device, free=3000 * MIB, cap=5) == 5


def test_large_parameters_keep_one_nonce_in_flight():
    assert {geometry.layout.in_flight for geometry in candidates(YCASH, H100)} == {1}


def test_a_named_layout_is_made_lean_only_if_it_must_be():
    names = [first(YCASH, H100, name="padded", memory=m * GIB).layout.name for m in (9, 4, 3)]
    assert names == ["padded", "padded+lean", "padded+lean+packed"]


@pytest.mark.parametrize("params", SETS, ids=str)
def test_the_portable_layout_fits_any_gpu(params):
    geometry = plan(params, LAYOUTS["portable"])
    assert geometry.local_bytes <= 32 << 10
    assert max(geometry.layout.group_size, geometry.hash_group_size) <= 256


@pytest.mark.parametrize(
    ("device", "params", "cause"),
    [
        (card(memory=2 * GIB), BITCOIN_GOLD, r"[\d,]+ bytes of memory.* 2,147,483,648"),
        (card(buffer=400 * MIB), BITCOIN_GOLD, r"[\d,]+ bytes in one buffer.* 419,430,400"),
        (card(local=16 << 10), Params(), r"[\d,]+ bytes of local memory.* 16,384"),
        (card(group=64), Params(), "128 work-items.* 64"),
    ],
)
def test_a_refusal_quotes_the_numbers(device, params, cause):
    with pytest.raises(DeviceMemoryError, match=f"Card.* cannot hold .*needs {cause}"):
        candidates(params, device)


@pytest.mark.parametrize("device", [H100, card()])
@pytest.mark.parametrize("params", SETS, ids=str)
def test_a_refusal_says_the_least_that_would_do(device, params):
    with pytest.raises(DeviceMemoryError) as refusal:
        candidates(params, device, memory=1)
    least = int(str(refusal.value).partition("needs ")[2].split()[0].replace(",", ""))
    assert first(params, device, memory=least).device_bytes == least
    with pytest.raises(DeviceMemoryError):
        candidates(params, device, memory=least - 1)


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
    for step in plan(params, layout).rounds:
        source, target = step.source, step.target
        pairs = step.pairs if target.list_bits else source.slots**2
        assert 1 << target.reference_bits >= source.rows * pairs
        assert target.rest_bits + target.reference_bits <= 64 * target.words


@pytest.mark.parametrize(
    "name", ["longest", "longest+lean", "padded+lean+packed", "compact+lean", "wide+lean"]
)
@pytest.mark.parametrize("params", [*SETS, Params(32, 3), Params(144, 11)], ids=str)
def test_nothing_overlaps_what_is_still_needed(params, name):
    geometry = fitted(params, card(buffer=600 * MIB), named(name))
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
        size = step.source.rows // geometry.banks * step.pairs * 4
        parts.append((range(start, start + size), range(number, last + 1)))
    assert all(
        span.start % 128 == 0 <= span.start < span.stop <= placement.size for span, _ in parts
    )
    for one, other in itertools.combinations(parts, 2):
        assert any(a.stop <= b.start or b.stop <= a.start for a, b in zip(one, other, strict=True))
