"""Mining to a Stratum pool or a node. docs/mining.md is its manual."""

from .events import Event, Progress, Tally
from .job import Job
from .miner import Miner
from .node import Node
from .pool import Pool

__all__ = ["Event", "Job", "Miner", "Node", "Pool", "Progress", "Tally"]
