"""A fast Equihash solver and verifier. Importing it loads no GPU driver.

The public names are those in `__all__`: here, in `equihash.mining` and in `equihash.grind`. Import
them from there. Every other name is private, and may change in any release.
"""

import logging

from . import genesis, reference
from ._version import __version__
from .backend import Plan
from .chain.chain import Chain
from .checking.check import check
from .checking.finding import Finding, Report
from .device import Device, devices
from .diagnosis import Explanation, explain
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
from .header_chain import HeaderChain
from .params import Params
from .records.record import Record
from .records.source import read_records
from .solution import Solution
from .solver import Result, Solver, solve
from .target import bits_from_target, target_from_bits
from .verdict import Reason, Verdict
from .verifier import verify, verify_many

# A program that sets up no logging sees nothing.
logging.getLogger(__name__).addHandler(logging.NullHandler())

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
