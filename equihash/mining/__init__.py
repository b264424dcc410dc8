"""Mining to a Stratum pool or a node. docs/mining.md is its manual, and policy/ its design."""

import importlib
from typing import TYPE_CHECKING

from ..moved import publish
from .events import Event, Progress, Tally
from .job import Job
from .shares import CheckedShare, check_share

if TYPE_CHECKING:
    from .miner import Miner
    from .node import Node
    from .pool import Pool

__all__ = [
    "CheckedShare",
    "Event",
    "Job",
    "Miner",
    "Node",
    "Pool",
    "Progress",
    "Tally",
    "check_share",
]
publish(__name__, *map(globals().get, __all__))


def __getattr__(name: str) -> object:
    """These load on first use, so that no device's process holds the networking libraries."""
    if name not in ("Miner", "Node", "Pool"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    publish(__name__, value := getattr(importlib.import_module(f"{__name__}.{name.lower()}"), name))
    return value
