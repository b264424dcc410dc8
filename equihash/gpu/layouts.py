"""The layouts, best first, and which of them a device can hold. docs/design.md compares them."""

from collections.abc import Iterator
from dataclasses import replace

from .._checks import instance
from ..backend import mebibytes
from ..device import Device, Limits
from ..errors import DeviceMemoryError, InputError
from ..params import Params
from .geometry import MOST_BANKS, Geometry, Layout
from .known_answers import KNOWN_ANSWERS
from .planner import derive_geometry

_LONGEST = Layout(
    "longest", 8192, 1024, 227 << 10, sort_pairs=True, spared_bits=7, list_pairs=True, in_flight=1
)
_SHARED = replace(
    _LONGEST, name="shared", row_entries=16384, local_bytes=99 << 10, share_rows=True, padded=False
)
# For large parameters. A device gets the first that fits, and `tune` times the others.
_LARGE = (
    _LONGEST,
    _SHARED,
    replace(_SHARED, name="medium", group_size=512, local_bytes=48 << 10),
    replace(_SHARED, name="padded", padded=True),
)
_WIDE = replace(
    _LONGEST,
    name="wide",
    row_entries=4096,
    local_bytes=99 << 10,
    digests_per_item=32,  # a few long-lived hash groups leave room for other nonces' rounds
    in_flight=6,
)
_SORTED = Layout("sorted", 1024, sort_pairs=True)
_ANYWHERE = (Layout("portable", 512), Layout("compact", 512, group_size=128, padded=False))

LAYOUTS = {layout.name: layout for layout in (*_LARGE, _WIDE, _SORTED, *_ANYWHERE)}

# Memory left for the driver and the display: a share of the card's, and more on a small card.
_MARGIN_SHARE = 0.15
_LEAST_MARGIN = 384 << 20
# The margin if the driver reports free memory, which already excludes what the display uses.
_FREE_MARGIN = 256 << 20
# With more strings than this, one nonce fills a GPU, and its tables are far larger than a cache.
_LARGE_INDEX_BITS = 22
# With fewer strings than this, `wide` has too few groups to fill a GPU.
_WIDE_INDEX_BITS = 21
_LEAST_GROUP_SIZE = 128  # the hash kernel's group size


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
    lean, padded = lean or layout.lean, layout.padded and not packed
    name = base.name + "+lean" * lean + "+packed" * (padded != base.padded)
    return replace(layout, name=name, lean=lean, padded=padded)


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
    """The geometries worth trying, best first: of the layout named, or of any that is suitable.

    `memory` is the budget, by default that of an idle device.
    """
    memory = budget(device) if memory is None else memory
    layouts = suitable_layouts(params, device) if name is None else [named(name)]
    geometries = [
        geometry
        for layout in layouts
        for geometry in _forms(params, device, _with_usual_in_flight(layout, params, device))
        # If memory is short, lean tables with more nonces in flight are faster than full tables.
        if name or geometry.layout.lean or in_flight(geometry, memory) == geometry.layout.in_flight
    ]
    if fitting := [geometry for geometry in geometries if not shortfall(geometry, device, memory)]:
        return fitting
    runnable = [g for g in geometries if not shortfall(g, device, g.device_bytes)]
    nearest = min(runnable, key=lambda g: g.device_bytes) if runnable else geometries[-1]
    what = f"{params} in the layout {name}" if name else str(params)
    raise DeviceMemoryError(f"{device} cannot hold {what}: {shortfall(nearest, device, memory)}")


def suitable_layouts(params: Params, device: Device) -> list[Layout]:
    """The layouts that may be the fastest for these parameters on this kind of device."""
    if params.index_bits <= _LARGE_INDEX_BITS:
        fills_gpu = device.kind == "gpu" and params.index_bits >= _WIDE_INDEX_BITS
        has_runs = params.string_count <= 2 * _SORTED.row_entries**2
        return [*[_WIDE] * fills_gpu, *[_SORTED] * has_runs, *_ANYWHERE]
    limits = usable_limits(params, device)
    # Where there are too many rows to sort, slots are written one at a time, and need padding.
    large = (each for each in _LARGE if each.padded or _sorts(fitted(params, limits, each)))
    return [*large, *_ANYWHERE]


def usable_limits(params: Params, device: Device) -> Limits:
    """The device's limits, raised to the unreported ones if a known answer can test the result."""
    limits = device.limits
    if (params.n, params.k) not in KNOWN_ANSWERS:
        return limits
    return replace(
        limits,
        group_size=max(limits.group_size, limits.unreported_group_size),
        local_bytes=max(limits.local_bytes, limits.unreported_local_bytes),
    )


def is_within_reported_limits(geometry: Geometry, device: Device) -> bool:
    limits = device.limits
    return (
        geometry.local_bytes <= limits.local_bytes
        and geometry.layout.group_size <= limits.group_size
    )


def fitted(params: Params, limits: Limits, layout: Layout) -> Geometry:
    """The layout's geometry, with the fewest banks that the largest buffer allows. If a layout that
    shares rows exceeds the limits, it also gets smaller groups, and more of them for each row."""
    if layout.share_rows and layout.local_bytes:
        layout = replace(
            layout,
            group_size=min(layout.group_size, max(limits.group_size, _LEAST_GROUP_SIZE)),
            local_bytes=min(layout.local_bytes, limits.local_bytes),
        )
    geometry = derive_geometry(params, layout)
    while geometry.placement.size > limits.buffer_bytes and geometry.banks < MOST_BANKS:
        geometry = replace(geometry, banks=2 * geometry.banks)
    return geometry


def in_flight(geometry: Geometry, memory: int) -> int:
    return min(geometry.layout.in_flight, memory // geometry.device_bytes)


def shortfall(geometry: Geometry, device: Device, memory: int) -> str | None:
    """The limits that `geometry` exceeds, in words."""
    limits, exceeded = usable_limits(geometry.params, device), []
    if (size := geometry.device_bytes) > memory:
        exceeded.append(
            f"it needs {size:,} bytes of memory ({mebibytes(size)} MiB), and may use {memory:,} of "
            f"the device's {limits.device_bytes:,} bytes"
        )
    for needed, unit, limit in (
        (geometry.placement.size, "bytes in one buffer", limits.buffer_bytes),
        (geometry.local_bytes, "bytes of local memory", limits.local_bytes),
        (geometry.layout.group_size, "work-items in a group", limits.group_size),
        # A slot's position, and a row number packed with a slot number, must each fit 32 bits.
        (geometry.place_bits, "bits to address a slot", 32),
    ):
        if needed > limit:
            exceeded.append(f"it needs {needed:,} {unit}, and the limit is {limit:,}")
    return "; ".join(exceeded) or None


def _sorts(geometry: Geometry) -> bool:
    return geometry.tables[1].is_sorted


def _with_usual_in_flight(layout: Layout, params: Params, device: Device) -> Layout:
    if params.index_bits > _LARGE_INDEX_BITS:
        return replace(layout, in_flight=1)
    return layout if device.kind == "gpu" else replace(layout, in_flight=2)


def _forms(params: Params, device: Device, layout: Layout) -> Iterator[Geometry]:
    """The layout, and then its forms that take less memory and more time. Each is then repeated
    within the reported limits, in case the driver refuses the unreported ones."""
    forms = (layout, varied(layout, lean=True), varied(layout, lean=True, packed=True))
    each_limits = dict.fromkeys((usable_limits(params, device), device.limits))
    geometries = (fitted(params, limits, f) for limits in each_limits for f in dict.fromkeys(forms))
    return iter(dict.fromkeys(geometries))
