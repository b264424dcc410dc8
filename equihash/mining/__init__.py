"""Mining to a Stratum pool or a Zebra node. docs/mining.md is its manual."""

from .events import Event, Tally
from .job import Job
from .miner import Miner
from .node import Node
from .pool import Pool

__all__ = ["Event", "Job", "Miner", "Node", "Pool", "Tally"]
