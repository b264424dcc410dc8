"""The layouts, fastest first, and which of them a device can hold. docs/design.md compares them."""

from ..device import Device
from ..errors import DeviceMemoryError, InputError
from ..params import Params
from .geometry import Geometry, Layout, plan

LAYOUTS = {
    layout.name: layout
    for layout in (
        # A few long-lived hash groups leave room beside them for other nonces' rounds.
        Layout(
            "wide",
            row_entries=2048,
            group_size=768,
            sort_pairs=True,
            digests_per_item=32,
            in_flight=6,
            beyond_limits=True,
        ),
        Layout("sorted", row_entries=1024, sort_pairs=True),
        Layout("padded", row_entries=1024, padded_words=(2, 3), in_flight=2),
        Layout("portable", row_entries=512),
        Layout("compact", row_entries=512, group_size=128, padded_words=()),
    )
}

# Leaves some memory to the driver and the screen.
_USABLE_SHARE = 0.85


def candidates(params: Params, device: Device, name: str | None = None) -> list[Geometry]:
    """The geometries worth trying on `device`, best first, or that of the layout named."""
    if name is not None and name not in LAYOUTS:
        raise InputError(f"unknown layout {name!r}: choose from {', '.join(LAYOUTS)}")
    if name is None:
        geometries = [plan(params, layout) for layout in LAYOUTS.values()]
        geometries = [geometry for geometry in geometries if _pays(geometry, device)]
    else:
        geometries = [plan(params, LAYOUTS[name])]
    fitting = [geometry for geometry in geometries if not shortfall(geometry, device)]
    if not fitting:
        reason = shortfall(geometries[-1], device)
        raise DeviceMemoryError(f"{device} cannot hold {params}: {reason}")
    return fitting


def in_flight(geometry: Geometry, device: Device) -> int:
    wanted = geometry.layout.in_flight if device.kind == "gpu" else 2
    fitting = int(_USABLE_SHARE * device.limits.device_bytes) // geometry.device_bytes
    return max(1, min(wanted, fitting))


def shortfall(geometry: Geometry, device: Device) -> str | None:
    """The first of the device's limits that `geometry` exceeds, in words."""
    limits, layout = device.limits, geometry.layout
    local_bytes = 0 if exceeds_local_memory_freely(geometry, device) else geometry.local_bytes
    for needed, unit, limit in (
        (geometry.device_bytes, "bytes of memory", limits.device_bytes),
        (max(table.size for table in geometry.tables), "bytes in one buffer", limits.buffer_bytes),
        (local_bytes, "bytes of local memory", limits.local_bytes),
        (layout.group_size, "work-items in a group", limits.group_size),
        # A slot's place, and a row beside a slot, are each kept in 32 bits.
        (geometry.place_bits, "bits to address a slot", 32),
    ):
        if needed > limit:
            return f"it needs {needed:,} {unit}, and the limit is {limit:,}"
    return None


def exceeds_local_memory_freely(geometry: Geometry, device: Device) -> bool:
    """NVIDIA's OpenCL reports 48 KiB, yet builds kernels that declare all that the card has.

    That is undocumented, so it is used only for the parameters whose answer the self-test knows.
    """
    return (
        geometry.layout.beyond_limits
        and device.driver.startswith("NVIDIA CUDA")
        and (geometry.params.n, geometry.params.k) == (200, 9)
    )


def _pays(geometry: Geometry, device: Device) -> bool:
    layout, rows = geometry.layout, geometry.tables[0].rows
    if layout.beyond_limits:
        return exceeds_local_memory_freely(geometry, device)
    if layout.sort_pairs:  # with more rows, few pairs of a group would share a run
        return rows <= 2 * layout.row_entries
    if 2 in layout.padded_words:  # smaller tables have their part-sectors merged in the cache
        return device.kind == "gpu" and geometry.params.index_bits > 22
    return True
