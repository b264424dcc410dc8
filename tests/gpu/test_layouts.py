"""Geometry and its choice, which need no device."""

import pytest

from equihash import Device, DeviceMemoryError, InputError, Params
from equihash.device import Limits
from equihash.gpu.geometry import growth, plan
from equihash.gpu.layouts import LAYOUTS, candidates, in_flight

GIB = 1 << 30
SETS = [Params(), Params(48, 5), Params(96, 5), Params(144, 5), Params(192, 7), Params(210, 9)]


def card(driver="Some driver", group=256, local=32 << 10, memory=16 * GIB):
    return Device("opencl:0", "Card", "gpu", driver, 32, Limits(group, local, memory // 4, memory))


NVIDIA = card("NVIDIA CUDA 580", group=1024, local=48 << 10, memory=80 * GIB)


@pytest.mark.parametrize(
    ("device", "params", "names"),
    [
        (NVIDIA, Params(), ["wide", "sorted", "portable", "compact"]),
        (NVIDIA, Params(144, 5), ["padded", "portable", "compact"]),
        (card(group=1024, local=48 << 10), Params(), ["sorted", "portable", "compact"]),
        (card(), Params(), ["portable", "compact"]),
        (card(memory=4 * GIB), Params(144, 5), ["compact"]),
        (card(group=128), Params(), ["compact"]),
    ],
)
def test_the_choice_follows_the_limits(device, params, names):
    assert [geometry.layout.name for geometry in candidates(params, device)] == names


@pytest.mark.parametrize("params", SETS, ids=str)
def test_the_portable_layout_fits_any_gpu(params):
    geometry = plan(params, LAYOUTS["portable"])
    assert geometry.local_bytes <= 32 << 10
    assert max(geometry.layout.group_size, geometry.hash_group_size) <= 256


def test_a_zcash_nonce_takes_at_most_600_mib_and_fits_a_small_card():
    assert all(geometry.device_bytes <= 600 << 20 for geometry in candidates(Params(), NVIDIA))
    small = card(memory=2 * GIB)
    assert in_flight(candidates(Params(), small)[0], small) == 3


@pytest.mark.parametrize(
    ("device", "params", "cause"),
    [
        (card(memory=2 * GIB), Params(144, 5), r"[\d,]+ bytes of memory.* 2,147,483,648"),
        (card(local=16 << 10), Params(), r"[\d,]+ bytes of local memory.* 16,384"),
        (card(group=64), Params(), "128 work-items.* 64"),
    ],
)
def test_a_refusal_quotes_the_numbers(device, params, cause):
    with pytest.raises(DeviceMemoryError, match=f"Card.* cannot hold .*needs {cause}"):
        candidates(params, device)


def test_an_unknown_layout_lists_the_known():
    with pytest.raises(InputError, match="portable"):
        candidates(Params(), card(), "huge")


def test_capacities_cover_the_largest_tables_seen():
    largest_of_958_nonces = {1: 1.002, 4: 1.02, 5: 1.045, 6: 1.09, 7: 1.19, 8: 1.42}
    assert all(growth(Params(), n) >= seen for n, seen in largest_of_958_nonces.items())


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("params", SETS, ids=str)
def test_a_slot_holds_its_bits_and_a_reference_to_any_two_parents(params, layout):
    for step in plan(params, layout).rounds:
        source, target = step.source, step.target
        assert 1 << target.reference_bits >= source.rows * source.slots**2
        assert target.rest_bits + target.reference_bits <= 64 * target.words
