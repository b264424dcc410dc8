"""A fast Equihash solver and verifier. Importing it loads no GPU driver.

The public names are those in `__all__`: here, in `equihash.mining` and in `equihash.grind`. Import
them from there. Every other name is private, and may change in any release.
"""

import logging
import sys

from . import moved, reference
from ._version import __version__
from .chain import genesis
from .chain.chain import Chain
from .chain.header_chain import HeaderChain
from .checking.check import check
from .checking.diagnosis import Explanation, explain
from .checking.finding import Finding, Report
from .errors import (
    DeviceError,
    DeviceMemoryError,
    DeviceWarning,
    EquihashError,
    InputError,
    SolverStateError,
    SourceError,
)
from .header import Header
from .params import Params
from .records.record import Record
from .records.source import read_records
from .solution import Solution
from .solving.backend import Plan
from .solving.device import Device, devices
from .solving.solver import Result, Solver, solve
from .target import bits_from_target, target_from_bits
from .verdict import Reason, Verdict
from .verifier import verify, verify_many

# A program that sets up no logging sees nothing.
logging.getLogger(__name__).addHandler(logging.NullHandler())

sys.meta_path.append(moved.Finder())
sys.modules[f"{__name__}.genesis"] = genesis  # for `import equihash.genesis`, as with `os.path`

__all__ = [
    "Chain",
    "Device",
    "DeviceError",
    "DeviceMemoryError",
    "DeviceWarning",
    "EquihashError",
    "Explanation",
    "Finding",
    "Header",
    "HeaderChain",
    "InputError",
    "Params",
    "Plan",
    "Reason",
    "Record",
    "Report",
    "Result",
    "Solution",
    "Solver",
    "SolverStateError",
    "SourceError",
    "Verdict",
    "__version__",
    "bits_from_target",
    "check",
    "devices",
    "explain",
    "genesis",
    "read_records",
    "reference",
    "solve",
    "target_from_bits",
    "verify",
    "verify_many",
]
moved.publish(__name__, *map(globals().get, __all__))
