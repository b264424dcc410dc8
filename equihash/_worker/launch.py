"""Starts a device's process. Python runs this file by its path, with the miner's `sys.path`.

`multiprocessing` would run the miner's main script again, which breaks one without a guard.
"""

import ctypes
import signal
import sys

# A download has no Python to call, so its program takes this argument for `run`.
ARGUMENT = "--device-process"
_PR_SET_PDEATHSIG = 1


def command() -> list[str]:
    if getattr(sys, "frozen", False):
        return [sys.executable, ARGUMENT]
    return [sys.executable, "-P", __file__, *(path for path in sys.path if isinstance(path, str))]


def run() -> None:
    # A terminal sends these to the miner too, which then stops its workers in order.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGHUP", "SIGBREAK"):
            signal.signal(number, signal.SIG_IGN)
    # A worker ends when its input does. This also ends one that is stopped, or hangs in a driver.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    from equihash._worker.main import main

    main()


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    run()
