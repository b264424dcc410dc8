"""A fast Equihash solver and verifier. Importing it loads no GPU driver."""

from . import genesis, reference
from .backend import Plan
from .device import Device, devices
from .diagnosis import Explanation, explain
from .errors import (
    DeviceError,
    DeviceMemoryError,
    EquihashError,
    InputError,
    SolverStateError,
    SourceError,
)
from .formats.record import Record, read_records
from .header import Header
from .params import Params
from .solution import Solution
from .solver import Result, Solver, solve
from .target import bits_from_target, target_from_bits
from .verdict import Reason, Verdict
from .verifier import verify, verify_many

__all__ = [
    "Device",
    "DeviceError",
    "DeviceMemoryError",
    "EquihashError",
    "Explanation",
    "Header",
    "InputError",
    "Params",
    "Plan",
    "Reason",
    "Record",
    "Result",
    "Solution",
    "Solver",
    "SolverStateError",
    "SourceError",
    "Verdict",
    "bits_from_target",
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
