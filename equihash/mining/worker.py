"""One device's thread: it solves whatever the board shows."""

import threading
from collections.abc import Callable
from contextlib import closing

from ..solver import Solvers, meeting
from .events import Tally
from .job import Board, Share


def work(
    device: str,
    threads: int | None,
    board: Board,
    tally: Tally,
    offer: Callable[[Share], None],
    ending: threading.Event,
) -> None:
    with closing(Solvers(device, threads)) as solvers:
        while (posting := board.posting) and not ending.is_set():
            if job := posting.job:
                inputs = board.inputs(job, posting.first_count)
                for result in solvers.get(job.params).solve_many(inputs, stop=posting.withdrawn):
                    tally.nonces += 1
                    tally.solutions += len(result.solutions)
                    for header in meeting(result, job.target):
                        offer(Share(job, header, device))
            posting.withdrawn.wait()
