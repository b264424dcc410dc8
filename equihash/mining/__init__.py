"""Mining to a Stratum pool or a node. docs/mining.md is its manual."""

import sys

from . import source_health
from .events import Event, Progress, Tally
from .job import Job
from .miner import Miner
from .node import Node
from .pool import Pool
from .shares import CheckedShare, check_share

# An error that version 0.2.0 pickled names this module by its old path.
sys.modules[f"{__name__}.desk"] = source_health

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
