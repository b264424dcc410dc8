"""Hands out ranges of nonces, so that no device and no new process repeats one."""

from ...header import DATA_SIZE
from ..job import Job
from .step import Step

# Large enough that a device seldom waits for the next, and small enough that few are lost with a
# process or at a pause.
_LARGEST_RANGE = 1 << 20
_RANGES_A_DEVICE = 64
_JOBS_KEPT = 16


class Nonces:
    """Each job's count starts at random, which keeps two miners apart."""

    def __init__(self, step: Step, devices: int) -> None:
        self._step, self._devices = step, devices
        self._left: dict[bytes, range] = {}  # by the rest of the header, since a job may come again

    def have_run_out(self, job: Job) -> bool:
        """A job that is asked about is remembered, since its source still offers it."""
        if (left := self._left.pop(prefix := job.fixed_bytes, None)) is None:
            return False
        self._left[prefix] = left
        return not left

    def take(self, job: Job) -> range:
        """Counts, to be taken modulo the size of the job's nonce. Empty once they have run out."""
        space = 256 ** (DATA_SIZE - len(prefix := job.fixed_bytes))
        first = self._step.random.randrange(space)
        left = self._left.pop(prefix, range(first, first + space))
        size = min(max(1, space // (_RANGES_A_DEVICE * self._devices)), _LARGEST_RANGE)
        self._left[prefix] = left[size:]
        if len(self._left) > _JOBS_KEPT:
            del self._left[next(iter(self._left))]
        if left and not left[size:]:
            cause = f"The pool takes {len(job.nonce_start)} of the nonce's 32 bytes for itself."
            words = f"The nonces of job {job.id} have run out, so we wait for its pool's next job."
            self._step.say("warning", f"{words} {cause}")
        return left[:size]
