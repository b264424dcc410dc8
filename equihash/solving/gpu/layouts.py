"""The layouts, best first, and which of them a device can hold. docs/design.md compares them."""

from collections.abc import Iterator
from dataclasses import replace

from ...arguments import instance
from ...errors import DeviceMemoryError, InputError
from ...params import Params
from ..backend import mebibytes
from ..device import Device, Limits
from .geometry import MOST_BANKS, Form, Geometry, Layout
from .known_answers import KNOWN_ANSWERS
from .planner import derive_geometry

_LONG_ROWS = Form(8192, 1024, 227 << 10, sort_pairs=True)
_SHARED_ROWS = Form(16384, 1024, 99 << 10, sort_pairs=True, share_rows=True, padded=False)
_SHORT_ROWS = Form(1024, 512, 32 << 10, padded=False)


def _large(name: str, *forms: Form) -> Layout:
    return Layout(name, forms, spared_bits=7, list_pairs=True, in_flight=1)


LAYOUTS = {
    layout.name: layout
    for layout in (
        _large("auto", _SHARED_ROWS, _SHORT_ROWS),
        _large("longest", _LONG_ROWS),
        _large("shared", _SHARED_ROWS),
        _large("scattered", _SHORT_ROWS),
        _large("medium", replace(_SHARED_ROWS, group_size=512, local_bytes=48 << 10)),
        _large("padded", replace(_SHARED_ROWS, padded=True)),
        Layout(
            "wide",
            (replace(_LONG_ROWS, row_entries=4096, local_bytes=99 << 10),),
            spared_bits=7,
            list_pairs=True,
            digests_per_item=32,  # a few long-lived hash groups leave room for others' rounds
            in_flight=6,
        ),
        Layout("sorted", (Form(1024, sort_pairs=True),)),
        Layout("portable", (Form(512),)),
        Layout("compact", (Form(512, group_size=128, padded=False),)),
    )
}
LAST_RESORTS = ("portable", "compact")  # for a device that can run no other
SUFFIXES = ("lean", "packed", "unspaced", "rotate64")

# Memory left for the driver and the display: a share of the card's, and more on a small card.
_MARGIN_SHARE = 0.15
_LEAST_MARGIN = 384 << 20
# The margin if the driver reports free memory, which already excludes what the display uses.
_FREE_MARGIN = 256 << 20
# With more strings than this, one nonce fills a GPU, and its tables are far larger than a cache.
_LARGE_INDEX_BITS = 22
# With fewer strings than this, `wide` has too few groups to fill a GPU.
_WIDE_INDEX_BITS = 21
GROUP_SIZES = (128, 256, 384, 512, 768, 1024)  # the least is the hash kernel's
# With less local memory for each, a group's items would have too few entries to work on.
_LEAST_BYTES_FOR_AN_ITEM = 64
_SCATTERING_GROUPS = 4


def named(name: str) -> Layout:
    """A layout's name may be followed by suffixes, such as +lean."""
    base, *suffixes = instance(name, str, "layout").split("+")
    if base not in LAYOUTS or not set(suffixes) <= set(SUFFIXES):
        raise InputError(
            f"unknown layout {name!r}: choose from {', '.join(LAYOUTS)}, "
            f"with any of +{', +'.join(SUFFIXES)} after it"
        )
    return varied(LAYOUTS[base], *suffixes)


def varied(layout: Layout, *suffixes: str) -> Layout:
    base, *own = layout.name.split("+")
    wanted = {*own, *suffixes}
    if not any(form.padded for form in LAYOUTS[base].forms):
        wanted.discard("packed")
    return replace(
        layout,
        name="+".join([base, *filter(wanted.__contains__, SUFFIXES)]),
        forms=tuple(replace(f, padded=f.padded and "packed" not in wanted) for f in layout.forms),
        lean="lean" in wanted,
        unspaced="unspaced" in wanted,
        rotate64="rotate64" in wanted,
    )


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
    names = [*contenders(params, device), *LAST_RESORTS] if name is None else [name]
    layouts = dict.fromkeys(map(named, names))
    geometries = [
        geometry
        for layout in layouts
        for geometry in _variants(params, device, _with_usual_in_flight(layout, params, device))
        # If memory is short, lean tables with more nonces in flight are faster than full tables.
        if name or geometry.layout.lean or in_flight(geometry, memory) == geometry.layout.in_flight
    ]
    if fitting := [geometry for geometry in geometries if not shortfall(geometry, device, memory)]:
        return fitting
    runnable = [g for g in geometries if not shortfall(g, device, g.device_bytes)]
    nearest = min(runnable, key=lambda g: g.device_bytes) if runnable else geometries[-1]
    what = f"{params} in the layout {name}" if name else str(params)
    raise DeviceMemoryError(f"{device} cannot hold {what}: {shortfall(nearest, device, memory)}")


def contenders(params: Params, device: Device) -> list[str]:
    """The layouts that may be the fastest for these parameters on this device, the best first."""
    if params.index_bits <= _LARGE_INDEX_BITS:
        fills_gpu = device.kind == "gpu" and params.index_bits >= _WIDE_INDEX_BITS
        has_runs = params.string_count <= 2 * LAYOUTS["sorted"].forms[0].row_entries ** 2
        return [*(["wide"] if fills_gpu else ["sorted"] * has_runs), "portable"]
    limits = usable_limits(params, device)
    names = ["longest"] * (limits.local_bytes >= (_LONG_ROWS.local_bytes or 0))
    # Where there are too many rows to sort, slots are written one at a time, and need padding.
    can_sort = fitted(params, limits, LAYOUTS["shared"]).tables[1].is_sorted
    return names + (["auto", "shared", "scattered"] if can_sort else ["padded"])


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


def fitted(
    params: Params, limits: Limits, layout: Layout, group_size: int | None = None
) -> Geometry:
    """The layout's geometry within the limits, with the fewest banks that one buffer allows.

    `group_size` replaces the form's own, if every round takes the same form.
    """
    forms = tuple(_within(form, limits) for form in layout.forms)
    geometry = derive_geometry(params, replace(layout, forms=forms), limits)
    form, *others = geometry.layout.forms
    if group_size and not others:
        forms = (replace(form, group_size=group_size),)
        geometry = derive_geometry(params, replace(layout, forms=forms), limits)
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


def _within(form: Form, limits: Limits) -> Form:
    """A form that states its local memory makes do with less, in shorter rows or more parts."""
    if form.local_bytes is None:
        return form
    local_bytes = min(form.local_bytes, limits.local_bytes)
    items = min(limits.group_size, local_bytes // _LEAST_BYTES_FOR_AN_ITEM)
    if not form.sort_pairs:  # such groups wait for their atomics, so several must run at once
        items = min(items, limits.unit.items // _SCATTERING_GROUPS)
    size = max((size for size in GROUP_SIZES if size <= items), default=GROUP_SIZES[0])
    return replace(form, group_size=min(form.group_size, size), local_bytes=local_bytes)


def _with_usual_in_flight(layout: Layout, params: Params, device: Device) -> Layout:
    if params.index_bits > _LARGE_INDEX_BITS:
        return replace(layout, in_flight=1)
    return layout if device.kind == "gpu" else replace(layout, in_flight=2)


def _variants(params: Params, device: Device, layout: Layout) -> Iterator[Geometry]:
    """The layout, and then its variants that take less memory and more time. Each is then repeated
    within the reported limits, in case the driver refuses the unreported ones."""
    variants = dict.fromkeys((layout, varied(layout, "lean"), varied(layout, "lean", "packed")))
    each_limits = dict.fromkeys((usable_limits(params, device), device.limits))
    geometries = (fitted(params, limits, each) for limits in each_limits for each in variants)
    return iter(dict.fromkeys(geometries))
