"""Run by its path, with the miner's `sys.path` as arguments.

`multiprocessing` would run the miner's main script again, which breaks one without a guard.
"""

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    # A terminal sends these to the miner too, which then stops its workers in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # A worker ends when its input does. This also ends one that is stopped, or hangs in a driver.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    sys.path[:] = sys.argv[1:]
    from equihash._worker.main import main

    main()
