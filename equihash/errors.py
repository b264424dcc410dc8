"""Every error that the package raises on purpose."""


class EquihashError(Exception):
    """The base of this package's errors."""


class InputError(EquihashError, ValueError):
    """A parameter set, header, target, record or other value is not acceptable."""


class WrongTypeError(InputError, TypeError):
    """An argument has the wrong type."""


class DeviceError(EquihashError):
    """A device is missing, is too small for the parameters, or failed."""


class DeviceMemoryError(DeviceError):
    """A device has no room for the tables."""


class DeviceWarning(RuntimeWarning):
    """A device finds fewer solutions, or drops more entries, than chance can explain."""


class SourceError(EquihashError):
    """A pool or node cannot be reached, or refuses the login."""


class SolverStateError(EquihashError, RuntimeError):
    """A solver was used after `close()`, or in a forked child."""
