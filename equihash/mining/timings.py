"""Every duration in the miner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timings:
    """In seconds. A source's own `timeout` says how long it may be silent."""

    # Trying again. Each delay doubles from its first value to the longest.
    first_retry: float = 0.5  # to connect, or to offer a block
    first_restart: float = 1.0  # of a device's process
    longest_delay: float = 30.0
    steady: float = 30.0  # what has worked this long starts again from its first delay
    first_avoidance: float = 60.0  # of a source that answers, but is not worth mining to
    longest_avoidance: float = 3600.0

    # Sources
    reply: float = 30.0  # to a request. One for a template has this only after a long poll ran out
    poll: float = 1.0  # for a node that has no long poll, or is syncing
    fallback: float = 5.0  # a source may have no job for this long before the next is started
    bad_jobs: float = 6.0  # a source may send only jobs that cannot be mined for this long
    burst: float = 2.0  # rejections within this time may all follow from one change of target
    longest_redirect: float = 300.0  # of the wait that a pool may ask for before we reconnect

    # Blocks
    saving: float = 0.2  # a block waits no longer than this for the disk
    disk: float = 2.0  # a block that is not saved by then is printed
    recheck: float = 15.0  # of a node that has taken a block, but has no template on top of it

    # Devices
    hang: float = 40.0  # with no nonce finished. A processor gets this for each 2**22 strings
    opening: float = 180.0  # to compile and to test itself
    compiling: float = 30.0  # a card waits this long for each identical one that compiles
    room: float = 15.0  # until a device with too little memory is tried again
    give_up: float = 120.0  # with a job, and no device that works
    trial: float = 4.0  # of mining, to time one setting
    tuning: float = 60.0  # no further trial starts once the trials have taken this long
    sensor: float = 1.0  # between readings
    counts: float = 0.05  # between a worker's reports of its counts

    # The end, the screen and the status server
    shown_rates: float = 2.0
    logged_rates: float = 10.0
    ending: float = 1.0  # for the devices to stop, and again for the sources to answer
    request: float = 5.0  # that a client may be silent, and until a busy port is tried again

    def delay(self, first: float, failures: int) -> float:
        """The wait after that many failures in a row."""
        return min(first * 2.0 ** min(failures - 1, 16), self.longest_delay)
