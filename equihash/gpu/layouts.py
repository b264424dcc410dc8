"""The layouts, fastest first, and which of them a device can hold. docs/design.md compares them."""

from collections.abc import Iterator
from dataclasses import replace

from ..backend import mebibytes
from ..checks import instance
from ..device import Device
from ..errors import DeviceMemoryError, InputError
from ..params import Params
from .geometry import MOST_BANKS, Geometry, Layout, plan
from .known_answers import KNOWN_ANSWERS

LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout("longest", 4096, group_size=1024, sort_pairs=True, doubled_rest_bits=88),
        Layout("long", 4096, group_size=1024, sort_pairs=True, padded_words=(2, 3)),
        Layout(
            "wide",
            2048,
            group_size=1024,
            sort_pairs=True,
            doubled_rest_bits=64,
            spared_bits=7,
            digests_per_item=32,  # a few long-lived hash groups leave room for other nonces' rounds
            in_flight=6,
        ),
        Layout("sorted", 1024, sort_pairs=True),
        Layout("padded", 1024, padded_words=(2, 3)),
        Layout("medium", 2048, group_size=512, padded_words=(2, 3)),
        Layout("portable", 512),
        Layout("compact", 512, group_size=128, padded_words=()),
    )
}

# What is left to the driver and the screen: a share of the card, and on a small one more.
_MARGIN_SHARE = 0.15
_LEAST_MARGIN = 384 << 20
# Where the driver tells how much is free, the screen has already taken its part.
_FREE_MARGIN = 256 << 20
# With more strings than this, one nonce fills a GPU, and its tables are far larger than a cache.
_LARGE_INDEX_BITS = 22


def named(name: str) -> Layout:
    """A layout's name may be followed by +lean and +packed."""
    base, *changes = instance(name, str, "layout").split("+")
    if base not in LAYOUTS or not {"lean", "packed"}.issuperset(changes):
        raise InputError(
            f"unknown layout {name!r}: choose from {', '.join(LAYOUTS)}, "
            "with +lean or +packed after it for less memory"
        )
    return varied(LAYOUTS[base], lean="lean" in changes, packed="packed" in changes)


def varied(layout: Layout, *, lean: bool = False, packed: bool = False) -> Layout:
    base = LAYOUTS[layout.name.partition("+")[0]]
    lean, padded_words = lean or layout.lean, () if packed else layout.padded_words
    name = base.name + "+lean" * lean + "+packed" * (padded_words != base.padded_words)
    return replace(layout, name=name, lean=lean, padded_words=padded_words)


def budget(device: Device, free: int | None = None, cap: int | None = None) -> int:
    """The most bytes that the tables of all nonces in flight may take."""
    total = device.limits.device_bytes
    usable = total - max(int(_MARGIN_SHARE * total), min(_LEAST_MARGIN, total // 4))
    if free is not None:
        usable = min(usable, free - _FREE_MARGIN)
    return max(0, usable if cap is None else min(usable, cap))


def candidates(
    params: Params, device: Device, name: str | None = None, memory: int | None = None
) -> list[Geometry]:
    """The geometries worth trying, best first: of the layout named, or of any that pays.

    `memory` is the budget, by default that of an idle device.
    """
    memory = budget(device) if memory is None else memory
    layouts = paying(params, device) if name is None else [named(name)]
    geometries = [
        geometry
        for layout in layouts
        for geometry in _shrinking(params, device, with_usual_flights(layout, params, device))
        # Lean tables cost only a few percent, so the others are for a card with room to spare.
        if name or geometry.layout.lean or 2 * _all_flights_bytes(geometry) <= memory
    ]
    if fitting := [geometry for geometry in geometries if not shortfall(geometry, device, memory)]:
        return fitting
    runnable = [g for g in geometries if not shortfall(g, device, g.device_bytes)]
    nearest = min(runnable, key=lambda g: g.device_bytes) if runnable else geometries[-1]
    raise DeviceMemoryError(f"{device} cannot hold {params}: {shortfall(nearest, device, memory)}")


def paying(params: Params, device: Device) -> list[Layout]:
    """The layouts that may be the fastest for these parameters on this kind of device."""
    is_large = params.index_bits > _LARGE_INDEX_BITS

    def pays(layout: Layout) -> bool:
        rows = params.string_count // layout.row_entries
        if layout.sort_pairs and rows > 2 * layout.row_entries:
            return False  # few pairs of a group would share a run
        if layout.row_entries > 2048 or 2 in layout.padded_words:
            return device.kind == "gpu" and is_large  # the cache merges small tables' part-sectors
        # Large groups need enough rows to fill a GPU.
        return layout.group_size <= 256 or (device.kind == "gpu" and rows >= 1024)

    return [layout for layout in LAYOUTS.values() if pays(layout)]


def with_usual_flights(layout: Layout, params: Params, device: Device) -> Layout:
    if params.index_bits > _LARGE_INDEX_BITS:
        return replace(layout, in_flight=1)
    return layout if device.kind == "gpu" else replace(layout, in_flight=2)


def fitted(params: Params, device: Device, layout: Layout) -> Geometry:
    """With the fewest banks that the device's largest buffer allows."""
    geometry = plan(params, layout)
    while geometry.placement.size > device.limits.buffer_bytes and geometry.banks < MOST_BANKS:
        geometry = replace(geometry, banks=2 * geometry.banks)
    return geometry


def in_flight(geometry: Geometry, memory: int) -> int:
    return min(geometry.layout.in_flight, memory // geometry.device_bytes)


def shortfall(geometry: Geometry, device: Device, memory: int) -> str | None:
    """The first of the limits that `geometry` exceeds, in words."""
    limits, params = device.limits, geometry.params
    local_bytes = limits.local_bytes
    if (params.n, params.k) in KNOWN_ANSWERS:  # only these can show that such kernels work
        local_bytes = max(local_bytes, limits.unreported_local_bytes)
    if (size := geometry.device_bytes) > memory:
        needs = f"{size:,} bytes of memory ({mebibytes(size)} MiB)"
        return f"it needs {needs}, and may use {memory:,} of the device's {limits.device_bytes:,}"
    for needed, unit, limit in (
        (geometry.placement.size, "bytes in one buffer", limits.buffer_bytes),
        (geometry.local_bytes, "bytes of local memory", local_bytes),
        (geometry.layout.group_size, "work-items in a group", limits.group_size),
        # A slot's place, and a row beside a slot, are each kept in 32 bits.
        (geometry.place_bits, "bits to address a slot", 32),
    ):
        if needed > limit:
            return f"it needs {needed:,} {unit}, and the limit is {limit:,}"
    return None


def _shrinking(params: Params, device: Device, layout: Layout) -> Iterator[Geometry]:
    """The layout, and then its forms that take less memory and more time."""
    forms = (layout, varied(layout, lean=True), varied(layout, lean=True, packed=True))
    return (fitted(params, device, form) for form in dict.fromkeys(forms))


def _all_flights_bytes(geometry: Geometry) -> int:
    return geometry.layout.in_flight * geometry.device_bytes
